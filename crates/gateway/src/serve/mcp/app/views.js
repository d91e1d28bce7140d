// Decides what to show for a tool's result.
//
// A view has a `title`, and `scene(item)`, which says what to draw: `{ site, asset_id, sources, mentions }`.
// The asset's states and alarms are added to the sources, and so is each of its tags that the text `mentions` names.
// A view may list `items`, such as periods. Choosing one shows its scene and zooms to it.
import { duration, rounded, words } from "../../chart/format.js";
import { formulaLanes, markLanes, notesOf, stateLanes, tagLanes, windowOf } from "../../chart/lanes.js";

const MAX_ANOMALY_TAGS = 4;

const lasted = (item) => `${item.began_before || item.continues_after ? "at least " : ""}${duration(windowOf(item).end - windowOf(item).start)}`;

/** The result as it applies to one site. In a result from all sites, the fields on which they differ are in `sites`. */
export const resultAt = (result, site) => ({ ...result, ...result.sites?.find((one) => one.site === site) });

/** A view of one source, whose first lanes come from the result itself. */
function singleSource(title, source, lanesOf) {
  source.lanes = lanesOf(source);
  return { title, scene: () => ({ site: source.site, asset_id: source.asset_id, sources: [source] }) };
}

function marksSource(label, result, input, marks) {
  const source = { kind: "marks", label, start: result.start, end: result.end, marks, is_partial: Boolean(result.cursor || input.cursor) };
  return { ...source, lanes: markLanes(source) };
}

function timelineView(result, { site, state }) {
  const source = { kind: "states", site, asset_id: result.asset_id, tag: result.tag };
  const label = state ? ` (only ${state})` : "";
  const lanesOf = () => stateLanes(result, source).map((lane) => ({ ...lane, label: lane.label + label }));
  const item = (segment) => ({ ...windowOf(segment), text: [segment.state, lasted(segment), segment.reason].filter(Boolean).join(", ") });
  return { ...singleSource(`States of ${result.asset_id}`, source, lanesOf), items: result.segments.map(item), itemsName: "states and stops" };
}

/** Periods may be of several assets and sites. One asset is drawn at a time, with only its own periods. */
function periodsView(result, input) {
  const measures = (period) => Object.entries(period.values ?? {}).map(([name, value]) => `${name} ${rounded(value, 4)} ${resultAt(result, period.site).units?.[name] ?? ""}`.trim());
  const items = result.periods.map((period) => ({
    ...windowOf(period),
    period,
    text: [period.site, period.asset_id, period.value, lasted(period), ...measures(period)].filter((part) => (part ?? "") !== "").join(", "),
  }));
  const scene = ({ period } = items[0] ?? { period: input }) => {
    const own = result.periods.filter((other) => other.asset_id === period.asset_id && other.site === period.site);
    const marks = own.map(({ start, end, value }) => ({ start, end, detail: value === undefined || value === null ? "period" : String(value) }));
    const mentions = [input.where, input.per, input.measures].flat().join(" ");
    return { site: period.site ?? input.site, asset_id: period.asset_id, sources: [marksSource("Periods", resultAt(result, period.site), input, marks)], mentions };
  };
  const title = [`${result.total_periods} period${result.total_periods === 1 ? "" : "s"}`, input.per && `per ${input.per}`, input.where && `where ${input.where}`];
  const notes = result.unknown_seconds > 0 ? [`For ${duration(result.unknown_seconds * 1000)} there is no data to judge by.`] : [];
  return { title: title.filter(Boolean).join(" "), scene, items, itemsName: "periods", notes: [...notes, ...notesOf(result)] };
}

function anomaliesView(result, input) {
  const { site, asset_id } = input;
  const leading = (anomaly) => anomaly.tags.slice(0, MAX_ANOMALY_TAGS);
  const names = (anomaly) => leading(anomaly).map((one) => `${one.asset_id} ${words(one.tag)}`).join(", ");
  const items = result.anomalies.map((anomaly) => ({ ...windowOf(anomaly), anomaly, text: `${lasted(anomaly)}, score ${rounded(anomaly.score, 3)}: ${names(anomaly)}` }));
  const strongest = items.reduce((best, item) => (item.anomaly.score > best.anomaly.score ? item : best), items[0]);
  const scene = (item = strongest) => {
    const marks = result.anomalies.map((anomaly) => ({ start: anomaly.start, end: anomaly.end, detail: `score ${rounded(anomaly.score, 3)}` }));
    const tags = (item ? leading(item.anomaly) : []).map((one) => ({ kind: "tag", site, asset_id: one.asset_id, tag: one.tag, removable: true }));
    return { site, asset_id: asset_id ?? tags[0]?.asset_id, sources: [...tags, marksSource("Anomalies", result, input, marks)] };
  };
  const count = `${result.cursor ? "More than " : ""}${items.length} ${items.length === 1 ? "anomaly" : "anomalies"}`;
  return { title: result.tags_used === 0 ? "Nothing could be searched for anomalies" : count, scene, items, itemsName: "anomalies", notes: notesOf(result) };
}

/** Chooses the view by the result's fields, because a host need not say which tool it called. */
export function viewOf(result, input) {
  const { site, asset_id } = { ...input, ...result };
  if (result.segments) return timelineView(result, input);
  if (result.periods) return periodsView(result, input);
  if (result.anomalies) return anomaliesView(result, input);
  if (result.times) {
    const lanes = formulaLanes(result);
    const [series, overlay_offsets] = [lanes.map(({ label }) => label), lanes[0].overlays.map(({ offset }) => offset)];
    return singleSource(`Trends of ${asset_id}`, { kind: "formulas", site, asset_id, series, overlay_offsets }, () => lanes);
  }
  return singleSource(`Trend of ${asset_id} ${words(result.tag)}`, { kind: "tag", site, asset_id, tag: result.tag }, () => tagLanes(result));
}

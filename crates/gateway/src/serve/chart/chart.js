// An interactive chart: several lanes on one time axis, with a cursor, and zoom and pan that fetch finer data.
import { timeTicks } from "./axes.js";
import { axisOf, drawLane, laneRows, readoutAt } from "./draw.js";
import { DAY, SECOND, csv, element, shape } from "./format.js";
import { fetchLanes, sourceLabel } from "./sources.js";

const [MIN_SPAN, MAX_SPAN] = [2 * SECOND, 3650 * DAY];
/** Data is fetched once the window has stopped changing for this long. */
const FETCH_DELAY_MS = 120;
/** The cursor reports a short stop or an alarm that is within this many pixels of it. */
const [POINTER_REACH, FINGER_REACH] = [2, 10];
const HELP = "Drag to zoom, Shift and drag to pan. Arrow keys move the cursor, and + and − zoom.";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Chart {
  /**
   * `options` has `window`, `zone`, `sources` (see sources.js) and `now`, the appliance's time. It may have:
   * - `call(tool, arguments)`. Without it the chart shows only the `lanes` that its sources already have.
   * - `save(name, text)`, which offers a CSV file to the user.
   * - `onWindow(window, isInitial)`, which is called when the user has changed the window.
   *
   * A source that is `optional` is shown only once it has had something to show. One that is `removable` gets a button.
   */
  constructor(root, options) {
    Object.assign(this, options, { root, initial: options.window, clockOffset: options.now - Date.now(), cursor: null, reach: POINTER_REACH, fetches: 0 });
    const button = (label, text, click) => element("button", { type: "button", "aria-label": label, title: label, click }, text);
    this.title = element("span", { class: "chart-window" });
    this.buttons = element("span", { class: "chart-buttons" }, [
      button("Earlier", "‹", () => this.pan(-0.5)),
      button("Later", "›", () => this.pan(0.5)),
      button("Zoom in", "+", () => this.zoom(0.4)),
      button("Zoom out", "−", () => this.zoom(2.5)),
      button("Reset the window", "Reset", () => this.show(this.initial)),
      this.save && button("Save the chart's data as CSV", "CSV", () => this.saveCsv()),
    ]);
    this.lanesNode = element("div");
    this.cursorLine = element("div", { class: "cursor", hidden: "" });
    this.selection = element("div", { class: "selection", hidden: "" });
    this.plot = element("div", { class: "plot", tabindex: 0, role: "group", "aria-label": `Chart. ${HELP}` }, this.lanesNode, this.cursorLine, this.selection);
    this.notes = element("div");
    this.spoken = element("span", { class: "screen-reader-only", "aria-live": "polite" });
    const bar = element("div", { class: "chart-bar" }, this.title, this.buttons);
    root.replaceChildren(bar, this.plot, element("p", { class: "chart-help" }, HELP), this.notes, this.spoken);
    root.classList.add("chart");
    this.listen();
    this.draw();
    new ResizeObserver(() => this.plot.clientWidth !== this.layout.width && requestAnimationFrame(() => this.draw())).observe(root);
    this.fetch();
  }

  listen() {
    const timeAt = (event) => this.layout.timeAt(event.clientX - this.plot.getBoundingClientRect().left);
    let drag = null;
    const endDrag = () => ([drag, this.selection.hidden] = [null, true]);
    this.plot.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || event.target.closest("button")) return;
      // A finger moves the cursor, since it cannot hover. The buttons then zoom around the cursor.
      if (event.pointerType !== "touch") drag = { x: event.clientX, time: timeAt(event), window: this.window, pans: event.shiftKey };
      this.reach = event.pointerType === "touch" ? FINGER_REACH : POINTER_REACH;
      this.plot.setPointerCapture(event.pointerId);
      this.moveCursor(timeAt(event));
    });
    this.plot.addEventListener("pointermove", (event) => {
      if (drag?.pans) {
        const shift = (drag.x - event.clientX) * this.layout.millisPerPixel;
        return this.show({ start: drag.window.start + shift, end: drag.window.end + shift });
      }
      if (event.pointerType !== "touch") this.reach = POINTER_REACH;
      this.moveCursor(timeAt(event));
      if (!drag) return;
      const [from, to] = [this.layout.x(drag.time), this.layout.x(this.cursor)];
      Object.assign(this.selection.style, { left: `${Math.min(from, to)}px`, width: `${Math.abs(to - from)}px` });
      this.selection.hidden = false;
    });
    this.plot.addEventListener("pointerup", (event) => {
      const isSelection = drag && !drag.pans && Math.abs(event.clientX - drag.x) > 4;
      if (isSelection) this.show({ start: Math.min(drag.time, timeAt(event)), end: Math.max(drag.time, timeAt(event)) });
      endDrag();
    });
    this.plot.addEventListener("pointercancel", endDrag);
    this.plot.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && this.moveCursor(null));
    // The wheel alone scrolls the page. With Ctrl, which is also how browsers report a touchpad pinch, it zooms.
    const onWheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(clamp(event.deltaY / 100, -0.4, 0.4)), timeAt(event));
    };
    this.plot.addEventListener("wheel", onWheel, { passive: false });
    this.plot.addEventListener("keydown", (event) => this.onKey(event));
  }

  onKey(event) {
    const { start, end } = this.window;
    const step = (direction) => {
      if (event.shiftKey) return this.pan(direction / 4);
      // The cursor reports anything within half a step of it, so that stepping skips nothing.
      this.reach = (this.layout.right - this.layout.left) / 200;
      this.moveCursor(clamp((this.cursor ?? (start + end) / 2) + (direction * (end - start)) / 100, start, end - 1));
      this.spoken.textContent = [this.title.textContent, ...this.drawn.map(({ lane, readout }) => `${lane.label}: ${readout.textContent}`)].join(". ");
    };
    const zoomIn = () => this.zoom(0.4);
    const actions = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), "+": zoomIn, "=": zoomIn, "-": () => this.zoom(2.5), Escape: () => this.moveCursor(null) };
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  zoom(factor, around = this.cursor ?? (this.window.start + this.window.end) / 2) {
    this.show({ start: around - (around - this.window.start) * factor, end: around + (this.window.end - around) * factor });
  }

  pan(share) {
    const shift = (this.window.end - this.window.start) * share;
    this.show({ start: this.window.start + shift, end: this.window.end + shift });
  }

  /** Shows a stop, period or anomaly with some time on either side. */
  showAround({ start, end }) {
    const margin = Math.max((end - start) / 2, 30 * SECOND);
    this.show({ start: start - margin, end: end + margin });
  }

  /** Redraws at once from the data at hand, and then fetches data for the new window. */
  show(wanted) {
    const wholeSeconds = (millis) => Math.round(millis / SECOND) * SECOND;
    const span = wholeSeconds(clamp(wanted.end - wanted.start, MIN_SPAN, MAX_SPAN));
    const end = wholeSeconds(clamp(wanted.end, span, Date.now() + this.clockOffset));
    this.window = wanted === this.initial ? wanted : { start: end - span, end };
    this.root.setAttribute("aria-busy", "true");
    this.draw();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.fetch();
      this.onWindow?.(this.window, this.window === this.initial);
    }, FETCH_DELAY_MS);
  }

  /** Fetches the sources that do not yet have data for the window. An answer for an earlier window is dropped. */
  async fetch() {
    const [window, number] = [this.window, ++this.fetches];
    const request = { call: this.call, window, zone: this.zone, points: clamp(Math.round(this.layout.width * 0.75), 200, 1000) };
    const due = this.sources.filter((source) => (this.call || source.kind === "marks") && source.fetchedFor !== window);
    this.root.setAttribute("aria-busy", "true");
    const fetchOne = async (source) => {
      if (source.request?.window !== window) source.request = { window, answer: fetchLanes(source, request) };
      const outcome = await source.request.answer.then(
        (lanes) => ({ lanes, error: null, fetchedFor: window }),
        (error) => ({ error: error.message, request: null }),
      );
      if (window !== this.window) return;
      Object.assign(source, outcome);
      if (outcome.lanes?.some((lane) => (lane.points ?? lane.spans).length > 0)) source.optional = false;
      this.draw();
    };
    await Promise.all(due.map(fetchOne));
    if (number === this.fetches && window === this.window) this.root.setAttribute("aria-busy", "false");
  }

  /** Trends go above bars, and otherwise stay in the order given. Follow it with `fetch` or `show`. */
  setSources(sources) {
    const isBar = (source) => !["tag", "formulas"].includes(source.kind);
    this.sources = [...sources].sort((a, b) => isBar(a) - isBar(b));
    this.draw();
  }

  removeButton(source) {
    const click = () => this.setSources(this.sources.filter((other) => other !== source));
    return source.removable && element("button", { type: "button", class: "remove", "aria-label": `Remove ${sourceLabel(source)}`, click }, "×");
  }

  draw() {
    const { window, zone } = this;
    const sources = this.sources.filter((source) => !source.optional);
    const lanes = sources.flatMap((source) => (source.lanes ?? []).map((lane) => ({ source, lane })));
    const trendCount = lanes.filter(({ lane }) => lane.points).length;
    const width = this.plot.clientWidth;
    const trendHeight = clamp(Math.round(Math.min(width / 2.2, 300) / Math.max(trendCount, 1)), 110, 260);
    const rows = lanes.map(({ source, lane }, at) => ({
      lane,
      axis: axisOf(lane, window, trendHeight),
      isCurrent: (source.fetchedFor ?? this.initial) === window,
      colour: at % 6,
      remove: this.removeButton(source),
    }));
    const longestLabel = Math.max(0, ...rows.flatMap(({ axis }) => axis?.ticks.map(({ label }) => label.length) ?? []));
    const left = longestLabel && Math.round(10 + 7.2 * Math.max(longestLabel, 3));
    const right = Math.max(width, left + 1);
    const millisPerPixel = (window.end - window.start) / (right - left);
    const layout = (this.layout = {
      ...{ window, zone, width, left, right, trendHeight, millisPerPixel },
      x: (time) => clamp(left + (time - window.start) / millisPerPixel, left, right),
      timeAt: (x) => clamp(Math.round(window.start + (x - left) * millisPerPixel), window.start, window.end - 1),
      ticks: timeTicks(window, zone, (right - left) / 72),
      marks: lanes.flatMap(({ lane }) => (lane.isMarks ? lane.spans : [])),
    });
    this.drawn = rows.map((row) => ({ lane: row.lane, ...drawLane(row, layout) }));
    const fits = ({ time, label }) => Math.min(layout.x(time), width - layout.x(time)) >= label.length * 3.6;
    const labels = layout.ticks.filter(fits).map(({ time, label }) => shape("text", { class: "time-tick", x: layout.x(time), y: 14 }, label));
    const axis = () => shape("svg", { width, height: 20, "aria-hidden": "true" }, labels.map((label) => label.cloneNode(true)));
    // The time axis stands under the last trend and under the last lane.
    this.drawn.forEach(({ node }, at) => [trendCount - 1, rows.length - 1].includes(at) && node.querySelector("svg").after(axis()));
    this.lanesNode.replaceChildren(...this.drawn.map(({ node }) => node));
    this.drawNotes(sources, rows);
    this.moveCursor(this.cursor >= window.start && this.cursor < window.end ? this.cursor : null);
  }

  drawNotes(sources, rows) {
    const labelsByError = new Map();
    for (const source of sources.filter(({ error }) => error)) {
      labelsByError.set(source.error, [...(labelsByError.get(source.error) ?? []), sourceLabel(source)]);
    }
    const errors = [...labelsByError].map(([error, labels]) => element("p", { class: "fault", role: "alert" }, `${labels.join(", ")}: ${error}`));
    const notes = new Set(rows.filter((row) => row.isCurrent).flatMap(({ lane }) => lane.notes));
    this.notes.replaceChildren(...errors, ...[...notes].map((note) => element("p", { class: "note" }, note)));
  }

  moveCursor(time) {
    const { window, zone, layout } = this;
    this.cursor = time;
    this.cursorLine.hidden = time === null;
    this.root.classList.toggle("has-cursor", time !== null);
    this.title.textContent = `${time === null ? zone.range(window.start, window.end) : zone.moment(time)} (${zone.name})`;
    if (time === null) return;
    this.cursorLine.style.left = `${Math.min(layout.x(time), layout.right - 1)}px`;
    for (const { lane, readout } of this.drawn) readout.textContent = readoutAt(lane, time, this.reach * layout.millisPerPixel, zone);
  }

  saveCsv() {
    const lanes = this.drawn.map(({ lane }) => lane);
    this.save(`chart-${this.zone.stamp(this.window.start).slice(0, 10)}.csv`, csv(laneRows(lanes, this.window, this.zone)));
  }
}

// The console's script: it refreshes live parts, runs the chart, and saves lists as CSV.
import { Chart } from "../chart/chart.js";
import { Zone, csv, element } from "../chart/format.js";
import { windowOf } from "../chart/lanes.js";

const REFRESH_SECONDS = 3;
/** A failed tool call gets an audit record of its own, so it is repeated less often. */
const RETRY_SECONDS = 15;
const MAX_SAVED_PAGES = 100;

/** Rejects with a message for the user. If the session has ended, the page is reloaded, which shows the sign-in form. */
async function get(url, timeoutSeconds = 60) {
  const response = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(timeoutSeconds * 1000) }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.type === "opaqueredirect") {
    location.reload();
    throw new Error("You are signed out.");
  }
  if (response.ok) return response;
  const isMessage = response.headers.get("content-type")?.startsWith("text/plain");
  throw Object.assign(new Error(isMessage ? await response.text() : `The service answered ${response.status}.`), { wasAnswered: true });
}

const getDocument = async (url, timeoutSeconds) => new DOMParser().parseFromString(await (await get(url, timeoutSeconds)).text(), "text/html");

/** Replaces only the children that changed, and keeps the focus and which `details` are open. */
function update(part, fresh) {
  const controls = () => [...part.querySelectorAll("a, button, summary")];
  const focused = controls().indexOf(document.activeElement);
  const details = part.querySelectorAll("details");
  fresh.querySelectorAll("details").forEach((node, at) => (node.open = details[at]?.open));
  const [before, after] = [[...part.children], [...fresh.children]];
  if (before.length !== after.length) part.replaceChildren(...after);
  else before.forEach((node, at) => node.isEqualNode(after[at]) || node.replaceWith(after[at]));
  controls()[focused]?.focus({ preventScroll: true });
}

/** Marks a part that is no longer updating, so that old values are not taken for live ones. A `reason` of null removes the mark. */
function markStale(part, reason) {
  const [notice, text] = [part.querySelector(":scope > .stale-notice"), `This is not updating. ${reason}`];
  part.classList.toggle("stale", reason !== null);
  if (notice?.textContent === text) return;
  notice?.remove();
  if (reason !== null) part.prepend(element("p", { class: "fault stale-notice", role: "alert" }, text));
}

/** When each live part is next due, in milliseconds since the page opened. */
const refreshDue = new WeakMap();
const intervalOf = (part) => Number(part.dataset.every ?? REFRESH_SECONDS);

async function refresh(part) {
  let pause = intervalOf(part);
  refreshDue.set(part, Infinity);
  try {
    const fresh = await getDocument(part.dataset.live, 3 * pause);
    markStale(part, null);
    update(part, fresh.body);
    if (part.querySelector(".fault")) pause = RETRY_SECONDS;
  } catch (error) {
    markStale(part, error.message);
    pause = error.wasAnswered ? RETRY_SECONDS : REFRESH_SECONDS;
  }
  refreshDue.set(part, performance.now() + pause * 1000);
}

function refreshLiveParts() {
  for (const part of document.querySelectorAll("[data-live]")) {
    if (!refreshDue.has(part)) refreshDue.set(part, "deferred" in part.dataset ? 0 : performance.now() + intervalOf(part) * 1000);
    if (refreshDue.get(part) > performance.now()) continue;
    // A hidden tab makes no requests.
    if (document.hidden) part.classList.add("stale");
    else refresh(part);
  }
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Saves every page of a list. A cell gives its exact value, and units and remarks such as "and continuing" get columns of their own. */
async function saveList(list) {
  const selector = `[data-list="${list.dataset.list}"]`;
  const listAt = async (url) => (await getDocument(url)).querySelector(selector) ?? Promise.reject(new Error("A page of the list could not be read."));
  const first = new URL(location);
  first.searchParams.delete("cursor");
  const pages = [new URL(location).searchParams.has("cursor") ? await listAt(first) : list];
  for (let next; (next = pages.at(-1).querySelector("a[rel=next]")); ) {
    if (pages.length === MAX_SAVED_PAGES) throw new Error(`The list has more than ${MAX_SAVED_PAGES} pages. Choose a shorter window.`);
    pages.push(await listAt(next.getAttribute("href")));
  }
  const read = (cell) => {
    const [exact, ...others] = cell.querySelectorAll("time, data");
    if (!exact || others.length > 0 || cell.querySelector(".badge")) return { value: cell.textContent.trim() };
    const note = cell.textContent.replace(exact.textContent, "").replace(/^[\s,]+|\s+$/g, "");
    return { value: exact.dateTime ?? exact.value, unit: exact.dataset.unit, note };
  };
  const rows = pages.flatMap((page) => [...page.querySelectorAll("tbody tr")].map((row) => [...row.cells].map(read)));
  const columns = [...pages[0].querySelectorAll("th")].flatMap((heading, at) => [
    { title: heading.textContent, at, key: "value" },
    ...["unit", "note"].filter((key) => rows.some((row) => row[at][key])).map((key) => ({ title: `${heading.textContent} ${key}`, at, key })),
  ]);
  download(`${list.dataset.list}.csv`, csv([columns.map(({ title }) => title), ...rows.map((row) => columns.map(({ at, key }) => row[at][key]))]));
}

/** The query that the page now shows. Going back or forward to another one reloads the page. */
let shownQuery = location.search;

/** After a zoom, brings everything around the chart to the window in the address: fields, lists and links. */
async function followWindow(card) {
  const query = location.search;
  const fresh = await getDocument(location.href);
  if (query !== location.search) return;
  const siblings = [...fresh.querySelector("main").children];
  const at = siblings.findIndex((node) => node.matches("[data-chart]"));
  if (at < 0) return location.reload();
  markStale(card.parentElement, null);
  [...card.parentElement.children].filter((node) => node !== card).forEach((node) => node.remove());
  card.before(...siblings.slice(0, at));
  card.after(...siblings.slice(at + 1));
  for (const selector of [".tree", "[role=search]"].filter((selector) => fresh.querySelector(selector))) {
    update(document.querySelector(selector), fresh.querySelector(selector));
  }
}

function startChart(card) {
  const settings = JSON.parse(card.dataset.chart);
  const zone = new Zone(settings.timezone, settings.end);
  // Where the page is the result of a search, a zoom has parameters of its own and does not change what was searched.
  const isSearch = settings.sources.some(({ kind }) => kind === "marks");
  const [startName, endName] = isSearch ? ["zoom_start", "zoom_end"] : ["start", "end"];
  const opened = new URL(location);
  const onWindow = ({ start, end }, isInitial) => {
    const url = new URL(opened);
    if (isSearch || !isInitial) [startName, endName, "cursor"].slice(0, isSearch ? 2 : 3).forEach((name) => url.searchParams.delete(name));
    if (!isInitial) {
      url.searchParams.set(startName, zone.stamp(start));
      url.searchParams.set(endName, zone.stamp(end));
    }
    if (url.search === location.search) return;
    history.pushState(null, "", url);
    shownQuery = location.search;
    if (!isSearch) followWindow(card).catch((error) => markStale(card.parentElement, error.message));
  };
  const call = async (tool, asked) => (await get(`/console/data?${new URLSearchParams({ tool, arguments: JSON.stringify(asked) })}`)).json();
  const options = { sources: settings.sources, window: windowOf(settings), now: Date.parse(settings.now), zone, call, onWindow, save: download };
  const chart = new Chart(card.appendChild(element("div")), options);
  const zoomed = windowOf({ start: opened.searchParams.get("zoom_start"), end: opened.searchParams.get("zoom_end") });
  if (isSearch && zoomed.end > zoomed.start) chart.show(zoomed);
}

refreshLiveParts();
setInterval(refreshLiveParts, 500);
document.addEventListener("visibilitychange", refreshLiveParts);
document.querySelectorAll("[data-chart]").forEach(startChart);
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-save]")) return;
  const list = target.closest("[data-list]");
  list.querySelector(".fault")?.remove();
  saveList(list).catch((error) => list.append(element("p", { class: "fault", role: "alert" }, `Not saved. ${error.message}`)));
});
addEventListener("popstate", () => location.search !== shownQuery && location.reload());
// A page from the browser's back-forward cache may be old, or from before signing out.
addEventListener("pageshow", (event) => event.persisted && location.reload());

const [tree, currentAsset] = [document.querySelector(".tree"), document.querySelector(".tree [aria-current]")];
if (currentAsset) tree.scrollTop = Math.max(0, currentAsset.getBoundingClientRect().top - tree.clientHeight * 0.8);

const [tabs, tokenField] = [new BroadcastChannel("tagbridge-console"), document.querySelector("input[name=token]")];

// `tagbridge demo` prints an address with its token in the fragment, which browsers do not send.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) {
  history.replaceState(null, "", location.pathname + location.search);
  if (tokenField) tokenField.value = token;
}

/**
 * A link from another site, such as a chat, arrives without the session cookie and leads to the sign-in form. A request
 * from this page does carry the cookie. If it shows a session, go on to the wanted page. If not, tell the other tabs.
 */
async function checkSession() {
  const isSignedIn = (await fetch("/console/data", { redirect: "manual" })).type !== "opaqueredirect";
  const next = new URLSearchParams(location.search).get("next");
  if (!isSignedIn) tabs.postMessage("signed out");
  else if (next?.startsWith("/console/")) location.replace(next);
}

if (tokenField) checkSession().catch(() => tabs.postMessage("signed out"));
else {
  tabs.onmessage = () => {
    document.body.replaceChildren();
    location.reload();
  };
}

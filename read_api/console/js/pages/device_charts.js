// A device's charts, and the range of time that they share.

import { address } from "../address.js";
import { get, repeat } from "../api.js";
import { chartedColumns, loadSeries, seriesChart } from "../chart/series.js";
import { fill, h } from "../dom.js";
import { DAY, HOUR, MINUTE, dateTime, iso } from "../format.js";
import { empty, failure, iconButton, segments } from "../parts.js";
import { zone } from "../session.js";

const PRESETS = new Map([["5m", 5 * MINUTE], ["1h", HOUR], ["6h", 6 * HOUR], ["24h", DAY], ["7d", 7 * DAY], ["30d", 30 * DAY]]);
const CHARTS_AT_A_TIME = 8;
const REFRESH_SECONDS = 5;
const [LENGTH_MIN, LENGTH_MAX] = [100, 3660 * DAY];

export async function deviceCharts({ name, last, from, to, at }, signal) {
  const ofDevice = (path, more) => get(path, { device: name, ...more }, signal);
  const [series, latest] = await Promise.all([ofDevice("series"), ofDevice("latest")]);
  if (!latest.items.length) {
    const problems = h("a", { href: address("problems") }, "See unmapped topics and dead letters");
    return h(".card", empty("No readings yet", "Charts appear once a message becomes a typed row. If messages arrive and none does, they need a mapping.", problems));
  }
  // A view is a preset that follows the clock, { last }, or a fixed range, { from, to, mark }.
  let view = PRESETS.has(last) ? { last } : { from: Date.parse(from), to: Date.parse(to), mark: Date.parse(at) };
  if (!view.last && !(view.from < view.to)) view = at && view.mark ? around(view.mark) : await firstView(ofDevice, latest.items);
  let [shown, filter, loading] = [CHARTS_AT_A_TIME, "", new AbortController()];

  const [controls, caption, errors, grid, more] = [h(".row"), h("p.muted.small"), h(".stack"), h(".halves"), h(".row")];
  const onError = (error) => fill(errors, failure(error));
  const onZoom = (start, end) => move(start, end);
  const charts = latest.items
    .flatMap((reading) => chartedColumns(reading, series.columns[reading.table] ?? []).map((column) => seriesChart(reading, column, { onZoom, onError })))
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));

  const range = () => (view.last ? { from: Date.now() - PRESETS.get(view.last), to: Date.now() } : view);

  function change(next) {
    view = next;
    const times = view.last ? view : { from: iso(view.from), to: iso(view.to), at: view.mark ? iso(view.mark) : null };
    history.pushState(null, "", address("device", { name, ...times }));
    fill(errors);
    lay();
  }

  function move(start, end) {
    const half = Math.min(Math.max(end - start, LENGTH_MIN), LENGTH_MAX) / 2;
    change({ from: Math.round((start + end) / 2 - half), to: Math.round((start + end) / 2 + half), mark: view.mark });
  }

  /** Moves each end by a share of the range's length. */
  const stretch = (left, right) => () => {
    const { from, to } = range();
    move(from + left * (to - from), to + right * (to - from));
  };

  function lay() {
    const matching = charts.filter(({ label }) => label.toLowerCase().includes(filter));
    const showMore = () => {
      shown += CHARTS_AT_A_TIME;
      lay();
    };
    fill(controls, segments("Range", [...PRESETS.keys()].map((each) => [each, each]), view.last, (last) => change({ last })));
    fill(grid, matching.slice(0, shown).map(({ node }) => node));
    fill(more, matching.length > shown && h("button", { onclick: showMore }, `Show more of ${matching.length} charts`));
    more.hidden = matching.length <= shown;
    return load(latest.items);
  }

  async function load(newest) {
    loading.abort();
    loading = new AbortController();
    const mine = AbortSignal.any([signal, loading.signal]);
    const now = range();
    fill(caption, `${dateTime(now.from)} to ${dateTime(now.to)}, ${zone()}. Drag to zoom, and click a point for its raw message.`);
    const visible = Map.groupBy(charts.filter(({ node }) => node.parentNode), ({ seriesId }) => seriesId);
    for (const reading of newest) visible.get(reading.series_id)?.forEach((each) => each.showLatest(reading));
    const loads = [...visible].map(async ([seriesId, own]) => {
      const loaded = await loadSeries(seriesId, now, mine);
      own.forEach((each) => each.show(loaded, now));
    });
    await Promise.all(loads).catch((error) => mine.aborted || onError(error));
  }

  async function jump(event) {
    event.preventDefault();
    // The server reads the time, so that one which the clocks repeat or skip is refused here too.
    const answer = await ofDevice("around", { at: event.target.elements.at.value, zone: zone(), window: "1s", limit: 1 });
    change(around(Date.parse(answer.at)));
  }

  const onFilter = (event) => {
    filter = event.target.value.toLowerCase();
    lay();
  };
  const toolbar = h(
    ".row",
    controls,
    h(".segments", iconButton("earlier", "Earlier", stretch(-0.5, -0.5)), iconButton("minus", "Zoom out", stretch(-1, 1)), iconButton("plus", "Zoom in", stretch(1 / 3, -1 / 3)), iconButton("later", "Later", stretch(0.5, 0.5))),
    charts.length > CHARTS_AT_A_TIME && h("input", { type: "search", placeholder: "Filter charts", "aria-label": "Filter charts", oninput: onFilter }),
  );
  const time = h("input", { name: "at", required: true, value: dateTime(view.mark || Date.now()).slice(0, 16), "aria-label": "Time to jump to" });
  const jumpForm = h("form.row", { onsubmit: (event) => jump(event).catch(onError) }, time, h("button", "Jump to time"));

  lay();
  repeat(REFRESH_SECONDS, signal, async () => {
    if (!(PRESETS.get(view.last) <= DAY)) return;
    const fresh = await ofDevice("latest").catch((error) => void onError(error));
    if (!fresh || !view.last) return;
    latest.items = fresh.items;
    await load(fresh.items);
  });
  return [h(".stack.close", h(".row.apart", toolbar, jumpForm), caption), errors, grid, more];
}

const around = (mark) => ({ from: mark - 15 * MINUTE, to: mark + 15 * MINUTE, mark });

/** The shortest preset that holds the last day's readings or, if there are none, the last day that had any. */
async function firstView(ofDevice, latest) {
  const [first] = (await ofDevice("readings", { from: "-24h", to: "now", limit: 1 })).items;
  if (first) return { last: [...PRESETS].find(([, length]) => length >= Math.min(Date.now() - Date.parse(first.time), DAY))[0] };
  const newest = Math.max(...latest.map(({ time }) => Date.parse(time)));
  return { from: newest - DAY, to: newest + HOUR };
}

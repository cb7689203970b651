// A chart for each of a device's series and columns.

import { address, reload } from "../address.js";
import { get, repeat } from "../api.js";
import { chartedColumns, loadSeries, seriesChart } from "../chart/series.js";
import { fill, h } from "../dom.js";
import { count, dateTime } from "../format.js";
import { empty, failure, notice } from "../parts.js";
import { zone } from "../session.js";
import { firstView, rangeControls } from "./device_range.js";

const SERIES_MAX = 10000;
const CHARTS_AT_A_TIME = 8;
const REFRESH_SECONDS = 5;

export async function deviceCharts(parameters, signal) {
  const question = { device: parameters.name, limit: SERIES_MAX };
  const latest = await get("latest", question, signal);
  if (!latest.items.length) return awaitReadings(question, signal);
  const { columns } = await get("series", question, signal);
  const range = rangeControls(
    parameters.name,
    await firstView(parameters, latest.items, signal),
    load,
    signal,
  );

  const [caption, errors, grid] = [h("p.muted.small"), h(".stack"), h(".halves")];
  const handlers = { onZoom: range.zoom, onError: (error) => fill(errors, failure(error, load)) };
  const charts = latest.items
    .flatMap((reading) =>
      chartedColumns(reading, columns[reading.table]).map((each) => seriesChart(reading, each, handlers)),
    )
    .sort((a, b) => byName.compare(a.label, b.label));
  let [shown, loading] = [[], new AbortController()];

  function lay(most = CHARTS_AT_A_TIME) {
    const matching = charts.filter(({ label }) => label.toLowerCase().includes(filter.value.toLowerCase()));
    const filled = matching.filter(({ isBlank }) => !isBlank);
    const series = new Set(
      (filled.length ? filled : matching).slice(0, most).map(({ seriesId }) => seriesId),
    );
    shown = [
      ...filled.slice(0, most),
      ...matching.filter(({ isBlank, seriesId }) => isBlank && series.has(seriesId)),
    ];
    more.onclick = () => lay(most + CHARTS_AT_A_TIME);
    fill(
      grid,
      shown.length
        ? shown.map(({ node }) => node)
        : empty("No chart matches", "Try part of a type, sensor or field."),
    );
    fill(more, `Show more of ${count(filled.length)} charts`).hidden = filled.length <= most;
    load();
  }

  async function load() {
    loading.abort();
    loading = new AbortController();
    const mine = AbortSignal.any([signal, loading.signal]);
    const times = range.current();
    const help = "Drag to zoom, and click a point for its raw message.";
    fill(caption, `${dateTime(times.from)} to ${dateTime(times.to)}, ${zone()}. ${help}`);
    const loads = [...Map.groupBy(shown, ({ seriesId }) => seriesId)].map(async ([series, own]) => {
      const [loaded, newest] = await Promise.all([
        loadSeries(series, times, mine),
        get("latest", { series }, mine),
      ]);
      for (const each of own) each.show(loaded, times, newest.items[0]);
    });
    await Promise.all(loads).then(
      () => fill(errors),
      (error) => mine.aborted || handlers.onError(error),
    );
  }

  const filter = h("input", {
    type: "search",
    placeholder: "Filter charts",
    "aria-label": "Filter charts",
    oninput: () => lay(),
  });
  const more = h("button");
  filter.hidden = charts.filter(({ isBlank }) => !isBlank).length <= CHARTS_AT_A_TIME;
  lay();
  repeat(REFRESH_SECONDS, signal, () => range.isLive() && load());
  const cut =
    latest.next && notice("warn", `Only this device's first ${count(SERIES_MAX)} series have charts`);
  return [h(".stack.close", range.nodes, h(".row.apart", caption, filter)), cut, errors, grid, more];
}

const byName = new Intl.Collator("en", { numeric: true });

function awaitReadings(question, signal) {
  // The page's heading reports any failure.
  repeat(REFRESH_SECONDS, signal, () =>
    get("latest", question, signal).then(
      ({ items }) => items.length && reload(),
      () => {},
    ),
  );
  const text =
    "Charts appear once a message becomes a typed row. If messages arrive and none does, they need a mapping.";
  return h(
    ".card",
    empty(
      "No readings yet",
      text,
      h("a", { href: address("problems") }, "See unmapped topics and dead letters"),
    ),
  );
}

// The charts of a device's series: readings where they are few enough to tell apart, else buckets.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import {
  DAY,
  ago,
  counted,
  dateTime,
  duration,
  iso,
  preciseTime,
  rounded,
  seriesName,
  withUnit,
} from "../format.js";
import { showMessage } from "../message.js";
import { chart } from "./chart.js";
import { roundStep } from "./scales.js";

const READINGS_MAX = 600;
const BUCKETS_MAX = 400;
const STATES_MAX = 8; // Text with more values than this is drawn as one row of dots.
const drawable = (value) => Math.min(Math.max(Number(value), -1e300), 1e300);

/** Whether a series holds one scalar as a value and a text: a measurement, or a field that a mapping's `rest` took. */
function isScalar({ table, values: { name, value, text, ...others } }) {
  const isRest = name != null && value !== undefined && text !== undefined;
  return table === "measurements" || (isRest && Object.values(others).every((other) => other === null));
}

/** The columns of a series that get a chart. */
export function chartedColumns(latest, columns) {
  if (!isScalar(latest)) return columns;
  const { value, text } = latest.values;
  if (text === "true" || text === "false") return [{ name: "value", type: "boolean" }];
  return columns.filter(({ name }) => name === (value === null ? "text" : "value"));
}

export async function loadSeries(series, { from, to }, signal) {
  const question = { series, from: iso(from), to: iso(to) };
  const readings = await get("readings", { ...question, limit: READINGS_MAX }, signal);
  if (!readings.next) return { items: readings.items };
  const width = Math.min(roundStep((to - from) / BUCKETS_MAX), 28 * DAY);
  const buckets = await get("buckets", { ...question, bucket: `${width / 1000}s`, limit: 10000 }, signal);
  if (buckets.next) throw new Error("This range has too many readings to sum up in time; zoom in");
  return { items: buckets.items, width };
}

export function seriesChart(series, column, { onZoom, onError }) {
  const scalar = isScalar(series);
  const [title, context] = !scalar
    ? [column.name, seriesName(series)]
    : series.type
      ? [series.type, series.sensor]
      : [series.sensor ?? series.values.name, series.table];
  // A scalar's text, where it has one, is exact: "true", or an integer too large for a float.
  const exact = ({ values }) => (scalar ? (values.text ?? values.value) : values[column.name]);
  const last = h(".number");
  const scale = h("span.muted.small");
  let width;

  function describe({ item, time }) {
    if (!width) return [h("strong", withUnit(exact(item), column.unit)), h(".muted", preciseTime(time))];
    const [low, mean, high] = summary(item, column);
    return [
      mean != null && [h("strong", withUnit(rounded(mean), column.unit)), ` mean, ${low} to ${high}`],
      h(".muted", `${counted(item.count, "reading")} from ${dateTime(item.time)}`),
    ];
  }

  /** A bucket of one reading opens it. A fuller one is zoomed in on, until its readings stand apart. */
  async function pick({ item }) {
    if (!width) return showMessage(item.message_id, item.line);
    const from = Date.parse(item.time);
    const { items, next } = await get("readings", {
      series: series.series_id,
      from: iso(from),
      to: iso(from + width),
      limit: 1,
    });
    if (items.length && (!next || width < 1000)) showMessage(items[0].message_id, items[0].line);
    else onZoom(from - 3 * width, from + 4 * width);
  }

  function showLatest(reading) {
    const text = withUnit(exact(reading), column.unit);
    const age = ago((Date.now() - Date.parse(reading.time)) / 1000);
    fill(last, h(".reading", text.length > 40 ? `${text.slice(0, 39)}…` : text), h(".muted.small", age));
  }

  const label = [title, context].filter(Boolean).join(", ");
  const drawing = chart({ label, describe, onZoom, onPick: (point) => pick(point).catch(onError) });
  const header = h("header", h("div", h("h2", title, " ", h("span.muted", context)), scale), last);
  // A wide mapping has columns that a device never fills. They stay out of sight until they have a point.
  const isBlank = exact(series) === null;
  const node = h("section.card", { hidden: isBlank }, header, drawing.node);
  return {
    node,
    label,
    isBlank,
    seriesId: series.series_id,
    show(loaded, range, latest) {
      // The last row of a mapping with several shapes may lack this column.
      const known = [...(loaded.width ? [] : loaded.items), latest].findLast(
        (each) => each && exact(each) !== null,
      );
      if (known) showLatest(known);
      width = loaded.width;
      const data = width ? bucketPoints(loaded, column, range) : readingPoints(loaded, column);
      const each = width < 1000 ? `${width} ms` : duration(width / 1000);
      const summed = column.type === "text" ? "readings" : "mean and range";
      fill(scale, width ? `${summed} per ${each}` : counted(data.points.length, "reading"));
      node.hidden = isBlank && !data.points.length;
      drawing.show({ ...range, ...data });
    },
  };
}

const summary = ({ values }, { name }) => ["min", "avg", "max"].map((part) => values[`${name}_${part}`]);

function readingPoints({ items }, { name, type }) {
  const present = items.filter(({ values }) => values[name] !== null);
  let states = type === "boolean" ? ["false", "true"] : undefined;
  let height = drawable;
  if (type === "text") {
    const found = [...new Set(present.map(({ values }) => values[name]))].sort();
    states = found.length > STATES_MAX ? ["text"] : found;
    height = (text) => (found.length > STATES_MAX ? 0 : found.indexOf(text));
  }
  return {
    states,
    points: present.map((item) => ({ item, time: Date.parse(item.time), value: height(item.values[name]) })),
  };
}

function bucketPoints({ items, width }, column, range) {
  const middle = (item) => Math.min(Date.parse(item.time) + width / 2, range.to);
  if (column.type === "text") {
    return {
      barWidth: width,
      points: items.map((item) => ({ item, time: middle(item), value: item.count })),
    };
  }
  const points = items
    .filter((item) => summary(item, column)[1] !== null)
    .map((item) => {
      const [low, value, high] = summary(item, column).map(drawable);
      return { item, time: middle(item), low, value, high };
    });
  return { points };
}

// Turns a chart's data into shapes. A point is { time, value } and, for a bucket, { low, high }.

import { svg } from "../dom.js";
import { timeTicks, valueTicks } from "./scales.js";

const TOP = 10,
  RIGHT = 10,
  BOTTOM = 24;
const DOT_PIXELS = 8; // With less room for each point, only those that no line reaches get a dot.
const LABEL_CHARS_MAX = 14;

/** The shapes, and the scales that they were drawn to. */
export function draw(data, width, height) {
  const { from, to, points } = data;
  const ticks = verticalTicks(data);
  const left = 14 + 7 * Math.max(3, ...ticks.map((tick) => tick.label.length));
  const [right, bottom] = [width - RIGHT, height - BOTTOM];
  const margin = data.states ? 0.4 : 0;
  const [low, high] = [ticks[0].at - margin, ticks.at(-1).at + margin];
  const x = (time) => left + ((Math.max(time, from) - from) / (to - from)) * (right - left);
  const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - TOP);
  const timeAt = (pixel) =>
    from + ((Math.min(Math.max(pixel, left), right) - left) / (right - left)) * (to - from);
  const times = timeTicks(from, to, Math.max(2, (right - left) / 76)).filter(({ at }) => x(at) < width - 24);
  const isMarked = data.mark >= from && data.mark <= to;
  const shapes = [
    (points.length ? ticks : []).map(({ at, label }) => [
      svg("line.grid", { x1: left, x2: right, y1: y(at), y2: y(at) }),
      svg("text", { x: left - 8, y: y(at) + 4, "text-anchor": "end" }, label),
    ]),
    times.map(({ at, label }) => svg("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, label)),
    data.barWidth ? bars(data, x, y) : lines(data, x, y),
    isMarked && svg("line.mark", { x1: x(data.mark), x2: x(data.mark), y1: TOP, y2: bottom }),
    !points.length &&
      svg("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, "No readings in this range"),
  ];
  return { shapes, x, y, timeAt, top: TOP, bottom };
}

function verticalTicks({ points, states, barWidth }) {
  if (states?.length) {
    const short = (text) => (text.length > LABEL_CHARS_MAX ? `${text.slice(0, LABEL_CHARS_MAX - 1)}…` : text);
    return states.map((state, at) => ({ at, label: short(state) }));
  }
  const values = points.flatMap((point) => [point.low ?? point.value, point.high ?? point.value]);
  if (barWidth || !values.length) values.push(0);
  return valueTicks(Math.min(...values), Math.max(...values), { whole: Boolean(barWidth) });
}

function bars({ points, barWidth }, x, y) {
  return points.map(({ time, value, partial }) => {
    const [start, end] = [x(time - barWidth * 0.38), x(time + barWidth * 0.38)];
    const box = { x: start, width: end - start, y: y(value), height: y(0) - y(value), rx: 1.5 };
    return svg("rect.bar", { ...box, class: partial && "partial" });
  });
}

function lines({ points, states }, x, y) {
  const at = (point, value) => `${x(point.time).toFixed(1)},${y(value ?? point.value).toFixed(1)}`;
  const step = (point) => `H${x(point.time).toFixed(1)}V${y(point.value).toFixed(1)}`;
  const runs = unbrokenRuns(points);
  const line = runs.map(
    (run) => `M${at(run[0])}${run.map((p) => (states ? step(p) : `L${at(p)}`)).join("")}`,
  );
  const band = runs.map(
    (run) => `M${[...run.map((p) => at(p, p.high)), ...run.map((p) => at(p, p.low)).reverse()].join("L")}Z`,
  );
  const isRoomy =
    points.length <= 10 || x(points.at(-1).time) - x(points[0].time) >= DOT_PIXELS * (points.length - 1);
  const dotted = isRoomy ? points : runs.filter((run) => run.length === 1).flat();
  return [
    points[0]?.low != null && svg("path.band", { d: band.join("") }),
    svg("path.line", { d: line.join("") }),
    svg("path.dots", { d: dotted.map((point) => `M${at(point)}h0`).join("") }),
  ];
}

/** A silence far longer than the usual pause stays a gap: a line across it would show readings that never were. */
function unbrokenRuns(points) {
  const pauses = points.slice(1).map((point, index) => point.time - points[index].time);
  const usual = pauses.filter(Boolean).sort((a, b) => a - b);
  const longest = 6 * (usual[Math.floor((usual.length - 1) * 0.75)] ?? 0);
  const runs = [];
  points.forEach((point, index) => {
    if (index === 0 || pauses[index - 1] > longest) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

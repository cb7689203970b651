// Where the ticks of an axis go, and what they say.

import { DAY, HOUR, MINUTE, SECOND, dateTime, preciseTime, zoneOffset } from "../format.js";

const STEPS = [
  [1, [10, 20, 50, 100, 200, 500]],
  [SECOND, [1, 2, 5, 10, 15, 30]],
  [MINUTE, [1, 2, 5, 10, 15, 30]],
  [HOUR, [1, 2, 3, 6, 12]],
  [DAY, [1, 2, 7, 14, 28, 91, 182, 364, 1820]],
].flatMap(([unit, multiples]) => multiples.map((multiple) => multiple * unit));
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** The smallest round length of time that is at least this long. */
export const roundStep = (milliseconds) => STEPS.find((step) => step >= milliseconds) ?? STEPS.at(-1);

export function timeTicks(from, to, most) {
  const step = roundStep((to - from) / most);
  const ticks = [];
  for (let local = Math.ceil((from + zoneOffset(from)) / step) * step; ; local += step) {
    const at = local - zoneOffset(local - zoneOffset(local));
    if (at > to) return ticks;
    ticks.push({ at, label: timeLabel(at, step) });
  }
}

function timeLabel(time, step) {
  const [date, clock] = dateTime(time).split(" ");
  if (step >= 91 * DAY) return date;
  if (step >= DAY || (step >= MINUTE && clock === "00:00:00")) {
    return `${Number(date.slice(8))} ${MONTHS[date.slice(5, 7) - 1]}`;
  }
  return step < SECOND ? preciseTime(time).slice(11) : clock.slice(0, step < MINUTE ? 8 : 5);
}

/** Round values that enclose the data. */
export function valueTicks(low, high, { whole = false } = {}) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  if (high - low <= size * 1e-12) [low, high] = size ? [low - size / 20, high + size / 20] : [0, 1];
  const rough = Math.max((high - low) / 4, whole ? 1 : 1e-300);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough * 0.999);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => {
    const at = (first + index) * step;
    return { at, label: valueLabel(at, step) };
  });
}

function valueLabel(value, step) {
  const notation =
    Math.abs(value) >= 1e15 || step < 1e-6 ? "scientific" : step >= 1000 ? "compact" : "standard";
  return (value + 0).toLocaleString("en", { notation, maximumSignificantDigits: 13 });
}

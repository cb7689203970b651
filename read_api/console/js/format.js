import { zone } from "./session.js";

export const SECOND = 1000,
  MINUTE = 60 * SECOND,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR;
export const UNKNOWN = "–";

/** A count, which the API sends as a string if a Number would round it. */
export const count = (number) => (number == null ? UNKNOWN : BigInt(number).toLocaleString("en"));
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

/** A stored value in full. Only a mean, which was never stored, is rounded. */
export const withUnit = (value, unit) => (value == null ? UNKNOWN : [String(value), unit].join(" ").trim());
export const rounded = (value) => (value == null ? null : Number(Number(value).toPrecision(6)));

export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

export const ago = (seconds) => (seconds == null ? "never" : `${duration(seconds)} ago`);

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(number, 1)) / 3));
  return `${Number((number / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const clocks = new Map();

/** "2027-01-03 03:40:00" in the chosen zone. Swedish happens to write it that way. */
export function dateTime(time) {
  const timeZone = zone();
  if (!clocks.has(timeZone)) {
    clocks.set(
      timeZone,
      new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" }),
    );
  }
  return clocks.get(timeZone).format(new Date(time));
}

export function preciseTime(time) {
  const milliseconds = new Date(time).getUTCMilliseconds();
  return dateTime(time) + (milliseconds ? `.${String(milliseconds).padStart(3, "0")}` : "");
}

export const zoneOffset = (time) =>
  Date.parse(`${dateTime(time).replace(" ", "T")}Z`) - Math.floor(time / SECOND) * SECOND;

export const iso = (time) => new Date(time).toISOString();

/** What a series is, apart from its device. */
export const seriesName = ({ table, type, sensor }) => [type ?? table, sensor].filter(Boolean).join(" · ");

// The range of time that a device's charts share, and the controls that move it.
// A view is a preset that follows the clock, { last }, or a fixed range, { from, to, mark }.

import { address } from "../address.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { DAY, HOUR, MINUTE, dateTime, iso } from "../format.js";
import { failure, iconButton, segments } from "../parts.js";
import { zone } from "../session.js";

const PRESETS = new Map(
  Object.entries({
    "5m": 5 * MINUTE,
    "30m": 30 * MINUTE,
    "3h": 3 * HOUR,
    "24h": DAY,
    "7d": 7 * DAY,
    "30d": 30 * DAY,
  }),
);
const [LENGTH_MIN, LENGTH_MAX] = [100, 3660 * DAY];

const around = (mark) => ({ from: mark - 15 * MINUTE, to: mark + 15 * MINUTE, mark });

/** What the address names. Else the shortest preset with the last day's readings, or the last day with any. */
export async function firstView({ name, last, from, to, at }, latest, signal) {
  if (PRESETS.has(last)) return { last };
  const fixed = { from: Date.parse(from), to: Date.parse(to), mark: Date.parse(at) };
  if (fixed.from < fixed.to) return fixed;
  if (fixed.mark) return around(fixed.mark);
  const [first] = (await get("readings", { device: name, from: "-24h", to: "now", limit: 1 }, signal)).items;
  if (first) {
    const age = Math.min(Date.now() - Date.parse(first.time), DAY);
    return { last: [...PRESETS.keys()].find((preset) => PRESETS.get(preset) >= age) };
  }
  const newest = Math.max(...latest.map(({ time }) => Date.parse(time)));
  return { from: newest - DAY, to: newest + HOUR };
}

export function rangeControls(name, view, onChange, signal) {
  const [presets, refusal] = [h(".row"), h(".stack")];
  const current = () => (view.last ? { from: Date.now() - PRESETS.get(view.last), to: Date.now() } : view);
  const showPresets = () =>
    fill(
      presets,
      segments(
        "Range",
        [...PRESETS.keys()].map((each) => [each, each]),
        view.last,
        (last) => change({ last }),
      ),
    );

  function change(next) {
    view = next;
    const times = view.last
      ? view
      : { from: iso(view.from), to: iso(view.to), at: view.mark ? iso(view.mark) : null };
    history.pushState(null, "", address("device", { name, ...times }));
    fill(refusal);
    showPresets();
    onChange();
  }

  function zoom(from, to) {
    const [middle, half] = [(from + to) / 2, Math.min(Math.max(to - from, LENGTH_MIN), LENGTH_MAX) / 2];
    change({ from: Math.round(middle - half), to: Math.round(middle + half), mark: view.mark });
  }

  /** A button that moves each end by a share of the range's length. */
  const mover = (symbol, label, left, right) =>
    iconButton(symbol, label, () => {
      const { from, to } = current();
      zoom(from + left * (to - from), to + right * (to - from));
    });

  const time = h("input", { required: true, size: 17, "aria-label": "Time to jump to" });
  time.value = dateTime(view.mark || Date.now()).slice(0, 16);
  function jump(event) {
    event.preventDefault();
    // The server reads the time, so that one which the clocks repeat or skip is refused here too.
    get("around", { device: name, at: time.value, zone: zone(), window: "1s", limit: 1 }, signal).then(
      (answer) => change(around(Date.parse(answer.at))),
      (error) => fill(refusal, failure(error)),
    );
  }

  showPresets();
  const movers = h(
    ".segments",
    mover("earlier", "Earlier", -0.5, -0.5),
    mover("minus", "Zoom out", -1, 1),
    mover("plus", "Zoom in", 1 / 3, -1 / 3),
    mover("later", "Later", 0.5, 0.5),
  );
  const form = h("form.row", { onsubmit: jump }, time, h("button", "Jump to time"));
  return {
    nodes: [h(".row.apart", h(".row", presets, movers), form), refusal],
    current,
    zoom,
    isLive: () => PRESETS.get(view.last) <= DAY,
  };
}

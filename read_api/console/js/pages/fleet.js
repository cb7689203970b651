// The fleet. The server searches, so the page holds a screenful however many devices there are.

import { address } from "../address.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { ago, count, dateTime } from "../format.js";
import {
  badge,
  command,
  deviceLink,
  empty,
  failure,
  heading,
  labelChips,
  pagedTable,
  segments,
} from "../parts.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 150;
const FILTERS = [
  ["", "All"],
  ["live", "Live"],
  ["silent", "Silent"],
  ["never_heard", "Never heard"],
  ["revoked", "Revoked"],
];
const COLUMNS = [
  ["Device", ({ device }) => deviceLink(device), "wraps"],
  ["State", ({ liveness }) => badge(liveness)],
  [
    "Last heard",
    (d) => h("span", { title: d.last_heard_at && dateTime(d.last_heard_at) }, ago(d.silent_seconds)),
  ],
  ["Labels", ({ labels }) => h(".row", labelChips(labels)), "wraps.wide-only"],
  ["In its outbox", ({ backlog }) => count(backlog), "number.wide-only"],
];

export async function fleet({ q = "", liveness = "" }, signal) {
  const [filters, results] = [h(".row"), h("section.card")];
  let typing, newest;

  async function search() {
    if (signal.aborted) return;
    const question = (newest = { q, liveness, limit: PAGE_SIZE });
    history.replaceState(null, "", address("fleet", { q, liveness }));
    try {
      const page = await get("devices", question, signal);
      if (question !== newest) return;
      const table = pagedTable(COLUMNS, page, (cursor) => get("devices", { ...question, cursor }, signal));
      fill(filters, livenessFilter(page.counts));
      fill(results, page.items.length ? table : nothing(q || liveness));
    } catch (error) {
      fill(results, h(".padded", failure(error, search)));
    }
  }

  function livenessFilter(counts) {
    const all = Object.values(counts).reduce((sum, number) => sum + number);
    const choices = FILTERS.filter(
      ([value]) => counts[value] !== 0 || ["live", "silent", liveness].includes(value),
    );
    const labelled = choices.map(([value, text]) => [
      value,
      `${text} `,
      h("strong", count(counts[value] ?? all)),
    ]);
    return segments("State", labelled, liveness, (chosen) => {
      liveness = chosen;
      search();
    });
  }

  const oninput = (event) => {
    q = event.target.value;
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_PAUSE_MS);
  };
  const placeholder = "Name, or a label like site=12";
  const box = h("input.grow", {
    type: "search",
    value: q,
    maxlength: 200,
    placeholder,
    "aria-label": "Search devices",
    oninput,
  });
  await search();
  return [
    heading("Fleet", "Every device, and when a message from it last arrived."),
    h(".row", box, filters),
    results,
  ];
}

const nothing = (isFiltered) =>
  isFiltered
    ? empty("No device matches", "Each word must be part of a device's name or of a label's value.")
    : empty(
        "No devices yet",
        "Add one to get its credentials.",
        command("dropless device add my-sensor --label site=12"),
      );

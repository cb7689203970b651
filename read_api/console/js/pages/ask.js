// "What did site twelve do at 03:40?"

import { go } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { dateTime, duration, seriesName, withUnit } from "../format.js";
import { messageButton } from "../message.js";
import { card, command, deviceLink, empty, field, heading, later, pagedTable } from "../parts.js";
import { zone as usualZone, zones } from "../session.js";

const WINDOWS = ["30s", "1m", "5m", "15m", "1h"];
const PAGE_SIZE = 100;

export async function ask({ who = "", at, zone = usualZone(), window = "5m" }, signal) {
  const select = (name, choices, chosen) =>
    h(
      "select",
      { name },
      [...new Set([...choices, chosen])].map((each) => h("option", { selected: each === chosen }, each)),
    );
  const onsubmit = (event) => {
    event.preventDefault();
    go("ask", Object.fromEntries(new FormData(event.target)));
  };
  const form = h(
    "form.card.padded.row.fields",
    { onsubmit },
    field(
      "Label or device",
      h("input", { name: "who", value: who, placeholder: "site=12", autocapitalize: "off" }),
      "grow",
    ),
    field(
      "Date and time",
      h("input", { name: "at", required: true, value: at ?? dateTime(Date.now()).slice(0, 16) }),
      "grow",
    ),
    field("Zone", select("zone", zones(), zone)),
    field("To each side", select("window", WINDOWS, window)),
    h("button.primary", "Ask"),
  );
  const terms = (who.match(/(?:"[^"]*"|\S)+/g) ?? []).map((term) => term.replaceAll('"', ""));
  const question = {
    label: terms.filter((term) => term.includes("=")),
    device: terms.filter((term) => !term.includes("=")),
    at,
    zone,
  };
  const start = empty(
    "What did site twelve do at 03:40?",
    "Give a label such as site=12, or a device's name, and a time. Leave the first box empty to ask the whole fleet.",
  );
  return [
    heading("Ask", "Everything that was reported around one instant."),
    form,
    at ? later(() => answer(question, window, signal)) : start,
  ];
}

async function answer(question, window, signal) {
  const around = (cursor) => get("around", { ...question, window, limit: PAGE_SIZE, cursor }, signal);
  const standing = (cursor) => get("latest", { ...question, limit: PAGE_SIZE / 4, cursor }, signal);
  const [readings, values] = await Promise.all([around(), standing()]);
  const columns = readingColumns(readings);
  const instant = `${wallClock(readings.at)} ${question.zone}`;
  const none = empty("Nothing was reported then", "Widen the window, or check the date and the zone.");
  return [
    values.items.length > 0 &&
      card(
        `As things stood at ${instant}`,
        "each series' last reading",
        pagedTable(columns, values, standing),
      ),
    card(
      `Every reading within ${window}`,
      "in time order",
      readings.items.length ? pagedTable(columns, readings, around) : none,
    ),
    card(
      "The same as a file",
      null,
      h(".body", command(exportCommand({ ...question, at: readings.at, window }))),
    ),
  ];
}

// The API has already put its times in the question's zone.
const wallClock = (time) => time.slice(0, 19).replace("T", " ");

function readingColumns({ at, columns }) {
  const offset = ({ time }) => {
    const seconds = (Date.parse(time) - Date.parse(at)) / 1000;
    return seconds ? `${duration(Math.abs(seconds))} ${seconds < 0 ? "before" : "after"}` : "exactly then";
  };
  const clock = ({ time }) => wallClock(time).slice(time.slice(0, 10) === at.slice(0, 10) ? 11 : 0);
  return [
    ["Time", (reading) => messageButton(clock(reading), reading.message_id, reading.line), "sixth"],
    ["", (reading) => h("span.muted", offset(reading)), "sixth.wide-only"],
    ["Device", ({ device }) => deviceLink(device, { at }), "sixth.wraps"],
    ["Series", seriesName, "wraps"],
    ["Reading", (reading) => valuesOf(reading, columns[reading.table] ?? []), "wraps"],
  ];
}

function valuesOf({ table, values }, columns) {
  if (table === "measurements") return h("strong", withUnit(values.text ?? values.value));
  const present = columns.filter(({ name }) => values[name] !== null);
  return h(
    ".row",
    present.map(({ name, unit }) =>
      h("span", h("span.muted", `${name} `), h("strong", withUnit(values[name], unit))),
    ),
  );
}

function exportCommand(question) {
  const quoted = (word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`).replace(/\p{Cc}/gu, "?")}'`;
  const options = Object.entries(question).flatMap(([name, value]) =>
    [value].flat().map((each) => `--${name} ${quoted(each)}`),
  );
  return `dropless export ${options.join(" ")} -o readings.csv`;
}

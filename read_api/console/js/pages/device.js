// One device: how it is doing, its charts, and its newest messages.

import { get, repeat } from "../api.js";
import { h, update } from "../dom.js";
import { ago, count, counted, dateTime, preciseTime } from "../format.js";
import { messageButton } from "../message.js";
import { badge, card, empty, labelChips, later, pagedTable } from "../parts.js";
import { deviceCharts } from "./device_charts.js";

const REFRESH_SECONDS = 5;
const MESSAGE_COLUMNS = [
  ["Arrived", (message) => messageButton(preciseTime(message.received_at), message.message_id)],
  ["Fate", ({ fate }) => badge(fate)],
  ["Topic", ({ topic }) => topic, "clipped.wide-only"],
  ["Payload", ({ payload }) => payload?.slice(0, 200) ?? h("span.muted", "not UTF-8"), "clipped.wide-only"],
];

export async function device(parameters, signal) {
  const { name = "" } = parameters;
  const [title, verdict] = [h(".stack.close"), h("p.muted.small")];
  const refresh = async () => {
    update(title, describe(await get(`devices/${encodeURIComponent(name)}`, {}, signal)));
    get("audit", { device: name }, signal).then(
      ({ devices: [audit] }) => update(verdict, audit && describeAudit(audit)),
      (error) => update(verdict, `No audit: ${error.message}`),
    );
  };
  await refresh();
  repeat(REFRESH_SECONDS, signal, () =>
    refresh().catch((error) => update(title, h("h1", name), h("p.muted", error.message))),
  );
  return [
    h(".row.apart", title, verdict),
    later(() => deviceCharts(parameters, signal)),
    later(() => messages(name, signal)),
  ];
}

const describe = ({ device, liveness, labels, silent_seconds, backlog }) => [
  h(".row", h("h1", device), badge(liveness), labelChips(labels)),
  h(
    "p.muted",
    silent_seconds == null ? "Never heard from" : `Last heard ${ago(silent_seconds)}`,
    backlog > 0 && `, with ${counted(backlog, "reading")} in its outbox`,
  ),
];

function describeAudit({ verdict, stored, recorded, as_of }) {
  if (verdict === "unverifiable") return "No outbox, so the audit cannot vouch for it";
  const asOf = as_of ? [", as of ", h("span.unbroken", dateTime(as_of))] : "";
  return [badge(verdict), ` ${count(stored)} of ${counted(recorded, "reading")} stored`, asOf];
}

async function messages(device, signal) {
  const fetchPage = (cursor) => get("messages", { device, order: "desc", limit: 10, cursor }, signal);
  const first = await fetchPage();
  const nothing = empty("No messages", "Nothing from this device is stored.");
  return card(
    "Raw messages",
    "newest first",
    first.items.length ? pagedTable(MESSAGE_COLUMNS, first, fetchPage) : nothing,
  );
}

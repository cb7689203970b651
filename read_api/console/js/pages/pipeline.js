// Is data flowing? The four signals, then what lies behind them.

import { address } from "../address.js";
import { get, repeat } from "../api.js";
import { chart } from "../chart/chart.js";
import { h, update } from "../dom.js";
import { MINUTE, UNKNOWN, bytes, count, counted, dateTime, duration, words } from "../format.js";
import { card, command, empty, facts, failure, heading, notice, toneOf } from "../parts.js";

const REFRESH_SECONDS = 2;

export async function pipeline(_parameters, signal) {
  const [top, details] = [h(".stack"), h(".thirds")];
  const drawing = chart({ label: "Rows stored in each minute", describe: describeMinute });
  const flow = card("Rows stored", "per minute, over the last hour", drawing.node);

  function show({ signals, minutes, silent_after_minutes }) {
    const isNew = signals.fleet?.devices === 0;
    update(
      top,
      title(signals),
      notices(signals),
      tiles(signals, silent_after_minutes),
      isNew && firstSteps(),
    );
    update(details, lagCard(signals.lag), auditCard(signals.audit), fleetCard(signals));
    const points = minutes.map((minute, index) => ({
      minute,
      time: Date.parse(minute.minute) + MINUTE / 2,
      value: minute.rows,
      partial: index === minutes.length - 1,
    }));
    flow.hidden = details.hidden = isNew;
    drawing.show({
      from: points[0].time - MINUTE / 2,
      to: points.at(-1).time + MINUTE / 2,
      points,
      barWidth: MINUTE,
    });
  }

  // Old figures must never pass for current ones, so a failure replaces them.
  function showFailure(error) {
    update(top, heading("Pipeline", "Trying again…", h("span.badge.bad", "Unknown")), failure(error));
    flow.hidden = details.hidden = true;
  }

  const refresh = () => get("pipeline", {}, signal).then(show, showFailure);
  await refresh();
  repeat(REFRESH_SECONDS, signal, refresh);
  return [top, flow, details];
}

function title({ problems, flow, measured_at }) {
  const quiet = flow?.messages_per_minute ? ["good", "Data is flowing"] : ["plain", "Waiting for data"];
  const [tone, text] = problems.length ? ["bad", "Needs attention"] : quiet;
  return heading("Pipeline", `Measured at ${dateTime(measured_at).slice(11)}`, h(`span.badge.${tone}`, text));
}

const notices = ({ problems, warnings }) =>
  h(
    ".stack.close",
    problems.map((text) => notice("bad", text)),
    warnings.map((text) => notice("warn", text)),
  );

function tiles({ flow, lag, fleet }, silentAfter) {
  const tile = (name, figure, note, tone, href) =>
    h(
      `${href ? "a" : "div"}.card.tile`,
      { href, class: tone, "data-signal": name },
      h(".muted", name),
      h(".figure", count(figure)),
      h(".muted.small", figure == null ? "could not be measured" : note),
    );
  const waited = lag?.messages
    ? `waiting in Kafka, the oldest for ${duration(lag.seconds)}`
    : "messages waiting in Kafka";
  const unmapped = flow?.unmapped_last_hour ? `, and ${count(flow.unmapped_last_hour)} unmapped` : "";
  const silent = `of ${count(fleet?.devices)}, for over ${duration(silentAfter * 60)}`;
  return h(
    ".tiles",
    tile("Rows per minute", flow?.rows_per_minute, `from ${counted(flow?.messages_per_minute, "message")}`),
    tile("Lag", lag?.messages, waited, lag?.seconds > 5 && "warn"),
    tile(
      "Dead letters",
      flow?.dead_letters_last_hour,
      `in the last hour${unmapped}`,
      flow?.dead_letters_last_hour > 0 && "warn",
      address("problems"),
    ),
    tile(
      "Silent devices",
      fleet?.silent,
      silent,
      fleet?.silent > 0 && "warn",
      address("fleet", { liveness: "silent" }),
    ),
  );
}

const firstSteps = () =>
  h(
    ".card",
    empty(
      "No devices yet",
      "Add a device to get its credentials, or start simulated ones. Their readings show up here within seconds.",
      command("dropless device add my-sensor"),
      command("dropless simulate"),
    ),
  );

const describeMinute = ({ minute, partial }) => [
  h("strong", counted(minute.rows, "row")),
  ` at ${dateTime(minute.minute).slice(11, 16)}${partial ? ", so far" : ""}`,
  h(
    ".muted",
    `${counted(minute.messages, "message")}, ${counted(minute.dead_letters, "dead letter")}, ${counted(minute.repeats, "repeat")}`,
  ),
];

const unmeasured = () => h("p.muted", "It could not be measured.");

function meter(counts) {
  const parts = Object.entries(counts).filter(([, number]) => number > 0);
  const part = ([state, number]) =>
    h(`span.${toneOf(state)}`, { title: `${words(state)}: ${number}`, style: { flexGrow: number } });
  return h(".meter", parts.map(part));
}

function lagCard(lag) {
  const cell = ({ topic, partition, messages, seconds }) =>
    h(
      `.partition.small.${seconds > 5 ? "warn" : "plain"}`,
      h("span.muted", `${topic} ${partition}`),
      h("span", h("strong", count(messages)), messages > 0 && h("span.muted", ` · ${duration(seconds)}`)),
    );
  return card(
    "Lag by partition",
    "messages",
    h(".body", lag ? h(".partitions", lag.partitions.map(cell)) : unmeasured()),
  );
}

function auditCard(audit) {
  const content = audit && [
    meter({
      complete: audit.stored,
      pending: audit.pending,
      lost: Number(audit.missing) + Number(audit.discarded),
    }),
    facts([
      ["Recorded", count(audit.recorded)],
      ["Stored", count(audit.stored)],
      ["On their way", count(audit.pending)],
      ["Lost or discarded", count(BigInt(audit.missing) + BigInt(audit.discarded))],
      ["Devices with no outbox", count(audit.devices.unverifiable)],
    ]),
  ];
  return card("Audit", "readings from outboxes", h(".body", content ?? unmeasured()));
}

function fleetCard({ fleet, broker, disk }) {
  const days = disk?.days_until_full;
  return card(
    "Fleet and servers",
    fleet && `${count(fleet.live)} of ${count(fleet.devices)} live`,
    h(
      ".body",
      meter({ live: fleet?.live, silent: fleet?.silent, never_heard: fleet?.never_heard }),
      facts([
        ["Longest silence", duration(fleet?.longest_silence_seconds)],
        ["Waiting in outboxes", count(fleet?.backlog_readings)],
        ["Dropped by the broker", count(broker?.broker_dropped)],
        ["Free disk", disk ? bytes(disk.free_bytes) : UNKNOWN],
        ["Disk full in", days == null ? UNKNOWN : duration(days * 86400)],
      ]),
    ),
  );
}

// What arrived and did not become a whole row, each with the commands that fix it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, counted, dateTime, words } from "../format.js";
import { messageButton } from "../message.js";
import { card, command, empty, heading, later } from "../parts.js";

export async function problems(_parameters, signal) {
  const deadLetters = async () =>
    groups(
      "Dead letters",
      await get("dead-letters/groups", {}, signal),
      deadLetter,
      "Every reading so far fits its mapping or the contract.",
    );
  const unmapped = async () =>
    groups(
      "Unmapped topics",
      await get("unmapped", {}, signal),
      unmappedTopic,
      "Every message so far has a mapping, or follows the contract.",
    );
  const subtitle =
    "These messages are stored raw, so nothing is lost. Each group has the commands that make rows of it.";
  return [heading("Problems", subtitle), later(deadLetters), later(unmapped)];
}

function groups(title, { items, counted: total, complete }, describe, allWell) {
  if (!items.length) return card(title, null, empty(`No ${title.toLowerCase()}`, allWell));
  return card(
    title,
    complete ? `${count(total)} in all` : `among the newest ${count(total)}`,
    items.map(describe),
  );
}

function deadLetter(group) {
  const place = [group.mapping, group.field].filter(Boolean).join(" · ");
  return problem(
    group,
    "dead letter",
    [h("span.badge.bad", words(group.reason)), h("h3", place)],
    h("p", group.detail),
  );
}

function unmappedTopic(group) {
  const kind = h("span.badge.warn", group.type === null ? "topic" : "type");
  return problem(group, "message", [kind, h("h3", group.type ?? group.topic_filter)]);
}

function problem(group, noun, title, detail = null) {
  const from = group.devices > 1 ? ` from ${counted(group.devices, "device")}` : "";
  const summary = `${counted(group.count, noun)}${from}, the last at ${dateTime(group.last_received_at)}`;
  const about = [
    h(".row", title),
    detail,
    h("p.muted.small", summary),
    h("p", messageButton("Show the newest message", group.message_id)),
  ];
  const steps = group.fix.map((step, index) => [
    h("p.muted.small", `${index + 1}. ${step.why}`),
    command(step.command),
  ]);
  return h("article.problem.halves", h("div", h(".stack.close", about)), h(".stack.close", steps));
}

// The raw message behind a reading, exactly as it arrived.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, counted, preciseTime, words } from "./format.js";
import { badge, deviceLink, facts, iconButton, later, notice } from "./parts.js";
import { zone } from "./session.js";

export function showMessage(id, line = null) {
  const close = () => dialog.close();
  const dialog = h(
    "dialog.card",
    {
      "aria-label": "Raw message",
      onclose: () => dialog.remove(),
      onclick: (e) => e.target === dialog && close(),
    },
    h("header", h("h2", "Raw message ", h("span.muted", id)), iconButton("close", "Close", close)),
    h(
      ".body",
      later(async () => describe(await get(`messages/${id}`), line)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export const messageButton = (text, id, line) =>
  h("button.link", { title: "Show the raw message", onclick: () => showMessage(id, line) }, text);

function describe(message, line) {
  const payload = h("pre.payload", { tabindex: 0 }, payloadText(message, line));
  requestAnimationFrame(() => payload.querySelector("mark")?.scrollIntoView({ block: "nearest" }));
  return [
    facts([
      message.device && ["Device", deviceLink(message.device)],
      ["Topic", h("code", message.topic)],
      ["Arrived", `${preciseTime(message.received_at)} ${zone()}`],
      ["Fate", [badge(message.fate), " ", h("span.muted", counted(message.typed_rows, "row"))]],
      [
        "Kafka",
        `${message.kafka_topic}, partition ${message.kafka_partition}, offset ${message.kafka_offset}`,
      ],
      [
        "Payload",
        bytes(message.bytes) + (message.payload === null ? ", not UTF-8, shown in hexadecimal" : ""),
      ],
    ]),
    payload,
    message.dead_letters.slice(0, 20).map((letter) => {
      const place = [words(letter.reason), letter.line && `line ${letter.line}`, letter.field].filter(
        Boolean,
      );
      return notice("bad", `${place.join(", ")}: `, letter.detail);
    }),
  ];
}

// The payload is never parsed, which would round its large numbers.
function payloadText({ topic, payload, payload_base64 }, line) {
  if (payload === null) {
    return [...atob(payload_base64)]
      .map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0"))
      .join(" ");
  }
  if (!topic.startsWith("outbox/")) return payload;
  let number = 0;
  return payload.split(/(?<=\n)/).map((text) => (text.trim() && ++number === line ? h("mark", text) : text));
}

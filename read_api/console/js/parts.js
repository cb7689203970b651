// Pieces that several pages use.

import { address } from "./address.js";
import { fill, h, icon } from "./dom.js";
import { words } from "./format.js";

const TONES = {
  live: "good",
  complete: "good",
  typed: "good",
  silent: "warn",
  pending: "warn",
  unmapped: "warn",
  lost: "bad",
  dead_letter: "bad",
};

export const toneOf = (state) => TONES[state] ?? "plain";
export const badge = (state) => h(`span.badge.${toneOf(state)}`, words(state));
export const loading = () => h(".loading", { role: "status", "aria-label": "Loading" });
export const deviceLink = (name, more = {}) => h("a", { href: address("device", { name, ...more }) }, name);

export const heading = (title, subtitle, ...aside) =>
  h(".row.apart", h("div", h("h1", title), h("p.muted", subtitle)), aside);

export const card = (title, aside, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), h("span.muted.small", aside)),
    content,
  );

export const empty = (title, text, ...more) => h(".empty", h("h2", title), h("p.muted", text), more);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const field = (label, control, classes = "") =>
  h(`label.field.${classes}`, h("span.muted.small", label), control);

export const iconButton = (name, label, onclick) =>
  h("button.quiet", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const labelChips = (labels) =>
  Object.entries(labels).map(([name, value]) => {
    const q = `${name}=${/\s/.test(value) ? `"${value}"` : value}`;
    return h("a.chip", { href: address("fleet", { q }) }, `${name}=${value}`);
  });

export function notice(tone, text, ...more) {
  const [, said, command] = text.match(/^(.*?)(?:; see: (dropless [a-z -]+))?$/s);
  const advice = command && [". See ", h("code", command)];
  const sentence = h(
    "span",
    said.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)),
    advice,
  );
  return h(
    `.notice.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    icon("alert"),
    h("div", sentence, more),
  );
}

export function failure(error, retry) {
  return notice("bad", error.message, retry && [" ", h("button.link", { onclick: retry }, "Try again")]);
}

/** A box that shows what `build` resolves to, or why it failed. */
export function later(build) {
  const box = h(".stack");
  const load = async () => {
    fill(box, loading());
    fill(box, await build().catch((error) => failure(error, load)));
  };
  load();
  return box;
}

export function command(text) {
  const code = h("code", text);
  const copy = iconButton("copy", "Copy the command", async () => {
    getSelection().selectAllChildren(code); // Over plain HTTP from another machine there is no clipboard.
    await navigator.clipboard?.writeText(text);
    if (navigator.clipboard) fill(copy, icon("check"));
  });
  return h(".command", code, copy);
}

export function segments(label, choices, chosen, choose) {
  const buttons = choices.map(([value, ...text]) =>
    h(
      "button",
      { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) },
      text,
    ),
  );
  return h(".segments", { role: "group", "aria-label": label }, buttons);
}

/** Each column is [title, item => content, classes]. `fetchPage(cursor)` gives the page after `first`. */
export function pagedTable(columns, first, fetchPage) {
  const body = h("tbody");
  const more = h(".more");
  const add = (page) => {
    for (const item of page.items) {
      body.append(
        h(
          "tr",
          columns.map(([, cell, classes = ""]) => h(`td.${classes}`, cell(item))),
        ),
      );
    }
    const next = () => {
      fill(more, h("span.muted", "Loading…"));
      fetchPage(page.next).then(add, (error) => fill(more, failure(error, next)));
    };
    fill(more, h("button", { onclick: next }, "Show more")).hidden = !page.next;
  };
  add(first);
  const head = h(
    "tr",
    columns.map(([title, , classes = ""]) => h(`th.${classes}`, title)),
  );
  return [h(".scroller", h("table", h("thead", head), body)), more];
}

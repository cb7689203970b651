import { reload } from "../address.js";
import { refusal } from "../api.js";
import { h } from "../dom.js";
import { command, field, notice } from "../parts.js";
import { key } from "../session.js";

export async function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off", placeholder: "dl_…" });
  const onsubmit = (event) => {
    event.preventDefault();
    refusal.text = null;
    key.set(input.value.trim().replace(/^.*#key=/, ""));
    reload();
  };
  return h(
    ".card.padded.stack.narrow",
    h(
      "div",
      h("h1", "Sign in"),
      h("p.muted", "Run this on the stack's machine, and open the link that it prints."),
    ),
    refusal.text && notice("bad", refusal.text),
    command("dropless key link"),
    h(
      "form.row.fields",
      { onsubmit },
      field("Or paste a key", input, "grow"),
      h("button.primary", "Sign in"),
    ),
  );
}

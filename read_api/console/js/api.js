import { queryString, reload } from "./address.js";
import { key } from "./session.js";

export const refusal = { text: null }; // Why this browser was last signed out.

/** The answer of a /v1/ route. It throws an Error whose message is fit to show. */
export async function get(path, parameters = {}, signal = undefined) {
  const sent = key.get();
  const headers = { Authorization: `Bearer ${encodeURIComponent(sent)}` };
  let response, answer;
  try {
    response = await fetch(`v1/${path}${queryString(parameters)}`, { headers, signal });
    answer = await response.json();
  } catch {
    throw new Error("The read API does not answer; see: dropless status");
  }
  if (response.status === 401 && key.get() === sent) {
    refusal.text = "That key is unknown, or has been revoked.";
    key.forget();
    reload();
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Runs `work` after each pause until the signal aborts. It rests while nobody can see the page. */
export async function repeat(seconds, signal, work) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (signal.aborted) return;
    if (!document.hidden) await work();
  }
}

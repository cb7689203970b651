// Signs in from a link, and shows the page that the address names.

import { currentAddress, reload } from "./address.js";
import { fill, h, icon } from "./dom.js";
import { ask } from "./pages/ask.js";
import { device } from "./pages/device.js";
import { fleet } from "./pages/fleet.js";
import { pipeline } from "./pages/pipeline.js";
import { problems } from "./pages/problems.js";
import { signIn } from "./pages/sign_in.js";
import { empty, later } from "./parts.js";
import { chosenZone, key, theme, zone, zones } from "./session.js";

const PAGES = new Map(Object.entries({ pipeline, fleet, device, ask, problems }));
const notFound = async () => empty("There is no such page", h("a", { href: "#/" }, "Go to the pipeline"));

let leaving = new AbortController();

function show() {
  if (location.hash.startsWith("#key=")) {
    key.set(location.hash.slice("#key=".length));
    history.replaceState(null, "", "#/"); // Takes the key out of the address bar.
  }
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const { page, parameters } = currentAddress();
  const build = key.get() ? (PAGES.get(page) ?? notFound) : signIn;
  document.querySelector("dialog")?.close();
  document.body.classList.toggle("signed-out", !key.get());
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.dataset.page === (page === "device" ? "fleet" : page);
    link.ariaCurrent = isCurrent ? "page" : null;
    if (isCurrent) document.title = `${parameters.name ?? link.textContent} · dropless`;
  }
  fill(
    document.querySelector("main"),
    later(() => build(parameters, signal)),
  );
}

function setUpPreferences() {
  const root = document.documentElement;
  if (theme.get()) root.dataset.theme = theme.get();
  fill(document.querySelector("#theme"), icon("moon")).onclick = () => {
    const isDark = theme.get() ? theme.get() === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    theme.set((root.dataset.theme = isDark ? "light" : "dark"));
  };
  fill(document.querySelector("#sign-out"), icon("leave")).onclick = () => {
    key.forget();
    reload();
  };
  const options = zones().map((name) => h("option", { selected: name === zone() }, name));
  fill(document.querySelector("#zone"), options).onchange = (event) => {
    chosenZone.set(event.target.value);
    reload();
  };
}

setUpPreferences();
addEventListener("hashchange", show);
show();

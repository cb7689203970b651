// What this browser remembers: its key, its time zone and its theme.

const stored = (name) => ({
  get: () => localStorage.getItem(`dropless.${name}`),
  set: (value) => localStorage.setItem(`dropless.${name}`, value),
  forget: () => localStorage.removeItem(`dropless.${name}`),
});

export const key = stored("key");
export const theme = stored("theme");
export const chosenZone = stored("zone");

const browserZone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";

export const zone = () => chosenZone.get() ?? browserZone;
export const zones = () => [...new Set([zone(), browserZone, "UTC", ...Intl.supportedValuesOf("timeZone")])];

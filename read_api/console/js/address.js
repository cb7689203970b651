// The console's own addresses. A page's whole state is in one, so that it can be shared and gone back to.

export function queryString(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value]
      .flat()
      .filter((each) => each != null && each !== "")
      .map((each) => [name, each]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export const address = (page, parameters = {}) => `#/${page}${queryString(parameters)}`;

export function currentAddress() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: page || "pipeline", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function go(page, parameters) {
  const target = address(page, parameters);
  if (location.hash === target) reload();
  else location.hash = target;
}

// Every node is built here, and strings only ever become text nodes. The page's policy forbids parsing HTML.

/** h("a.chip", { href, onclick }, "text", [more], null): empty children and attributes are left out. */
export function h(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElement(tag));
}

export function svg(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return parent;
}

/** Like fill, but a child that would not change is kept, and with it the user's focus and selection. */
export function update(parent, ...children) {
  const [before, after] = [[...parent.childNodes], [...h("div", children).childNodes]];
  if (before.length !== after.length) return fill(parent, after);
  before.forEach((child, index) => child.isEqualNode(after[index]) || child.replaceWith(after[index]));
  return parent;
}

const isPresent = (value) => value != null && value !== false;

function build(selector, rest, create) {
  const [tag, ...classes] = selector.split(".");
  const node = create(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes).filter(([, value]) => isPresent(value))) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.classList.add(...classes.filter(Boolean));
  return fill(node, rest);
}

const ICONS = {
  alert: "M12 3 2 20h20zM12 10v4m0 3v.01",
  check: "m5 12.5 4.5 4.5L19 7.5",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  earlier: "m14 6-6 6 6 6",
  later: "m10 6 6 6-6 6",
  leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H10",
  minus: "M6 12h12",
  moon: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z",
  plus: "M6 12h12M12 6v12",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

// Builds nodes from text. Nothing in the page turns a string into markup.

// Control characters, and the marks that reorder text.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]/g;

export function safe(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(UNSAFE, (mark) => {
      const code = mark.charCodeAt(0).toString(16);
      return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    });
}

/** el("a.class", {href, onclick, vars}, ...children). `vars` sets custom properties; false and null are left out. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name === "vars") setVariables(node, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value === true ? "" : safe(value));
  }
  return fill(node, rest);
}

export function fill(node, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null && child !== "") fragment.append(child instanceof Node ? child : safe(child));
  }
  node.replaceChildren(fragment);
  return node;
}

export function setVariables(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
}

/** A node that `show` draws again only when its data changes, so that live updates leave focus and selection alone. */
export function slot(draw, node = el(".slot")) {
  let drawn;
  const show = (...data) => {
    const json = JSON.stringify(data);
    if (json === drawn) return false;
    drawn = json;
    fill(node, draw(...data));
    return true;
  };
  return { node, show };
}

/** A list whose items keep their nodes as it changes. `make(item)` returns a part: {node, show(item)}. */
export function keyedList(node, keyOf, make) {
  let parts = new Map();
  function show(items) {
    const old = parts;
    parts = new Map(items.map((item) => [keyOf(item), old.get(keyOf(item)) ?? make(item)]));
    for (const [key, part] of old) if (!parts.has(key)) part.node.remove();
    let next = node.firstChild;
    for (const item of items) {
      const part = parts.get(keyOf(item));
      part.show(item);
      if (part.node === next) next = next.nextSibling;
      else node.insertBefore(part.node, next);
    }
  }
  return { node, show, of: (key) => parts.get(key), all: () => [...parts.values()] };
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Draws a long list a batch at a time, as its end comes near. */
export function inBatches(node, items, draw, first = 0) {
  const batch = 60;
  const end = el(".batch-end");
  let drawn = 0;
  const more = (count) => {
    end.before(...items.slice(drawn, (drawn += count)).map(draw));
    observer.disconnect();
    if (drawn < items.length) observer.observe(end);
    else end.remove();
  };
  const observer = new IntersectionObserver(([seen]) => seen.isIntersecting && more(batch), { rootMargin: "1500px" });
  fill(node, end);
  more(Math.max(first, batch));
  return node;
}

/** Keys that work anywhere but in a field, until `signal` is aborted. */
export function onKeys(actions, signal) {
  const listener = (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), select, textarea") && event.key !== "Escape";
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  };
  document.addEventListener("keydown", listener, { signal });
}

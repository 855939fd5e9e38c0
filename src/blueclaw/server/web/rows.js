// A list of any length that draws only the rows in view. CSS gives their height as `--row`.

import { el, onKeys, setVariables } from "./dom.js";

const SPARE_ROWS = 12;
export const MOST_ROWS = 200_000; // browsers limit an element's height

/**
 * `draw(index)` returns a row that holds a link. `onRange(first, last)` is told which rows are in view, and
 * `onMove(index)` where the keyboard has gone.
 */
export function virtualRows({ label, draw, signal, onRange, onMove }) {
  const node = el(".rows", { role: "list", "aria-label": label });
  const drawn = new Map();
  let length = 0;
  let current = -1;

  const rowHeight = () => parseFloat(getComputedStyle(node).getPropertyValue("--row")) || 32;
  const covered = () => parseFloat(getComputedStyle(node).scrollMarginTop) || 0; // by the sticky headers
  const linkAt = (index) => drawn.get(index)?.querySelector("a");

  function range() {
    const [top, height] = [node.getBoundingClientRect().top, rowHeight()];
    const at = (y) => Math.max(0, Math.min(length - 1, Math.floor((y - top) / height)));
    return [at(covered()), at(Math.max(innerHeight, top + innerHeight / 2))];
  }

  function render() {
    if (!node.isConnected) return;
    const [first, last] = range();
    const [from, to] = [Math.max(0, first - SPARE_ROWS), Math.min(length - 1, last + SPARE_ROWS)];
    for (const [index, row] of drawn) {
      if ((index >= from && index <= to) || (index === current && index < length)) continue;
      row.remove();
      drawn.delete(index);
    }
    for (let index = from; index <= to; index++) if (!drawn.has(index)) add(index);
    // One stop for Tab, however long the list is.
    const stop = drawn.has(current) ? current : first;
    for (const index of drawn.keys()) linkAt(index)?.setAttribute("tabindex", index === stop ? 0 : -1);
    if (length) onRange?.(first, last);
  }

  function made(index) {
    const row = draw(index);
    row.classList.add("row");
    Object.assign(row, { role: "listitem", ariaPosInSet: index + 1, ariaSetSize: length });
    row.addEventListener("focusin", () => (current = index));
    setVariables(row, { index });
    return row;
  }

  function add(index) {
    const next = Math.min(...[...drawn.keys()].filter((other) => other > index));
    drawn.set(index, node.insertBefore(made(index), drawn.get(next) ?? null));
  }

  /** Draws the rows again. `shift` says how many were put in above, so that those in view stay where they are. */
  function show(newLength = length, shift = 0) {
    const focused = node.contains(document.activeElement);
    length = Math.min(newLength, MOST_ROWS);
    setVariables(node, { length });
    if (shift && range()[0] > 0) scrollBy(0, shift * rowHeight());
    if (current >= 0) current = Math.max(0, Math.min(length - 1, current + shift));
    for (const [index, row] of drawn) {
      const fresh = index < length && made(index);
      fresh?.querySelector?.("a")?.setAttribute("tabindex", linkAt(index)?.tabIndex);
      if (!fresh || fresh.isEqualNode(row)) continue; // replacing a row would swallow a click on it
      row.replaceWith(fresh);
      drawn.set(index, fresh);
    }
    render();
    if (focused) focus();
  }

  function reveal(index) {
    const top = node.getBoundingClientRect().top + index * rowHeight();
    const [above, below] = [top - covered(), top + rowHeight() - innerHeight];
    const far = Math.max(-above, below) > 2 * rowHeight();
    if (above < 0 || below > 0) scrollBy(0, far ? top - innerHeight / 2 : above < 0 ? above : below);
    current = index;
    render();
  }

  function focus() {
    linkAt(current)?.focus({ preventScroll: true });
  }

  function move(index) {
    if (!length) return;
    reveal(Math.max(0, Math.min(length - 1, index)));
    focus();
    onMove?.(current);
  }

  const step = (by) => move(current < 0 ? range()[0] : current + by);
  node.addEventListener("keydown", (event) => {
    const page = Math.floor((innerHeight - covered()) / rowHeight());
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -length, End: length }[event.key];
    if (!by) return;
    event.preventDefault();
    step(by);
  });
  onKeys({ j: () => step(1), k: () => step(-1) }, signal);
  for (const event of ["scroll", "resize"]) addEventListener(event, render, { signal, passive: true });
  const resizing = new ResizeObserver(render);
  resizing.observe(node);
  signal.addEventListener("abort", () => resizing.disconnect());
  return { node, show, range, reveal, focus, step };
}

// Where the reader was: how far each entry of the history was scrolled, and what they had opened.

const PLACE = "blueclaw-place";
const MOST_REMEMBERED = 500;
const RESTORING_TIME = 3000;

/** The keys of the disclosures and long texts that are open. */
export const opened = new Set();
const scrolls = new Map();

/** Keeps the place through a reload. */
export function keepPlaceInTab() {
  const kept = JSON.parse(sessionStorage.getItem(PLACE) ?? "{}");
  for (const key of kept.opened ?? []) opened.add(key);
  for (const [entry, top] of kept.scrolls ?? []) scrolls.set(entry, top);
  addEventListener("pagehide", () => {
    const latest = (items) => [...items].slice(-MOST_REMEMBERED);
    sessionStorage.setItem(PLACE, JSON.stringify({ opened: latest(opened), scrolls: latest(scrolls) }));
  });
}

export const rememberScroll = () => scrolls.set(history.state, scrollY);
export const rememberedScroll = () => scrolls.get(history.state);

/** Scrolls to `top`, and again while parts of the page are still arriving, until the reader takes over. */
export async function restoreScroll(top, signal) {
  const done = new AbortController();
  for (const event of ["wheel", "keydown", "pointerdown"]) {
    addEventListener(event, () => done.abort(), { signal: done.signal, passive: true });
  }
  const until = Date.now() + RESTORING_TIME;
  while (!done.signal.aborted && !signal.aborted && Date.now() < until) {
    scrollTo(0, top);
    if (Math.abs(scrollY - top) < 2 && !document.querySelector(".loading")) break;
    await new Promise(requestAnimationFrame);
  }
  done.abort();
}

/** Makes a change above `node` without moving `node` on the screen. */
export function keepingInPlace(node, change) {
  const before = node.getBoundingClientRect().top;
  change();
  scrollBy(0, node.getBoundingClientRect().top - before);
}

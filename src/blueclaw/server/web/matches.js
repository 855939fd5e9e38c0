// Marks the words of a search in what is on the page, and brings the first match into view.

import { showWholeIf } from "./parts.js";

const MOST_MATCHES = 2000;
const COLOUR_CODE = /\x1b\[[0-9;]*[mK]/g;

/** Patterns for a search: its whole phrase, and then any of its words, where a word begins. */
export function searchPatterns(search) {
  const terms = search?.match(/[\p{L}\p{N}]+/gu); // letters and digits, so none needs escaping
  if (!terms) return [];
  const wordStarts = terms.map((term) => (/^[a-z]/i.test(term) ? `(?<![a-z])${term}` : term));
  return [terms.join("[^\\p{L}\\p{N}]{0,20}"), wordStarts.join("|")].map((source) => new RegExp(`(${source})`, "giu"));
}

function rangesOf(root, pattern) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const pieces = [];
  let text = "";
  while (walker.nextNode()) {
    pieces.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.data;
  }
  const ranges = [];
  let at = 0;
  const point = (offset) => {
    while (pieces[at + 1]?.start <= offset) at++;
    return [pieces[at].node, offset - pieces[at].start];
  };
  for (const found of text.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...point(found.index));
    range.setEnd(...point(found.index + found[0].length));
    if (ranges.push(range) === MOST_MATCHES) break;
  }
  return ranges;
}

/** Marks the matches within `root`, and returns them. */
export function markMatches(root, search) {
  CSS.highlights?.delete("match");
  for (const pattern of searchPatterns(search)) {
    showWholeIf(root, (text) => text.replace(COLOUR_CODE, "").search(pattern) >= 0);
    const ranges = rangesOf(root, pattern);
    if (!ranges.length) continue;
    CSS.highlights?.set("match", new Highlight(...ranges));
    return ranges;
  }
  return [];
}

/** Scrolls the panel that holds a match, or else the page, so that the match is well in view. */
export function scrollToMatch(range) {
  if (!range) return;
  const { top, bottom } = range.getBoundingClientRect();
  if (top > 120 && bottom < innerHeight - 40) return;
  (range.startContainer.parentElement.closest(".panel-body") ?? window).scrollBy(0, top - innerHeight / 3);
}

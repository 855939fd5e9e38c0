// Source code in colour, by highlight.js, and a command's output in its own colours, by Anser.

import { el, fill } from "./dom.js";
import loadAnser from "./vendor/anser-2.4.0/index.js";
import loadHighlighter from "./vendor/highlight.js-11.13.0/highlight.min.js";

const MOST_HIGHLIGHTED = 60_000; // characters
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

export const languageOfFile = (path) => path.split(/[./]/).at(-1);

/** Splits code into pieces, each {text, style}. The library's HTML is read as text, and never put in the page. */
export function codePieces(code, language) {
  const highlighter = language && code.length < MOST_HIGHLIGHTED && loadHighlighter();
  if (!highlighter || !highlighter.getLanguage(language)) return [{ text: code, style: "" }];
  const { value } = highlighter.highlight(code, { language, ignoreIllegals: true });
  const [pieces, styles] = [[], []];
  for (const [, opens, closes, text] of value.matchAll(/<span class="([^"]*)">|(<\/span>)|([^<]+)/g)) {
    if (closes) styles.pop();
    else if (text) pieces.push({ text: text.replace(/&[#\w]+;/g, (name) => ENTITIES[name]), style: styles.at(-1) });
    else styles.push(opens);
  }
  return pieces;
}

export const pieceNode = ({ text, style }) => (style ? el("span", { class: style }, text) : text);
export const highlightedCode = (language) => (code) => codePieces(code, language).map(pieceNode);

const waitingForView = new WeakMap();
const nearView = new IntersectionObserver(
  (seen) => {
    for (const { target } of seen.filter((entry) => entry.isIntersecting)) {
      nearView.unobserve(target);
      waitingForView.get(target)();
    }
  },
  { rootMargin: "600px" },
);

/** A block of code that gets its colours as it comes into view, so that a long conversation opens at once. */
export function codeBlock(code, language) {
  const node = el("pre", code);
  if (language) {
    waitingForView.set(node, () => {
      fill(node, highlightedCode(language)(code)).dispatchEvent(new Event("drawn", { bubbles: true }));
    });
    nearView.observe(node);
  }
  return node;
}

/** Output as a terminal would colour it. Backgrounds are left out, so that no text can hide. */
export function colouredOutput(output) {
  const text = output.replace(/\r+\n?/g, "\n"); // each state of a progress bar gets a line
  if (!text.includes("\x1b[")) return text;
  return loadAnser()
    .ansiToJson(text, { remove_empty: true })
    .map(({ content, fg, bg, decorations }) => {
      const colour = bg ?? fg;
      const styles = [colour && "coloured", ...decorations.map((name) => `ansi-${name}`)].filter(Boolean).join(" ");
      return styles ? el("span", { class: styles, vars: colour && { ansi: `rgb(${colour})` } }, content) : content;
    });
}

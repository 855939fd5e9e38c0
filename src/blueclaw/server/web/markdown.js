// Markdown, parsed by markdown-it. Raw HTML stays text, and a picture becomes a link, so nothing is loaded.

import { codeBlock } from "./code.js";
import { el, safe } from "./dom.js";
import { copyButton, longText } from "./parts.js";
import loadMarkdownIt from "./vendor/markdown-it-15.2.2/markdown-it.umd.min.js";

const MOST_MARKDOWN = 200_000; // characters
let markdownParser;

/** A link to a file of the agent's machine leads nowhere here, so it keeps its target as a tooltip. */
function outwardLink(address) {
  if (!/^(https?|mailto):/i.test(address)) return el("span.reference", { title: address });
  return el("a", { href: address, title: address, target: "_blank", rel: "noreferrer" });
}

function containerFor(token) {
  if (token.type === "link_open") return outwardLink(token.attrGet("href"));
  if (token.hidden) return el("span"); // a paragraph in a tight list
  const alignment = /right|center/.exec(token.attrGet("style"))?.[0];
  // The page's own headings come above a message's.
  const tag = token.tag.replace(/^h(\d)$/, (_, level) => `h${Math.min(6, Number(level) + 2)}`);
  return el(tag, { start: token.attrGet("start"), class: alignment });
}

function leafFor(token) {
  switch (token.type) {
    case "fence":
    case "code_block": {
      const code = token.content.replace(/\n$/, "");
      return el(".code", codeBlock(code, token.info.trim().split(/\s/)[0]), copyButton(code, "Copy the code"));
    }
    case "code_inline":
      return el("code", token.content);
    case "softbreak":
    case "hardbreak":
      return el("br");
    case "hr":
      return el("hr");
    case "image": {
      const link = outwardLink(token.attrGet("src"));
      link.append(safe(`[image: ${token.content}]`));
      return link;
    }
    default:
      return safe(token.content);
  }
}

function appendTokens(root, tokens) {
  const open = [root];
  for (const token of tokens) {
    const isUnderscores = token.tag === "strong" && token.markup === "__"; // far more often __init__.py than emphasis
    if (isUnderscores) open.at(-1).append("__");
    else if (token.nesting < 0) open.pop();
    else if (token.nesting > 0) {
      const node = containerFor(token);
      open.at(-1).append(token.tag === "table" ? el(".wide", { tabindex: 0 }, node) : node);
      open.push(node);
    } else if (token.type === "inline") appendTokens(open.at(-1), token.children);
    else open.at(-1).append(leafFor(token));
  }
  return root;
}

/** Joins a row's surplus cells to its last one. Markdown would drop them, as after a `|` in a command. */
function withWholeRows(text) {
  const lines = text.split(/\r\n?|\n/);
  let columns = 0;
  for (const { type, map } of markdownParser.parse(text, {})) {
    if (type === "table_open") columns = 0;
    else if (type === "th_open") columns += 1;
    else if (type === "tr_open" && columns) {
      const [, before, row, after] = /^([\s>]*\|?)(.*?)(\|?)$/s.exec(lines[map[0]].trimEnd());
      const cells = row.split(/(?<!\\)\|/);
      lines[map[0]] = before + [cells.slice(0, columns).join("|"), ...cells.slice(columns)].join("\\|") + after;
    }
  }
  return lines.join("\n");
}

export function markdown(text) {
  if (text.length > MOST_MARKDOWN) return longText("p.prose", text);
  markdownParser ??= loadMarkdownIt()({ html: false, linkify: true }).disable("reference"); // keeps `[1]: x`
  markdownParser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // main.py is no address
  return appendTokens(el(".markdown"), markdownParser.parse(text.includes("|") ? withWholeRows(text) : text, {}));
}

/** People paste logs, which Markdown would garble, so their text is drawn only if it has a heading or a fence. */
export const typedText = (text) => (/^(#{1,4} \S|```)/m.test(text) ? markdown(text) : longText("p.prose", text));

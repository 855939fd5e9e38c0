// The run view, fed by the data in an exported file.

import { el } from "./dom.js";
import { parseExactly } from "./format.js";
import { currentRoute } from "./route.js";
import { runView } from "./run/view.js";

const record = parseExactly(document.getElementById("record").textContent);
const recorded = (list, noun) => async (index) => {
  if (list[index - 1]) return list[index - 1];
  throw Object.assign(new Error(`This run has no ${noun} ${index}.`), { status: 404 });
};
const exportedView = runView(record.outline, new AbortController().signal, {
  step: recorded(record.steps, "step"),
  call: recorded(record.model_calls, "model call"),
  conversation: async () => record.conversation,
});
const origin = el("span.quiet", `An exported run · version ${record.version}`);
document.body.append(el("header.top", el("span.brand", "blueclaw"), origin), el("main", exportedView.node));
addEventListener("hashchange", () => exportedView.update(currentRoute().params));
exportedView.shown(currentRoute().params);

// The view of a run or a conversation, fed by the data in an exported file.

import { conversationView } from "./conversation/view.js";
import { el } from "./dom.js";
import { parseExactly, TIME_ZONE } from "./format.js";
import { currentRoute } from "./route.js";
import { runView } from "./run/view.js";

const record = parseExactly(document.getElementById("record").textContent);

function recorded(list, index, noun) {
  if (list[index - 1]) return list[index - 1];
  throw Object.assign(new Error(`This run has no ${noun} ${index}.`), { status: 404 });
}

const exportedSource = {
  id: record.outline?.run_id,
  step: async (runId, index) => recorded(record.steps[runId], index, "step"),
  call: async (index) => recorded(record.model_calls, index, "model call"),
  items: async () => record.items,
  changes: async () => record.changes,
};
const [exportedKind, makeView] = record.outline ? ["run", runView] : ["conversation", conversationView];
const exportedView = makeView(record.outline ?? record.conversation, new AbortController().signal, exportedSource);
const origin = el("span.quiet.clip", `An exported ${exportedKind} · times in ${TIME_ZONE} · version ${record.version}`);
document.body.append(el("header.top", el("span.brand", "blueclaw"), origin), el("main", exportedView.node));
for (const event of ["popstate", "params"]) addEventListener(event, () => exportedView.update(currentRoute().params));
exportedView.shown(currentRoute().params);

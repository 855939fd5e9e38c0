// Runs: the filters, and the list that they choose.

import { el } from "./dom.js";
import { filterBar, filtersIn } from "./filters.js";
import { runHref } from "./route.js";
import { runList } from "./run-list.js";

/** The link to a run, at the step where a search found its words. */
function toMatch(run) {
  return runHref(run.run_id, { step: /^step (\d+)/.exec(run.match?.where)?.[1] });
}

/** Compare uses this too, to pick a run. */
export async function runsView(params, signal, { title = "Runs", hrefOf = toMatch, intro = null } = {}) {
  const bar = filterBar(signal);
  const list = runList(hrefOf, signal);
  const update = (params) => {
    bar.show(params);
    return list.load(filtersIn(params));
  };
  await update(params);
  const node = el(".page", el("header.heading", el("h1", title), list.total), intro, bar.node, list.node);
  return { node, title, update, refresh: list.refresh };
}

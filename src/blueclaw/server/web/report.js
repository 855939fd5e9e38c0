// The frame of a view that is one report under the filters: Alarms, Stats and Waste.

import { el, fill } from "./dom.js";
import { clearFilters, filterBar, filtersIn } from "./filters.js";
import { problem } from "./parts.js";

/**
 * `load(filters, params)` fetches the report, and `show(report, filters, params)` draws it into `content`, or returns
 * a notice to show in its place. `heading` goes beside the title. Unless `isLive`, only a purge loads it again.
 */
export async function reportView({ title, heading, content, load, show, isLive = true }, params, signal) {
  const [bar, message] = [filterBar(signal), el(".card", { hidden: true })];
  let hasFailed = false;

  function showNotice(notice) {
    [content.hidden, message.hidden] = [Boolean(notice), !notice];
    fill(message, notice);
  }

  async function reload() {
    const asked = params;
    const report = await load(filtersIn(asked), asked);
    if (asked !== params) return;
    hasFailed = false;
    content.hidden = false; // a chart takes its size from its place
    showNotice(show(report, filtersIn(asked), asked));
  }

  async function update(newParams) {
    params = newParams;
    bar.show(params);
    content.ariaBusy = true;
    await reload().catch((error) => {
      if (newParams !== params || signal.aborted) return;
      hasFailed = true;
      showNotice(problem(error, error.status === 400 && clearFilters()));
    });
    if (newParams === params) content.ariaBusy = false;
  }

  await update(params);
  const node = el(".page", el("header.heading", el("h1", title), heading), bar.node, message, content);
  const refresh = ({ grown, overdue, purged }) => ((isLive && grown()) || purged || (hasFailed && overdue)) && reload();
  return { node, title, update, refresh, reload };
}

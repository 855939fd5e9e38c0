// The run view, fed by the API.

import { get, post, request, serverTime } from "./api.js";
import { el, fill } from "./dom.js";
import { icon } from "./icons.js";
import { href, runPath } from "./route.js";
import { runView } from "./run/view.js";

export function exportButton(path, params, name) {
  const label = el("span", "Export");
  const onclick = async () => {
    try {
      const file = URL.createObjectURL(await (await request(path, params)).blob());
      el("a", { href: file, download: `${name}.html` }).click();
      setTimeout(() => URL.revokeObjectURL(file), 60_000);
      fill(label, "Export");
    } catch (error) {
      fill(label, "Export failed: try again").title = error.message;
    }
  };
  return el("button", { onclick, title: "Save as one HTML file" }, icon("download"), label);
}

/** What every view that shows stored steps and findings needs. */
export function storedSource(signal) {
  return {
    linked: true,
    step: (runId, index) => get(`${runPath(runId)}/steps/${index}`, {}, signal),
    findings: async (runId) => (await get(`${runPath(runId)}/outline`, {}, signal)).findings,
    acknowledge: (finding, note) => post(`${runPath(finding.run_id)}/acknowledge`, { finding: finding.id, note }),
  };
}

export async function storedRunView(reference, signal) {
  let run = await get(`${runPath(reference)}/outline`, {}, signal);
  const id = run.run_id;
  const part = (path) => get(`${runPath(id)}/${path}`, {}, signal);
  const view = runView(run, signal, {
    ...storedSource(signal),
    id,
    call: (index) => part(`calls/${index}`),
    messages: (index) => part(`calls/${index}/messages`),
    items: () => part("conversation"),
    changes: () => part("changes"),
    now: serverTime,
    actions: [
      el("a.button", { href: href("compare", { a: id }) }, icon("swap"), "Compare"),
      exportButton(`${runPath(id)}/export`, {}, id),
    ],
  });
  let isBehind = false; // some other run has grown, and may be this one's next turn

  async function refresh({ grown, overdue, purged }) {
    isBehind ||= grown() && !run.position?.next;
    if (grown(id) || purged || (overdue && (run.status === "running" || isBehind))) {
      [run, isBehind] = [await part("outline"), false];
      view.show(run);
    }
  }
  return { ...view, refresh };
}

// The run view, fed by the API.

import { get, request } from "./api.js";
import { el, fill } from "./dom.js";
import { icon } from "./icons.js";
import { href, runPath } from "./route.js";
import { runView } from "./run/view.js";

function exportButton(id) {
  const label = el("span", "Export");
  const onclick = async () => {
    try {
      const file = URL.createObjectURL(await (await request(`${runPath(id)}/export`)).blob());
      el("a", { href: file, download: `${id}.html` }).click();
      setTimeout(() => URL.revokeObjectURL(file), 60_000);
      fill(label, "Export");
    } catch {
      fill(label, "Export failed: try again");
    }
  };
  return el("button", { onclick, title: "Save as one HTML file" }, icon("download"), label);
}

export async function storedRunView(reference, signal) {
  let run = await get(`${runPath(reference)}/outline`, {}, signal);
  const id = run.run_id;
  const part = (path) => get(`${runPath(id)}/${path}`, {}, signal);
  const view = runView(run, signal, {
    step: (index) => part(`steps/${index}`),
    call: (index) => part(`calls/${index}`),
    messages: (index) => part(`calls/${index}/messages`),
    conversation: () => part("conversation"),
    actions: [el("a.button", { href: href("compare", { a: id }) }, icon("swap"), "Compare"), exportButton(id)],
    linked: true,
  });
  const refresh = async ({ grown, overdue }) => {
    if (grown(id) || (overdue && run.status === "running")) view.show((run = await part("outline")));
  };
  return { ...view, refresh };
}

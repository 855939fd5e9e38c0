// Asks the server what has changed, for as long as a view is open and its tab is visible.

import { get } from "./api.js";

const PAUSE = 500;
const QUIET = 5000; // a crash or a purge adds no event, so views also look again after this long

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Calls `view.refresh({grown, overdue})` after each pause; `grown(id)` says whether that run, or any, has. */
export async function follow(view, position, signal, onConnection) {
  let [pause, looked] = [PAUSE, Date.now()];
  while (true) {
    await sleep(pause);
    if (signal.aborted) return;
    if (document.hidden) continue;
    const began = Date.now();
    try {
      const changes = await get("changes", { position }, signal);
      const grown = (id) => (id ? changes.run_ids.includes(id) || changes.more : changes.position !== position);
      const overdue = began - looked > QUIET;
      await view.refresh?.({ grown, overdue });
      [position, looked] = [changes.position, overdue ? began : looked];
      onConnection(true);
    } catch (error) {
      if (!signal.aborted) onConnection(error.status < 500);
    }
    pause = Math.min(10_000, Math.max(PAUSE, 3 * (Date.now() - began))); // a costly view is refreshed less often
  }
}

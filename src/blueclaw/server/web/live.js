// Asks the server what has changed, for as long as a view is open and its tab is visible.

import { getChanges } from "./api.js";
import { sleep } from "./dom.js";

const PAUSE = 500;
const QUIET = 5000; // a crash adds no event, so views also look again after this long

/**
 * Calls `refresh({grown, overdue, purged})` after each pause. `grown(id)` says whether that run, or any, has.
 * `seen` is the answer of getChanges from before the view was loaded. Polling goes on during a refresh, so that
 * `onConnection` hears of a server that hangs.
 */
export async function follow(refresh, seen, signal, onConnection) {
  let [looked, nextRefresh] = [Date.now(), 0];

  async function catchUp(changes) {
    const began = Date.now();
    nextRefresh = Infinity;
    const hasGrown = changes.position !== seen.position;
    const grown = (id) => (id ? changes.run_ids.includes(id) || changes.more : hasGrown);
    const overdue = began - looked > QUIET;
    try {
      await refresh({ grown, overdue, purged: changes.deletions !== seen.deletions });
      [seen, looked] = [changes, overdue ? began : looked];
    } catch (error) {
      if (!error.status) throw error; // a failed request is made again, with the same changes
    } finally {
      nextRefresh = Date.now() + Math.min(10_000, 3 * (Date.now() - began)); // a costly view refreshes less often
    }
  }

  while (true) {
    await sleep(PAUSE);
    if (signal.aborted) return;
    if (document.hidden) continue;
    const changes = await getChanges(seen.position, signal).catch(() => null);
    if (signal.aborted) return;
    onConnection(Boolean(changes));
    if (changes && Date.now() >= nextRefresh) catchUp(changes);
  }
}

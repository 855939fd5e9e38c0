// The conversation view, fed by the API.

import { get } from "./api.js";
import { conversationView } from "./conversation/view.js";
import { runPath } from "./route.js";
import { exportButton, storedSource } from "./stored-run.js";

const MOST_MATCHING_TURNS = 1000;

export async function storedConversationView(reference, signal) {
  let conversation = await get("conversation", { id: reference }, signal);
  const id = conversation.conversation ?? reference;
  const view = conversationView(conversation, signal, {
    ...storedSource(signal),
    id,
    changes: () => get("conversation/changes", { id }, signal),
    search: (text) => get("runs", { conversation: id, text, limit: MOST_MATCHING_TURNS }, signal),
    actions: exportButton("conversation/export", { id }, conversation.session_id),
  });

  const skipDamaged = (error) => (error.status === 422 ? null : Promise.reject(error));
  const readTurn = (runId) => get(`${runPath(runId)}/turn`, {}, signal).catch(skipDamaged);

  /** Fetches only the turns that have changed. */
  async function refresh({ grown, overdue, purged }) {
    const isStale = (turn) => !turn || purged || grown(turn.run_id) || (overdue && turn.status === "running");
    if (!grown() && !conversation.turns.some(isStale)) return;
    const heading = await get("conversation/heading", { id }, signal);
    const known = new Map(conversation.turns.map((turn) => [turn.run_id, turn]));
    const fetched = heading.run_ids.map((runId) => (isStale(known.get(runId)) ? readTurn(runId) : known.get(runId)));
    conversation = { ...heading, turns: (await Promise.all(fetched)).filter(Boolean) };
    view.show(conversation);
  }
  return { ...view, refresh };
}

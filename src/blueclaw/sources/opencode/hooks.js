export const BlueclawGuard = async ({ client, directory }) => {
  const parents = new Map(); // of subagents' sessions
  const turns = new Map(); // for each conversation: its agent and model, and whether its answer is still to be audited

  const rootOf = (id) => (parents.has(id) ? rootOf(parents.get(id)) : id);
  const about = (id) => ({ session_id: id, cwd: directory, model: turns.get(id)?.model?.modelID });
  const refuse = (id, reason) => {
    if (turns.has(id)) turns.get(id).toAudit = false;
    client.tui.showToast({ body: { message: reason, variant: "error", duration: 30000 } }).catch(() => {});
    if (process.argv.includes("run")) console.error(reason);
    throw new Error(reason);
  };

  return {
    "chat.message": async ({ sessionID: id }, { message, parts }) => {
      if (parents.has(id) || parts.some((part) => part.metadata?.blueclaw)) return;
      turns.set(id, { agent: message.agent, model: message.model, toAudit: true });
      const reason = await ask("chat.message", about(id));
      if (reason) refuse(id, reason);
    },

    "tool.execute.before": async ({ sessionID }, { args }) => {
      const id = rootOf(sessionID);
      const reason = await ask("tool.execute.before", { ...about(id), tool_input: args });
      if (!reason) return;
      client.session.abort({ path: { id } }).catch(() => {});
      refuse(id, reason);
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) parents.set(properties.info.id, properties.info.parentID);
      const id = properties?.sessionID;
      const turn = turns.get(id);
      if (turn && type === "session.error") turn.toAudit = false;
      if (type !== "session.idle" || !turn?.toAudit) return;
      turn.toAudit = false;
      if (process.argv.includes("run")) return; // it is already on its way out
      const text = await ask("session.idle", about(id));
      if (!text) return;
      const parts = [{ type: "text", text, metadata: { blueclaw: true } }];
      await client.session.promptAsync({ path: { id }, body: { agent: turn.agent, model: turn.model, parts } }).catch(() => {});
    },
  };
};

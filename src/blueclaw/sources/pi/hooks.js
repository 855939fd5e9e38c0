export default function (pi) {
  let sentBack = false;

  const about = (context) => ({
    session_id: context.sessionManager.getSessionId(),
    transcript_path: context.sessionManager.getSessionFile(),
    cwd: context.cwd,
    model: context.model?.id,
  });
  const tell = (context, reason) => (context.hasUI ? context.ui.notify(reason, "error") : console.error(reason));

  pi.on("input", async (_, context) => {
    sentBack = false;
    const reason = await ask("input", about(context));
    if (!reason) return;
    tell(context, reason);
    return { action: "handled" };
  });

  pi.on("tool_call", async (event, context) => {
    const reason = await ask("tool_call", { ...about(context), tool_input: event.input });
    if (!reason) return;
    tell(context, reason);
    context.abort();
    return { block: true, reason, terminate: true };
  });

  pi.on("agent_before_settle", async (event, context) => {
    if (sentBack || event.outcome !== "completed") return;
    const content = await ask("agent_before_settle", about(context));
    if (!content) return;
    sentBack = true;
    const message = { type: "custom_message", customType: "blueclaw", content, display: true };
    return { entries: [...event.entries, message], continue: true };
  });
}

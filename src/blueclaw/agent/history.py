"""The conversation as the model sees it, kept in a form that every API accepts."""

from blueclaw.record.events import StepEnded
from blueclaw.record.messages import Block, Message, Text, Thinking, ToolResult
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run, Step
from blueclaw.store.store import Store

SHOWN_BYTES = 16_384
EDGE_BYTES = 7_800
NOT_RUN = "Not run: the turn ended first."
OUTCOME_UNKNOWN = "blueclaw ended during this call, so it is not known whether it took effect."


def result_of(step_id: str, outcome: StepEnded | Step, redactor: Redactor) -> ToolResult:
    failed = outcome.status != "success"
    text = "\n".join(part for part in (outcome.output, outcome.error) if part and part.strip())
    text = text or (OUTCOME_UNKNOWN if failed else "(no output)")
    # A cut could split a secret, and redaction would miss the half. So a long output is redacted first.
    stored = redactor.text(text)
    data = stored.encode()
    if len(data) > SHOWN_BYTES:
        gap = f'\n[{len(data) - 2 * EDGE_BYTES:,} bytes left out; recall_output(id="{step_id}", offset={EDGE_BYTES})]\n'
        text = stored = data[:EDGE_BYTES].decode(errors="ignore") + gap + data[-EDGE_BYTES:].decode(errors="ignore")
    elif len(text.encode(errors="replace")) > SHOWN_BYTES:
        text = stored
    return ToolResult(step_id, text, is_error=failed, size=len(stored.encode()))


def answers(reply: Message, results: dict[str, ToolResult]) -> list[Message]:
    """The message that must follow a reply with tool calls: one result for each."""
    blocks = tuple(results.get(call.id) or ToolResult(call.id, NOT_RUN, is_error=True) for call in reply.calls)
    return [Message("user", blocks)] if blocks else []


def spoken(reply: tuple[Block, ...], whole: bool) -> list[Message]:
    """What of a reply joins the conversation. One that was cut off keeps only its text."""
    blocks = reply if whole else tuple(block for block in reply if isinstance(block, Text))
    return [Message("assistant", blocks)] if any(not isinstance(block, Thinking) for block in blocks) else []


def history_after(run: Run, redactor: Redactor) -> list[Message] | None:
    """The conversation when the run stopped, even if it crashed. None if the record does not hold it."""
    latest = next((context.id for context in reversed(run.contexts.values()) if not context.side), None)
    history = run.messages(latest)
    call = next((call for call in reversed(run.calls) if call.context == latest and call.is_turn), None)
    if history is None or call is None:
        return history
    reply = spoken(call.reply, whole=True)
    results = {step.id: result_of(step.id, step, redactor) for step in run.steps if step.call == call.id}
    return [*history, *reply, *(answers(reply[0], results) if reply else [])]


def session_history(store: Store, session_id: str) -> list[Message]:
    for summary in store.summaries(Filter(session=session_id)):
        if history := history_after(store.run(summary.run_id, messages=True), store.redactor):
            return history
    return []

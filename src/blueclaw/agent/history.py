"""The conversation as the model sees it, kept in a form that every API accepts."""

from collections.abc import Callable

from msgspec.structs import replace

from blueclaw.record.events import OWN_SOURCE, StepEnded
from blueclaw.record.messages import Block, Image, Message, Text, Thinking, ToolResult
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run, Step
from blueclaw.store.store import Store

SHOWN_BYTES = 16_384
EDGE_BYTES = 7_800
SKILL_TOOL = "skill"  # what it returns is instructions, so it is neither cut nor masked
NOT_RUN = "Not run: the turn ended first."
OUTCOME_UNKNOWN = "blueclaw ended during this call, so it is not known whether it took effect."
IMAGE_REFUSED = "[An image was left out here, since the model's API refused the request that held it.]"


def result_of(
    step_id: str, tool_name: str, outcome: StepEnded | Step, redactor: Redactor, original: str | None = None
) -> ToolResult:
    """What the model is shown of a step. `original` is the real output, where the outcome's is a redacted one."""
    failed, pinned = outcome.status != "success", tool_name == SKILL_TOOL

    def shown(output: str | None, prepare: Callable[[str], str]) -> str:
        text = "\n".join(part for part in (output, outcome.error) if part and part.strip())
        data = prepare(text or (OUTCOME_UNKNOWN if failed else "(no output)")).encode(errors="replace")
        if len(data) <= SHOWN_BYTES or pinned:
            return data.decode()
        gap = f'\n[{len(data) - 2 * EDGE_BYTES:,} bytes left out; recall_output(id="{step_id}", offset={EDGE_BYTES})]\n'
        return data[:EDGE_BYTES].decode(errors="ignore") + gap + data[-EDGE_BYTES:].decode(errors="ignore")

    real, stored = shown(original or outcome.output, str), shown(outcome.output, redactor.text)
    redacted = None if stored == real else stored
    size = len(stored.encode())
    return ToolResult(step_id, real, failed, size, pinned=pinned, images=outcome.images, redacted=redacted)


def answers(reply: Message, results: dict[str, ToolResult]) -> list[Message]:
    """The message that must follow a reply with tool calls: one result for each."""
    blocks = tuple(results.get(call.id) or ToolResult(call.id, NOT_RUN, is_error=True) for call in reply.calls)
    return [Message("user", blocks)] if blocks else []


def spoken(reply: tuple[Block, ...], whole: bool) -> list[Message]:
    """What of a reply joins the conversation. One that was cut off keeps only its text."""
    blocks = reply if whole else tuple(block for block in reply if isinstance(block, Text))
    return [Message("assistant", blocks)] if any(not isinstance(block, Thinking) for block in blocks) else []


def without_images(history: list[Message]) -> list[Message]:
    """The conversation with a line of text in place of each image."""

    def plain(block: Block) -> Block:
        if isinstance(block, ToolResult) and block.images:
            redacted = block.redacted and f"{block.redacted}\n{IMAGE_REFUSED}"
            return replace(block, text=f"{block.text}\n{IMAGE_REFUSED}", redacted=redacted, images=())
        return Text(IMAGE_REFUSED) if isinstance(block, Image) else block

    return [Message(message.role, tuple(map(plain, message.blocks))) for message in history]


def history_after(run: Run, redactor: Redactor) -> list[Message] | None:
    """The conversation when the run stopped, even if it crashed. None if the record does not hold it."""
    latest = next((context.id for context in reversed(run.contexts.values()) if not context.side), None)
    history = run.messages(latest)
    call = next((call for call in reversed(run.calls) if call.context == latest and call.is_turn), None)
    if history is None or call is None:
        return history
    reply = spoken(call.reply, whole=True)
    results = {
        step.id: result_of(step.id, step.tool_name, step, redactor) for step in run.steps if step.call == call.id
    }
    return [*history, *reply, *(answers(reply[0], results) if reply else [])]


def session_history(store: Store, session_id: str, owner: str | None = None) -> list[Message]:
    """The conversation as its latest turn left it."""
    for summary in store.summaries(Filter(session=session_id, source=OWN_SOURCE, owner=owner)):
        if history := history_after(store.run(summary.run_id, messages=True), store.redactor):
            return history
    return []

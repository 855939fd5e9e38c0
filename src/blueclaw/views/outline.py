"""The two shapes that only the browser shows: a run without its large bodies, and its conversation."""

from collections.abc import Iterator
from operator import itemgetter

from msgspec.structs import replace

from blueclaw.checks.terms import Contract
from blueclaw.record.messages import Json, Thinking, text_of
from blueclaw.record.run import ModelCall, Run
from blueclaw.views.shapes import findings_of, run_shape
from blueclaw.views.timeline import timeline_shape


def outline_shape(run: Run, contract: Contract) -> Json:
    """`trace show`, with the rows of `trace timeline` in place of its steps and model calls."""
    shape = run_shape(replace(run, steps=[], calls=[]))
    del shape["steps"], shape["model_calls"]
    return {**shape, "findings": findings_of(run, contract), "is_bare": run.is_bare, **timeline_shape(run)}


def conversation_shape(run: Run) -> list[Json]:
    """What was said and done in this turn, in order, without subagents and side calls."""
    calls = [call for call in run.calls if call.is_main]
    timed: list[tuple[int, Json]] = [*_later_messages(run, calls)]
    for call in calls:
        thinking = "\n\n".join(
            block.text for block in call.reply if isinstance(block, Thinking) and not block.encrypted
        )
        if (said := text_of(call.reply).strip()) or thinking.strip():
            timed.append((call.start, {"type": "reply", "text": said, "thinking": thinking}))
    timed += [(step.start, {"type": "step", "index": step.index}) for step in run.steps if not step.parent]
    entries = [entry for _, entry in sorted(timed, key=itemgetter(0))]
    last_said = next((entry["text"] for entry in reversed(entries) if entry["type"] == "reply"), "")
    if run.answer and run.answer.strip() not in last_said:
        entries.append({"type": "reply", "text": run.answer, "thinking": ""})
    return [{"type": "prompt", "text": run.summary.goal}, *entries] if run.summary.goal else entries


def _later_messages(run: Run, calls: list[ModelCall]) -> Iterator[tuple[int, Json]]:
    """What joined the conversation on the user's side after its first request, such as a correction."""
    contexts = [(call.start, run.contexts[call.context]) for call in calls if call.context in run.contexts]
    if not contexts:
        return
    seen = {message.text for message in run.messages(contexts[0][1].id) or contexts[0][1].added}
    for start, context in contexts:
        for message in context.added:
            if message.role == "user" and message.text and message.text not in seen:
                seen.add(message.text)
                yield start, {"type": "message", "text": message.text}

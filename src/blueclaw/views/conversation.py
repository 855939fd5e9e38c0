"""A conversation from its first prompt to its last answer: what was said in each turn, with the steps between."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypedDict

from blueclaw.checks.terms import Contract
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import GUARD_NOTE, USER_MESSAGE, StepStatus
from blueclaw.record.messages import text_of
from blueclaw.record.run import ModelCall, Run, Step, Summary
from blueclaw.views import text
from blueclaw.views.audit import FindingShape, finding_lines
from blueclaw.views.shapes import (
    CompactionShape,
    SummaryShape,
    WaitShape,
    compaction_shape,
    findings_of,
    milliseconds,
    summary_shape,
    thinking_of,
    wait_shape,
)
from blueclaw.views.show import compaction_text, totals
from blueclaw.views.step_detail import step_detail

LISTED_STEPS = 3  # a longer stretch of steps is folded into one line


class MessageItem(TypedDict):
    """The prompt, what a person typed in mid-run, what else the model was sent, or why the guard stopped the run."""

    type: Literal["prompt", "user_message", "message", "guard"]
    text: str


class ReplyItem(TypedDict):
    """What the model said."""

    type: Literal["reply"]
    text: str
    thinking: str


class StepItem(TypedDict):
    """A step, without its input and output."""

    type: Literal["step"]
    index: int
    name: str
    status: StepStatus
    detail: str
    duration_ms: float | None
    waiting_ms: float | None
    files: list[str]


class CompactionItem(CompactionShape):
    """A shortening of the context."""

    type: Literal["compaction"]


Item = MessageItem | ReplyItem | StepItem | CompactionItem


class TurnShape(SummaryShape):
    """One run of a conversation."""

    items: list[Item]
    error: str | None
    findings: list[FindingShape]
    waiting_for: WaitShape | None


class HeadingShape(TypedDict):
    """A conversation's title and totals, and the ids of its runs, oldest first."""

    conversation: str | None  # the long form of its id
    session_id: str | None
    title: str
    source: str
    owner: str | None
    project: str | None
    branch: str | None
    run_ids: list[str]
    steps: int
    total_tokens: int | None
    total_cost: float | None
    known_cost: float


class ConversationShape(HeadingShape):
    """A whole conversation."""

    turns: list[TurnShape]


class PositionShape(TypedDict):
    """Where a run stands in its conversation. `previous` and `next` are ids of runs."""

    conversation: str
    title: str
    turn: int
    turns: int
    previous: str | None
    next: str | None


def position_shape(run: Summary, turns: list[Summary]) -> PositionShape | None:
    """Place a run among its conversation's `turns`, given oldest first."""
    ids = [turn.run_id for turn in turns]
    if run.run_id not in ids:
        return None
    at = ids.index(run.run_id)
    return {
        "conversation": str(run.conversation),
        "title": heading_shape(turns)["title"],
        "turn": at + 1,
        "turns": len(ids),
        "previous": ids[at - 1] if at else None,
        "next": ids[at + 1] if at + 1 < len(ids) else None,
    }


def heading_shape(summaries: list[Summary]) -> HeadingShape:
    """Sum up the runs of one conversation, given oldest first."""
    first, last = summaries[0], summaries[-1]
    titles = [summary.title for summary in summaries if summary.title]
    known_cost = round(sum(summary.known_cost for summary in summaries), 10)
    tokens = [summary.total_tokens for summary in summaries if summary.total_tokens is not None]
    return {
        "conversation": str(first.conversation) if first.conversation else None,
        "session_id": first.session_id,
        "title": titles[-1] if titles else first.goal[:200],
        "source": first.source,
        "owner": first.owner,
        "project": first.repository or first.project,
        "branch": last.branch,
        "run_ids": [summary.run_id for summary in summaries],
        "steps": sum(summary.step_count for summary in summaries),
        "total_tokens": sum(tokens) if tokens else None,
        "total_cost": None if any(summary.total_cost is None for summary in summaries) else known_cost,
        "known_cost": known_cost,
    }


def conversation_shape(runs: list[Run], contract: Contract | None = None) -> ConversationShape:
    """Shape the runs of one conversation, given oldest first."""
    return {**heading_shape([run.summary for run in runs]), "turns": [turn_shape(run, contract) for run in runs]}


def turn_shape(run: Run, contract: Contract | None = None) -> TurnShape:
    """Shape a run as a part of its conversation."""
    return {
        **summary_shape(run.summary),
        "items": items_of(run),
        "error": run.error,
        "findings": findings_of(run, contract),
        "waiting_for": wait_shape(run),
    }


def items_of(run: Run) -> list[Item]:
    """List what was said and done in a run, in order, without subagents and side calls.

    A conversation's runs are read without their requests, since each request repeats all the turns before it.
    """
    calls = [call for call in run.calls if call.is_main]
    typed = [(note.at, note.message) for note in run.notes if note.name == USER_MESSAGE and note.message]
    known = [message for _, message in typed] + [event.summary for event in run.compactions if event.summary]
    timed: list[tuple[int, Item]] = [(at, {"type": "user_message", "text": message}) for at, message in typed]
    timed += [(event.at, {"type": "compaction", **compaction_shape(event)}) for event in run.compactions]
    for note in run.notes:
        if note.name == GUARD_NOTE and note.message and note.message not in (run.error or ""):
            timed.append((note.at, {"type": "guard", "text": note.message}))
    if sent_back := challenge_in(run):
        known.append(sent_back.attributes["prompt"])
        timed.append((sent_back.at, {"type": "message", "text": sent_back.attributes["prompt"]}))
    for at, message in _later_messages(run, calls):
        if not any(said in message for said in known):
            timed.append((at, {"type": "message", "text": message}))
    last_said = ""
    for call in calls:
        said, thinking = text_of(call.reply).strip(), thinking_of(call).strip()
        if said or thinking:
            timed.append((call.start, {"type": "reply", "text": said, "thinking": thinking}))
            last_said = said
    timed += [(step.start, _step_item(step, run)) for step in run.steps if not step.parent]
    items = [item for _, item in sorted(timed, key=itemgetter(0))]
    if run.answer and run.answer.strip() not in last_said:
        items.append({"type": "reply", "text": run.answer, "thinking": ""})
    if run.summary.goal:
        items.insert(0, {"type": "prompt", "text": run.summary.goal})
    return items


def _step_item(step: Step, run: Run) -> StepItem:
    return {
        "type": "step",
        "index": step.index,
        "name": step.tool_name,
        "status": step.status,
        "detail": step_detail(step, run),
        "duration_ms": milliseconds(step.duration),
        "waiting_ms": milliseconds(step.waiting),
        "files": [change.path for change in step.changes],
    }


def _later_messages(run: Run, calls: list[ModelCall]) -> Iterator[tuple[int, str]]:
    """Yield what joined the conversation on the user's side after its first request, such as a correction."""
    contexts = [(call.start, run.contexts[call.context]) for call in calls if call.context in run.contexts]
    if not contexts:
        return
    seen = {message.text for message in run.messages(contexts[0][1].id) or contexts[0][1].added}
    for start, context in contexts:
        for message in context.added:
            if message.role == "user" and message.text and message.text not in seen:
                seen.add(message.text)
                yield start, message.text


def with_steps_grouped(items: list[Item]) -> Iterator[MessageItem | ReplyItem | CompactionItem | list[StepItem]]:
    """Yield the items with each stretch of steps as one list. A reply that is only thinking does not end a stretch."""
    spoken = [item for item in items if item["type"] != "reply" or item["text"]]
    for is_step, group in groupby(spoken, lambda item: item["type"] == "step"):
        stretch = list(group)
        if is_step:
            yield [item for item in stretch if item["type"] == "step"]
        else:
            yield from (item for item in stretch if item["type"] != "step")


def steps_text(steps: list[StepItem]) -> str:
    """Sum up a stretch of steps, such as `Steps 4 to 9: 5 Read, 1 Bash · 1 failed`."""
    tools = ", ".join(f"{n} {name}" for name, n in Counter(step["name"] for step in steps).most_common())
    failed = sum(step["status"] == "error" for step in steps)
    span = f"Steps {steps[0]['index']} to {steps[-1]['index']}"
    return f"{span} ({failed} failed): {tools}" if failed else f"{span}: {tools}"


def conversation_totals(conversation: ConversationShape) -> str:
    """Describe a conversation's size and cost in one line."""
    return text.joined(
        [
            text.count(len(conversation["turns"]), "turn"),
            text.count(conversation["steps"], "step"),
            f"{text.number(conversation['total_tokens'])} tokens",
            text.money(conversation["total_cost"], conversation["known_cost"]),
        ]
    )


def conversation_lines(conversation: ConversationShape) -> Iterator[str]:
    """Draw a conversation for the terminal."""
    yield text.paint(text.fit(conversation["title"], text.width()), "bold")
    yield from text.labelled("Session", text.joined([conversation["session_id"], conversation["source"]]))
    if conversation["project"]:
        yield from text.labelled("Project", text.joined([conversation["project"], conversation["branch"]]))
    yield from text.labelled("Total", conversation_totals(conversation))
    for number, turn in enumerate(conversation["turns"], 1):
        yield ""
        yield from _turn_lines(number, turn)


def _turn_lines(number: int, turn: TurnShape) -> Iterator[str]:
    title = text.joined([f"── Turn {number}", text.local_time(turn["start_time"], "%Y-%m-%d %H:%M"), turn["run_id"]])
    yield text.paint(f"{text.fit(title, text.width() - 2)} ".ljust(text.width(), "─"), "dim")
    for part in with_steps_grouped(turn["items"]):
        yield ""
        if isinstance(part, list):
            yield from _steps_lines(part)
        elif part["type"] == "reply":
            yield from text.markdown_lines(part["text"])
        elif part["type"] == "compaction":
            yield from text.wrapped(compaction_text(part), "  ", "dim")
            yield from text.wrapped(part["summary"], "  │ ", "dim") if part["summary"] else ()
        elif part["type"] == "guard":
            yield from text.wrapped(f"Stopped by the guard: {part['text']}", "  ", "red")
        elif part["type"] == "message":
            yield from text.wrapped(part["text"], "  │ ", "dim")
        else:
            yield from text.wrapped(part["text"], "> ", "bold")
    yield ""
    sign, style = text.mark(turn["status"])
    yield from text.wrapped(text.joined([f"{sign} {turn['status']}", totals(turn)]), style="dim")
    if turn["error"]:
        yield from text.wrapped(turn["error"], "  ", style)
    for finding in turn["findings"]:
        yield from finding_lines(finding) if finding["is_alarm"] else ()


def _steps_lines(steps: list[StepItem]) -> Iterator[str]:
    if len(steps) > LISTED_STEPS:
        yield "  " + text.paint(text.fit(f"· {steps_text(steps)}", text.width() - 2), "dim")
        return
    for step in steps:
        said = text.fit(f"{step['index']} {step['name']} {step['detail']}", text.width() - 4)
        yield f"  {text.paint(*text.mark(step['status']))} {text.paint(said, 'dim')}"

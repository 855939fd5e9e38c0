"""`trace diff`, and the reports of replays."""

from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import Literal, TypedDict

from msgspec import to_builtins

from blueclaw.analysis.diff import align, call_key, changed_lines
from blueclaw.record.events import StepStatus
from blueclaw.record.messages import Json, Message, ToolCall
from blueclaw.record.run import Difference, Run, Step
from blueclaw.views import text
from blueclaw.views.shapes import SummaryShape, summary_shape
from blueclaw.views.show import block_text
from blueclaw.views.step_detail import step_detail

STEP_LINES, TEXT_LINES = 12, 200  # shown of one change, unless all are asked for
MARKS = {"same": ("=", "dim"), "changed": ("~", "yellow"), "removed": ("-", "red"), "added": ("+", "green")}
StepChange = Literal["same", "changed", "removed", "added"]
ReplayResult = Literal["MATCH", "DIVERGED"]


class SideShape(TypedDict):
    """One run's step in a pair."""

    status: StepStatus
    detail: str


class PairShape(TypedDict):
    """A step of run A and its counterpart in run B, by their numbers. One of them may be missing."""

    a: int | None
    b: int | None
    change: StepChange
    tool_name: str
    input: Json
    sides: dict[str, SideShape | None]
    differences: dict[str, list[str]]


class DiffShape(TypedDict):
    """How two runs differ. A text's changed lines are None where either run does not record it."""

    a: SummaryShape
    b: SummaryShape
    delta: dict[str, float | None]
    first_difference: dict[str, int | None] | None
    steps: list[PairShape]
    model: list[str] | None
    system_prompt: list[str] | None
    answer: list[str] | None


class ToolCallShape(TypedDict):
    """A tool's name and arguments."""

    tool_name: str
    input: Json


class StubReplayShape(TypedDict):
    """The tool calls of a run beside those of its replay with a live model."""

    run_id: str
    replay: SummaryShape
    result: ReplayResult
    first_difference: int | None
    original: list[ToolCallShape]
    replayed: list[ToolCallShape]


class RequestDifferenceShape(TypedDict):
    """Where a rebuilt request differs from the recorded one."""

    model_call: int
    message: int | None
    summary: str
    lines: list[str]


class ExactReplayShape(TypedDict):
    """How far an exact replay came."""

    run_id: str
    requests: int
    steps: int
    result: ReplayResult
    difference: RequestDifferenceShape | None
    notes: list[str]  # on changes in blueclaw itself, which are no difference


def diff_shape(a: Run, b: Run, full: bool = False) -> DiffShape:
    """Compare two runs. Long changes are shortened, unless `full`."""
    old, new = summary_shape(a.summary), summary_shape(b.summary)
    step_lines, text_lines = (None, None) if full else (STEP_LINES, TEXT_LINES)
    steps = [_pair_shape(x, y, (a, b), step_lines) for x, y in align(a.steps, b.steps)]
    first = next((step for step in steps if step["change"] != "same"), None)
    before, after = _figures(old), _figures(new)
    return {
        "a": old,
        "b": new,
        "delta": {name: _delta(before[name], after[name]) for name in before},
        "first_difference": {"a": first["a"], "b": first["b"]} if first else None,
        "steps": steps,
        "model": _text_change(a.summary.model_id, b.summary.model_id, text_lines),
        "system_prompt": _text_change(_system_prompt(a), _system_prompt(b), text_lines),
        "answer": _text_change(a.answer or "", b.answer or "", text_lines),
    }


def _figures(run: SummaryShape) -> dict[str, float | None]:
    return {
        "step_count": run["step_count"],
        "total_tokens": run["total_tokens"],
        "total_cost": run["total_cost"],
        "duration_ms": run["duration_ms"],
    }


def _delta(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else round(after - before, 10)


def _text_change(a: str | None, b: str | None, most: int | None) -> list[str] | None:
    if a is None or b is None:
        return None
    return [] if a == b else changed_lines(a, b, most)


def _system_prompt(run: Run) -> str | None:
    first = next((context for context in run.contexts.values() if not context.side and not context.keep), None)
    return message_text(first.added[0]) if first and first.added and first.added[0].role == "system" else None


def message_text(message: Message | None) -> str:
    """Write all of a message's blocks as text."""
    return "\n".join(map(block_text, to_builtins(message.blocks))) if message else ""


def _pair_shape(a: Step | None, b: Step | None, runs: tuple[Run, Run], most: int | None) -> PairShape:
    either = b or a
    assert either
    differences = _differences(a, b, most) if a and b else {}
    change: StepChange = "changed" if differences else "same"
    if not (a and b):
        change = "added" if b else "removed"
    return {
        "a": a.index if a else None,
        "b": b.index if b else None,
        "change": change,
        "tool_name": either.tool_name,
        "input": either.input,
        "sides": {"a": _side_shape(a, runs[0]), "b": _side_shape(b, runs[1])},
        "differences": differences,
    }


def _differences(a: Step, b: Step, most: int | None) -> dict[str, list[str]]:
    texts: dict[str, tuple[str, str]] = {}
    for name in {**a.input, **b.input} if a.input != b.input else ():
        old, new = (text.plain(side[name]) if name in side else "(not given)" for side in (a.input, b.input))
        # The number 1 and the string "1" read the same.
        texts[f"input {name}"] = (old, new) if old != new else (repr(a.input.get(name)), repr(b.input.get(name)))
    texts["status"] = a.status, b.status
    texts["output"] = a.output or "", b.output or ""
    texts["error"] = a.error or "", b.error or ""
    return {name: changed_lines(old, new, most) for name, (old, new) in texts.items() if old != new}


def _side_shape(step: Step | None, run: Run) -> SideShape | None:
    return {"status": step.status, "detail": step_detail(step, run)} if step else None


def diff_lines(diff: DiffShape, full: bool = False) -> Iterator[str]:
    """Draw a comparison for the terminal. With `full`, a long line is folded and not cut."""
    for name, run in (("Run A", diff["a"]), ("Run B", diff["b"])):
        yield from text.labelled(name, text.joined([run["run_id"], run["status"], run["model_id"]]))
        yield " " * 9 + text.fit(run["goal"], text.width() - 9)
    yield ""
    yield from _figure_lines(diff)
    yield ""
    yield text.paint(f"{'A':>5} {'B':>5}", "dim") if diff["steps"] else "Neither run has steps."
    has_differed = False
    for change, group in groupby(diff["steps"], lambda step: step["change"]):
        steps = list(group)
        if change != "same" and not has_differed:
            has_differed = True
            yield text.paint(" " * 12 + "▼ the first difference", "bold")
        if change == "same" and len(steps) > 5:
            yield from _step_lines(steps[0], full)
            yield text.paint(f"{'':12}= {len(steps) - 2:,} more the same", "dim")
            steps = steps[-1:]
        for step in steps:
            yield from _step_lines(step, full)
    yield ""
    texts = {"Model": diff["model"], "System prompt": diff["system_prompt"], "Answer": diff["answer"]}
    for label, lines in texts.items():
        yield f"{label}: {'unknown' if lines is None else 'changed' if lines else 'the same'}"
        yield from changes(lines or [], "  ", full)


def _figure_lines(diff: DiffShape) -> Iterator[str]:
    a, b = diff["a"], diff["b"]
    for name, label, write in (
        ("step_count", "Steps", text.number),
        ("total_tokens", "Tokens", text.number),
        ("total_cost", "Cost", text.money),
        ("duration_ms", "Time", text.duration),
    ):
        old, new = (
            text.money(run["total_cost"], run["known_cost"]) if name == "total_cost" else write(_figures(run)[name])
            for run in (a, b)
        )
        delta = diff["delta"][name]
        change = f" ({'-' if delta < 0 else '+'}{write(abs(delta))})" if delta else ""
        yield from text.labelled(label, f"{old} → {new}{change}")


def _step_lines(step: PairShape, full: bool) -> Iterator[str]:
    sign, style = MARKS[step["change"]]
    side = step["sides"]["b"] or step["sides"]["a"]
    call = text.fit(f"{step['tool_name']} {side['detail'] if side else ''}", text.width() - 14)
    yield f"{step['a'] or '':>5} {step['b'] or '':>5} {text.paint(f'{sign} {call}', style)}"
    for name, lines in step["differences"].items():
        yield " " * 14 + text.paint(text.fit(name, 40), "dim")
        yield from changes(lines, " " * 16, full)


def changes(lines: list[str], indent: str, full: bool = False) -> Iterator[str]:
    """Draw lines marked `-` and `+` in red and green."""
    room = text.width() - len(indent)
    for line in lines:
        style = {"-": "red", "+": "green"}.get(line[0], "dim")
        if full:
            yield from text.wrapped(line, indent, style)
        else:
            yield indent + text.paint(text.cut(line, room), style)


def stub_replay_shape(original: Run, replay: Run, asked: list[ToolCall]) -> StubReplayShape:
    """Compare the tool calls of a run with those that its replay `asked` for."""
    old = [ToolCallShape(tool_name=step.tool_name, input=step.input) for step in original.steps]
    new = [ToolCallShape(tool_name=call.name, input=call.input) for call in asked]
    keys = ([call_key(call["tool_name"], call["input"]) for call in side] for side in (old, new))
    first = next((number for number, (a, b) in enumerate(zip_longest(*keys), 1) if a != b), None)
    return {
        "run_id": original.summary.run_id,
        "replay": summary_shape(replay.summary),
        "result": "DIVERGED" if first else "MATCH",
        "first_difference": first,
        "original": old,
        "replayed": new,
    }


def stub_replay_lines(report: StubReplayShape) -> Iterator[str]:
    """Draw the report of a replay with recorded tools."""
    for label, calls in (("Original", report["original"]), ("Replayed", report["replayed"])):
        yield from text.wrapped(f"{label}: {' -> '.join(call['tool_name'] for call in calls) or '(no tools)'}")
    if step := report["first_difference"]:
        yield f"Result: {text.paint('DIVERGED', 'red')} at step {step}"
        for sign, calls in (("-", report["original"]), ("+", report["replayed"])):
            call = next(iter(calls[step - 1 :]), None)
            said = f"{call['tool_name']} {text.plain(call['input'])[:2000]}" if call else "(no further call)"
            yield from text.wrapped(f"{sign} {said}", "  ", "red" if sign == "-" else "green")
    else:
        yield f"Result: {text.paint('MATCH', 'green')} (same tools, same arguments)"


def exact_replay_shape(
    run: Run, requests: int, steps: int, difference: Difference | None, notes: list[str]
) -> ExactReplayShape:
    """Shape the outcome of an exact replay that rebuilt this many requests and steps."""
    return {
        "run_id": run.summary.run_id,
        "requests": requests,
        "steps": steps,
        "result": "DIVERGED" if difference else "MATCH",
        "difference": _request_difference(difference) if difference else None,
        "notes": notes,
    }


def _request_difference(difference: Difference) -> RequestDifferenceShape:
    where = f"Message {difference.message}" if difference.message else "The system prompt or a tool's schema"
    summary = f"{where} differs (- recorded, + rebuilt):"
    if difference.never_made:
        summary = f"That request was never made: {difference.never_made}"
    return {
        "model_call": difference.call,
        "message": difference.message,
        "summary": summary,
        "lines": changed_lines(message_text(difference.recorded), message_text(difference.rebuilt), 40),
    }


def exact_replay_lines(report: ExactReplayShape) -> Iterator[str]:
    """Draw the report of an exact replay."""
    if not (difference := report["difference"]):
        done = f"{text.count(report['requests'], 'request')} rebuilt as recorded, {text.count(report['steps'], 'step')}"
        yield f"Result: {text.paint('MATCH', 'green')} ({done})"
        return
    place = f"model call {difference['model_call']}, after {text.count(report['steps'], 'step')}"
    yield f"Result: {text.paint('DIVERGED', 'red')} at {place}"
    yield from text.wrapped(difference["summary"])
    yield from changes(difference["lines"], "  ")

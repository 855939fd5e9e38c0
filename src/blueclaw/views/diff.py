"""`trace diff`, and the reports of replays."""

from collections.abc import Callable, Iterator
from itertools import groupby, zip_longest

from msgspec import to_builtins

from blueclaw.analysis.diff import align, call_key, changed_lines
from blueclaw.record.messages import Json, Message, ToolCall
from blueclaw.record.run import Difference, Run, Step
from blueclaw.views import text
from blueclaw.views.shapes import summary_shape
from blueclaw.views.show import block_text
from blueclaw.views.timeline import step_detail

MOST_LINES = 12
FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "step_count": ("Steps", text.number),
    "total_tokens": ("Tokens", text.number),
    "total_cost": ("Cost", text.money),
    "duration_ms": ("Time", text.duration),
}
MARKS = {"same": ("=", "dim"), "changed": ("~", "yellow"), "removed": ("-", "red"), "added": ("+", "green")}


def diff_shape(a: Run, b: Run) -> Json:
    old, new = summary_shape(a.summary), summary_shape(b.summary)
    steps = [_pair_shape(*pair) for pair in align(a.steps, b.steps)]
    parting = next((step for step in steps if step["change"] != "same"), None)
    return {
        "a": old,
        "b": new,
        "delta": {key: None if None in (old[key], new[key]) else round(new[key] - old[key], 10) for key in FIGURES},
        "first_difference": parting and {"a": parting["a"], "b": parting["b"]},
        "steps": steps,
        "model": _text_change(a.summary.model_id, b.summary.model_id),
        "system_prompt": _text_change(_system_prompt(a), _system_prompt(b)),
        "answer": _text_change(a.answer or "", b.answer or ""),
    }


def _text_change(a: str | None, b: str | None, most: int = 200) -> list[str] | None:
    """None where either side is unknown."""
    return None if a is None or b is None else [] if a == b else changed_lines(a, b, most)


def _system_prompt(run: Run) -> str | None:
    first = next((context for context in run.contexts.values() if not context.side and not context.keep), None)
    return message_text(first.added[0]) if first and first.added and first.added[0].role == "system" else None


def message_text(message: Message | None) -> str:
    return "\n".join(map(block_text, to_builtins(message.blocks))) if message else ""


def _pair_shape(a: Step | None, b: Step | None) -> Json:
    either = b or a
    assert either
    differences: dict[str, list[str] | None] = {}
    if a and b:
        for name in {**a.input, **b.input} if a.input != b.input else ():
            old, new = (text.plain(side[name]) if name in side else "(not given)" for side in (a.input, b.input))
            old, new = (old, new) if old != new else (repr(a.input.get(name)), repr(b.input.get(name)))
            differences[f"input {name}"] = _text_change(old, new, MOST_LINES)
        differences["status"] = _text_change(a.status, b.status)
        differences["output"] = _text_change(a.output or "", b.output or "", MOST_LINES)
        differences["error"] = _text_change(a.error or "", b.error or "", MOST_LINES)
    differences = {name: lines for name, lines in differences.items() if lines}
    return {
        "a": a and a.index,
        "b": b and b.index,
        "change": "added" if not a else "removed" if not b else "changed" if differences else "same",
        "tool_name": either.tool_name,
        "input": either.input,
        "sides": {"a": _side_shape(a), "b": _side_shape(b)},
        "differences": differences,
    }


def _side_shape(step: Step | None) -> Json | None:
    return {"status": step.status, "detail": step_detail(step)} if step else None


def diff_lines(diff: Json) -> Iterator[str]:
    for side in "ab":
        run = diff[side]
        yield from text.labelled(f"Run {side.upper()}", text.joined([run["run_id"], run["status"], run["model_id"]]))
        yield " " * 9 + text.fit(run["goal"], text.width() - 9)
    yield ""
    for key, (label, show) in FIGURES.items():
        delta = diff["delta"][key]
        change = f" ({'-' if delta < 0 else '+'}{show(abs(delta))})" if delta else ""
        yield from text.labelled(label, f"{show(diff['a'][key])} → {show(diff['b'][key])}{change}")
    yield ""
    yield text.paint(f"{'A':>5} {'B':>5}", "dim") if diff["steps"] else "Neither run has steps."
    parted = False
    for change, group in groupby(diff["steps"], lambda step: step["change"]):
        steps = list(group)
        if change != "same" and not parted:
            parted = True
            yield text.paint(" " * 12 + "▼ the runs first part here", "bold")
        if change == "same" and len(steps) > 5:
            yield from _step_lines(steps[0])
            yield text.paint(f"{'':12}= {len(steps) - 2:,} more the same", "dim")
            steps = steps[-1:]
        for step in steps:
            yield from _step_lines(step)
    yield ""
    for label, key in (("Model", "model"), ("System prompt", "system_prompt"), ("Answer", "answer")):
        yield f"{label}: {'unknown' if diff[key] is None else 'changed' if diff[key] else 'the same'}"
        yield from changes(diff[key] or [], "  ")


def _step_lines(step: Json) -> Iterator[str]:
    sign, style = MARKS[step["change"]]
    call = text.fit(f"{step['tool_name']} {text.gist(step['input'])}", text.width() - 14)
    yield f"{step['a'] or '':>5} {step['b'] or '':>5} {text.paint(f'{sign} {call}', style)}"
    for name, lines in step["differences"].items():
        yield " " * 14 + text.paint(text.fit(name, 40), "dim")
        yield from changes(lines, " " * 16)


def changes(lines: list[str], indent: str) -> Iterator[str]:
    room = text.width() - len(indent)
    for line in lines:
        yield indent + text.paint(text.fit(line, room), {"-": "red", "+": "green"}.get(line[0], "dim"))


def stub_replay_shape(original: Run, replay: Run, asked: list[ToolCall]) -> Json:
    old = [{"tool_name": step.tool_name, "input": step.input} for step in original.steps]
    new = [{"tool_name": call.name, "input": call.input} for call in asked]
    keys = ([call_key(call["tool_name"], call["input"]) for call in side] for side in (old, new))  # type: ignore[arg-type]
    parting = next((number for number, (a, b) in enumerate(zip_longest(*keys), 1) if a != b), None)
    return {
        "run_id": original.summary.run_id,
        "replay": summary_shape(replay.summary),
        "result": "DIVERGED" if parting else "MATCH",
        "first_difference": parting,
        "original": old,
        "replayed": new,
    }


def stub_replay_lines(report: Json) -> Iterator[str]:
    for side in ("original", "replayed"):
        yield from text.wrapped(
            f"{side.title()}: {' -> '.join(call['tool_name'] for call in report[side]) or '(no tools)'}"
        )
    if step := report["first_difference"]:
        yield f"Result: {text.paint('DIVERGED', 'red')} at step {step}"
        for sign, side in (("-", "original"), ("+", "replayed")):
            call = next(iter(report[side][step - 1 :]), None)
            said = f"{call['tool_name']} {text.plain(call['input'])[:2000]}" if call else "(no further call)"
            yield from text.wrapped(f"{sign} {said}", "  ", "red" if sign == "-" else "green")
    else:
        yield f"Result: {text.paint('MATCH', 'green')} (same tools, same arguments)"


def exact_replay_shape(run: Run, requests: int, steps: int, difference: Difference | None) -> Json:
    report: Json = {"run_id": run.summary.run_id, "requests": requests, "steps": steps}
    if difference is None:
        return {**report, "result": "MATCH", "difference": None}
    where = f"Message {difference.message}" if difference.message else "The system prompt or a tool's schema"
    return {
        **report,
        "result": "DIVERGED",
        "difference": {
            "model_call": difference.call,
            "message": difference.message,
            "summary": f"That request was never made: {difference.never_made}"
            if difference.never_made
            else f"{where} differs (- recorded, + rebuilt):",
            "lines": changed_lines(message_text(difference.recorded), message_text(difference.rebuilt), 40),
        },
    }


def exact_replay_lines(report: Json) -> Iterator[str]:
    if not (difference := report["difference"]):
        done = f"{text.count(report['requests'], 'request')} rebuilt as recorded, {text.count(report['steps'], 'step')}"
        yield f"Result: {text.paint('MATCH', 'green')} ({done})"
        return
    place = f"model call {difference['model_call']}, after {text.count(report['steps'], 'step')}"
    yield f"Result: {text.paint('DIVERGED', 'red')} at {place}"
    yield from text.wrapped(difference["summary"])
    yield from changes(difference["lines"], "  ")

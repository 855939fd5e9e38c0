"""`trace timeline`: a waterfall, and where the wall time went."""

from collections.abc import Iterator
from typing import Literal, TypedDict

from blueclaw.analysis.statistics import ratio
from blueclaw.record.events import Route, StepStatus
from blueclaw.record.messages import text_of
from blueclaw.record.run import ModelCall, Run, Step
from blueclaw.record.timing import run_end, time_split
from blueclaw.views import text
from blueclaw.views.shapes import SummaryShape, UsageShape, index_by_id, milliseconds, summary_shape, usage_shape
from blueclaw.views.show import call_name, heading
from blueclaw.views.step_detail import DETAIL_CHARACTERS, step_detail

NAME_ROOM, FIGURES_ROOM = 18, 38


class _Placement(TypedDict):
    index: int
    parent_step: int | None
    start_ms: float
    duration_ms: float | None
    elapsed_ms: float | None  # from its start to its end: more than `duration_ms` where a step was held up
    cumulative_ms: float | None


class StepRow(_Placement):
    """A step in the waterfall."""

    type: Literal["step"]
    name: str
    status: StepStatus
    detail: str
    files: int
    waiting_ms: float | None


class CallRow(_Placement):
    """A model call in the waterfall."""

    type: Literal["model"]
    name: str
    status: StepStatus
    detail: str
    model_id: str | None
    purpose: str
    route: Route | None
    recorded: bool
    usage: UsageShape | None
    total_tokens: int | None
    cost: float | None
    known_cost: float


class TimelineShape(SummaryShape):
    """A run's steps and model calls in order of their start, and its wall time in four parts."""

    wall_ms: float
    waiting_ms: float | None
    tools_ms: float | None
    model_ms: float | None
    overhead_ms: float | None
    unexplained_ms: float | None  # the part of the overhead in which steps were held up
    timed: bool
    rows: list[StepRow | CallRow]


def timeline_shape(run: Run) -> TimelineShape:
    """Shape a run's timeline."""
    split = time_split(run)
    return {
        **summary_shape(run.summary),
        "wall_ms": milliseconds(split.wall) or 0,
        "waiting_ms": milliseconds(split.waiting),
        "tools_ms": milliseconds(split.tools),
        "model_ms": milliseconds(split.model),
        "overhead_ms": milliseconds(split.overhead),
        "unexplained_ms": milliseconds(split.unexplained),
        "timed": run.summary.timed,
        "rows": list(_rows(run)),
    }


def _rows(run: Run) -> Iterator[StepRow | CallRow]:
    """Yield a row for each step and call. Tools and the model each have a cumulative time, without overlaps."""
    spans: list[Step | ModelCall] = sorted([*run.steps, *run.calls], key=lambda span: span.start)
    total, reached = {Step: 0, ModelCall: 0}, {Step: 0, ModelCall: 0}
    numbers = index_by_id(run.steps)
    for span in spans:
        kind, end = type(span), max(span.start, run_end(run)) if span.end is None else span.end
        began = span.start if span.end is None else end - (span.duration or 0)
        total[kind] += max(0, end - max(began, reached[kind]))
        reached[kind] = max(reached[kind], end)
        placement = _Placement(
            index=span.index,
            parent_step=numbers.get(span.parent),
            start_ms=milliseconds(span.start - run.summary.start) or 0,
            duration_ms=milliseconds(span.duration),
            elapsed_ms=None if span.end is None or not span.timed else milliseconds(max(0, end - span.start)),
            cumulative_ms=milliseconds(total[kind]),
        )
        yield _step_row(span, run, placement) if isinstance(span, Step) else _call_row(span, run, placement)


def _step_row(step: Step, run: Run, placement: _Placement) -> StepRow:
    return {
        "type": "step",
        **placement,
        "name": step.tool_name,
        "status": step.status,
        "detail": step_detail(step, run),
        "files": len(step.changes),
        "waiting_ms": milliseconds(step.waiting),
    }


def _call_status(call: ModelCall, run: Run) -> StepStatus:
    if call.error:
        return "error"
    if call.end is not None:
        return "success"
    return "running" if run.summary.status == "running" else "interrupted"


def _call_row(call: ModelCall, run: Run, placement: _Placement) -> CallRow:
    return {
        "type": "model",
        **placement,
        "name": call_name(call.purpose),
        "status": _call_status(call, run),
        "detail": (call.error or text_of(call.reply)).strip()[:DETAIL_CHARACTERS],
        "model_id": call.model_id,
        "purpose": call.purpose,
        "route": call.route,
        "recorded": call.recorded,
        "usage": usage_shape(call.usage),
        "total_tokens": call.usage.total if call.usage else None,
        "cost": None if call.cost is None else round(call.cost, 10),
        "known_cost": round(call.known_cost, 10),
    }


def timeline_lines(timeline: TimelineShape) -> Iterator[str]:
    """Draw the waterfall and the split of wall time for the terminal."""
    yield from heading(timeline)
    wall, room = timeline["wall_ms"], max(5, text.width() - NAME_ROOM - FIGURES_ROOM - 1)
    rows: list[list[text.Cell]] = []
    for row in timeline["rows"]:
        is_step = row["type"] == "step"
        style = "red" if row["status"] == "error" else "cyan" if is_step else "dim"
        rows.append(
            [
                str(row["index"]) if is_step else "",
                (text.fit(row["name"], NAME_ROOM), "" if is_step else "dim"),
                f"+{text.duration(max(0, row['start_ms']))}",
                text.duration(row["duration_ms"]),
                (text.duration(row["cumulative_ms"]), "" if is_step else "dim"),
                (_waterfall(row, wall, room, "█" if is_step else "░"), style),
            ]
        )
    yield ""
    yield from (text.table(["#", "Call", "Start", "Duration", "Cumulative", ""], rows, "rfrrrr") if rows else ())
    yield ""
    parts = {
        "Model": timeline["model_ms"],
        "Tools": timeline["tools_ms"],
        "Waiting on a person": timeline["waiting_ms"],
        "Model and overhead" if timeline["model_ms"] is None else "Overhead": timeline["overhead_ms"],
    }
    if timeline["unexplained_ms"]:
        parts["↳ steps held up"] = timeline["unexplained_ms"]
    split = [["Wall time", text.duration(wall), "", ""]]
    for name, part in parts.items():
        share = None if part is None else ratio(part, wall)
        split.append([name, text.duration(part), text.percent(share), text.bar(share or 0, 20)])
    yield from text.table([], split, "lrrl")


def _waterfall(row: StepRow | CallRow, wall: float, room: int, ink: str) -> str:
    scale = room / wall if wall else 0
    start = min(room - 1, int(max(0, row["start_ms"]) * scale))
    length = min(room - start, max(1, round((row["elapsed_ms"] or 0) * scale)))
    held_up = min(length - 1, int(((row["elapsed_ms"] or 0) - (row["duration_ms"] or 0)) * scale))
    return (" " * start + "·" * held_up + ink * (length - held_up)).ljust(room)

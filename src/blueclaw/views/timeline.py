"""`trace timeline`: a waterfall, and where the wall time went."""

from collections.abc import Iterator

from msgspec.structs import asdict

from blueclaw.analysis.statistics import ratio
from blueclaw.record.events import MAIN_PURPOSE
from blueclaw.record.messages import Json, text_of
from blueclaw.record.run import ModelCall, Run, Step
from blueclaw.record.timing import run_end, time_split
from blueclaw.views import text
from blueclaw.views.shapes import index_by_id, milliseconds, summary_shape
from blueclaw.views.show import heading

NAME_ROOM, FIGURES_ROOM = 18, 38
DETAIL_CHARACTERS = 160
SHARES = {"model": "Model", "tools": "Tools", "waiting": "Waiting on a person", "overhead": "Overhead"}


def timeline_shape(run: Run) -> Json:
    """Cumulative time runs separately for tools and for the model, and counts an overlap once."""
    spans: list[Step | ModelCall] = sorted([*run.steps, *run.calls], key=lambda span: span.start)
    total, reached, rows = {"step": 0, "model": 0}, {"step": 0, "model": 0}, []
    numbers = index_by_id(run.steps)
    for span in spans:
        row = _step_row(span) if isinstance(span, Step) else _call_row(span, run)
        kind, end = row["type"], max(span.start, run_end(run)) if span.end is None else span.end
        total[kind] += max(0, end - max(span.start, reached[kind]))
        reached[kind] = max(reached[kind], end)
        row["parent_step"] = numbers.get(span.parent)
        row["start_ms"] = milliseconds(span.start - run.summary.start)
        row["duration_ms"] = milliseconds(span.duration)
        row["cumulative_ms"] = milliseconds(total[kind])
        rows.append(row)
    split = {f"{name}_ms": milliseconds(value) for name, value in asdict(time_split(run)).items()}
    return {**summary_shape(run.summary), **split, "timed": run.summary.timed, "rows": rows}


def step_detail(step: Step) -> str:
    return text.gist(step.input)[:DETAIL_CHARACTERS]


def _step_row(step: Step) -> Json:
    return {
        "type": "step",
        "index": step.index,
        "name": step.tool_name,
        "status": step.status,
        "detail": step_detail(step),
        "files": len(step.changes),
    }


def _call_row(call: ModelCall, run: Run) -> Json:
    unfinished = "running" if run.summary.status == "running" else "interrupted"
    return {
        "type": "model",
        "index": call.index,
        "name": "model" if call.purpose == MAIN_PURPOSE else f"model ({call.purpose})",
        "status": "error" if call.error else unfinished if call.end is None else "success",
        "detail": (call.error or text_of(call.reply)).strip()[:DETAIL_CHARACTERS],
        "model_id": call.model_id,
        "purpose": call.purpose,
        "route": call.route,
        "recorded": call.recorded,
        "usage": call.usage and asdict(call.usage),
        "total_tokens": call.usage and call.usage.total,
        "cost": None if call.cost is None else round(call.cost, 10),
    }


def timeline_lines(timeline: Json) -> Iterator[str]:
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
    split = [["Wall time", text.duration(wall), "", ""]]
    for key, name in SHARES.items():
        part = timeline[f"{key}_ms"]
        share = None if part is None else ratio(part, wall)
        name = "Model and overhead" if key == "overhead" and timeline["model_ms"] is None else name
        split.append([name, text.duration(part), text.percent(share), text.bar(share or 0, 20)])
    yield from text.table([], split, "lrrl")


def _waterfall(row: Json, wall: float, room: int, ink: str) -> str:
    scale = room / wall if wall else 0
    start = min(room - 1, int(max(0, row["start_ms"]) * scale))
    length = min(room - start, max(1, round((row["duration_ms"] or 0) * scale)))
    return (" " * start + ink * length).ljust(room)

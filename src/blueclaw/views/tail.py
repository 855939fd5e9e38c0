"""`trace tail`: what has happened in a run since it was last looked at."""

from collections.abc import Iterator
from typing import Literal, TypedDict

from blueclaw.record.events import MAIN_PURPOSE, USER_MESSAGE
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.audit import style_of
from blueclaw.views.shapes import (
    ApprovalShape,
    CallShape,
    StepShape,
    SummaryShape,
    call_shapes,
    step_shapes,
    summary_shape,
    time_text,
)
from blueclaw.views.show import Remark, call_text, step_remarks, totals

Seen = set[tuple[str, str]]  # the kind and the id of each update that was given out


class _RunUpdate(SummaryShape):
    event: Literal["run_started", "run_ended"]
    time: str


class _UpdateBase(TypedDict):
    time: str
    run_id: str


class _CallUpdate(_UpdateBase, CallShape):
    event: Literal["model_call"]


class _StepUpdate(_UpdateBase, StepShape):
    event: Literal["step_started", "step_ended"]


class _ApprovalUpdate(_UpdateBase, ApprovalShape):
    event: Literal["approval"]


class _MessageUpdate(_UpdateBase):
    event: Literal["user_message"]
    text: str


Update = _RunUpdate | _CallUpdate | _StepUpdate | _ApprovalUpdate | _MessageUpdate


def updates(run: Run, seen: Seen) -> list[Update]:
    """Return the updates that are not in `seen`, in order of time, and add them to it."""
    new = [(id, update) for id, update in _all_updates(run) if (update["event"], id) not in seen]
    seen.update((update["event"], id) for id, update in new)
    return sorted((update for _, update in new), key=lambda update: update["time"])


def _all_updates(run: Run) -> Iterator[tuple[str, Update]]:
    def stamp(time: str) -> _UpdateBase:
        return {"time": time, "run_id": run.summary.run_id}

    summary = summary_shape(run.summary)
    yield "", {"event": "run_started", "time": summary["start_time"], **summary}
    for call, shape in zip(run.calls, call_shapes(run), strict=True):
        if shape["end_time"]:
            yield call.id, {"event": "model_call", **stamp(shape["end_time"]), **shape}
    for step in step_shapes(run):
        yield step["id"], {"event": "step_started", **stamp(step["start_time"]), **step}
        if step["end_time"]:
            yield step["id"], {"event": "step_ended", **stamp(step["end_time"]), **step}
        for number, approval in enumerate(step["approvals"]):
            yield f"{step['id']}:{number}", {"event": "approval", **stamp(approval["start_time"]), **approval}
    for note in run.notes:
        if note.name == USER_MESSAGE and note.message:
            yield note.key, {"event": "user_message", **stamp(time_text(note.at)), "text": note.message}
    if summary["end_time"]:
        yield "", {"event": "run_ended", "time": summary["end_time"], **summary}


def update_lines(update: Update) -> Iterator[str]:
    """Draw an update for the terminal."""
    remarks: list[Remark] = []
    if update["event"] == "model_call":
        sign = text.mark("error") if update["error"] else ("·", "dim")
        said = update["error"] or call_text(update)
        if update["purpose"] != MAIN_PURPOSE:
            said = f"({update['purpose']}) {said}"
    elif update["event"] == "step_started":
        sign, said = text.mark("running"), f"{update['index']} {update['tool_name']} {update['detail']}"
    elif update["event"] == "step_ended":
        sign, remarks = text.mark(update["status"]), step_remarks(update)
        said = f"{update['index']} {update['tool_name']} ({text.duration(update['duration_ms'])})"
    elif update["event"] == "approval":
        sign, said = ("?", "yellow"), f"needs approval ({update['need']}): {update['subject']}"
    elif update["event"] == "user_message":
        sign, said = (">", "bold"), update["text"]
    elif update["event"] == "run_ended":
        sign, said = text.mark(update["status"]), text.joined([update["status"], totals(update)])
        remarks = [(f"audit: {mark}", style_of(mark)) for mark in update["alarms"]]
    elif update["event"] == "run_started":
        sign, said = ("▶", "bold"), f"{update['run_id']} {update['goal']}"
    lead = f"{text.local_time(update['time'], '%H:%M:%S')} {text.fit(update['run_id'][-8:], 8):>8}"
    room = text.width() - 20
    yield f"{text.paint(lead, 'dim')} {text.paint(*sign)} {text.fit(said, room)}"
    yield from (" " * 20 + text.paint(text.fit(remark, room), style) for remark, style in remarks)

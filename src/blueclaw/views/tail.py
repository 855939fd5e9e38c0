"""`trace tail`: what has happened in a run since it was last looked at."""

from collections.abc import Iterator

from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.views import text
from blueclaw.views.audit import style_of
from blueclaw.views.shapes import call_shapes, step_shapes, summary_shape
from blueclaw.views.show import call_text, step_notes, totals

Seen = set[tuple[str, str]]


def updates(run: Run, seen: Seen) -> list[Json]:
    """Adds to `seen` what it returns."""
    summary = summary_shape(run.summary)
    facts = [("run_started", "", summary["start_time"], summary)]
    for call, shape in zip(run.calls, call_shapes(run), strict=True):
        facts.append(("model_call", call.id, shape["end_time"], shape))
    for shape in step_shapes(run):
        facts.append(("step_started", shape["id"], shape["start_time"], shape))
        facts.append(("step_ended", shape["id"], shape["end_time"], shape))
        facts += [("approval", f"{shape['id']}:{n}", a["start_time"], a) for n, a in enumerate(shape["approvals"])]
    facts.append(("run_ended", "", summary["end_time"], summary))
    new = sorted((fact for fact in facts if fact[2] and fact[:2] not in seen), key=lambda fact: fact[2])
    seen.update(fact[:2] for fact in new)
    return [{"event": event, "time": time, "run_id": run.summary.run_id, **data} for event, _, time, data in new]


def update_lines(update: Json) -> Iterator[str]:
    notes: list[tuple[str, str]] = []
    match update["event"]:
        case "run_started":
            sign, said = ("▶", "bold"), f"{update['run_id']} {update['goal']}"
        case "model_call":
            sign, said = (text.mark("error") if update["error"] else ("·", "dim"), update["error"] or call_text(update))
            said = said if update["purpose"] == "agent" else f"({update['purpose']}) {said}"
        case "step_started":
            sign, said = (text.mark("running"), f"{update['index']} {update['tool_name']} {text.gist(update['input'])}")
        case "step_ended":
            sign, notes = text.mark(update["status"]), step_notes(update)
            said = f"{update['index']} {update['tool_name']} ({text.duration(update['duration_ms'])})"
        case "approval":
            sign, said = ("?", "yellow"), f"needs approval ({update['need']}): {update['subject']}"
        case _:
            sign, said = text.mark(update["status"]), text.joined([update["status"], totals(update)])
            notes = [(f"audit: {mark}", style_of(mark)) for mark in update["alarms"]]
    lead = f"{text.local_time(update['time'], '%H:%M:%S')} {text.fit(update['run_id'][-8:], 8):>8}"
    room = text.width() - 20
    yield f"{text.paint(lead, 'dim')} {text.paint(*sign)} {text.fit(said, room)}"
    yield from (" " * 20 + text.paint(text.fit(note, room), style) for note, style in notes)

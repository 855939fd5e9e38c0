"""The trace files of the PyPI package `blueclaw`, versions 1 to 3. They hold totals, and no model calls."""

import re
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from blueclaw.record.clock import MILLISECOND, from_datetime
from blueclaw.record.events import Batch, Event, RunEnded, RunStarted, StepEnded, StepStarted, StepStatus
from blueclaw.record.messages import Json
from blueclaw.record.usage import Count, Price
from blueclaw.sources.steps import error_class_of

SOURCE = "blueclaw-pypi"
FAILED_OUTPUT = re.compile(r"\AError: |\[exit code: -?[1-9]\d*\]\Z")


class _Step(Struct):
    tool_name: str
    status: str
    start_time: datetime
    end_time: datetime
    duration_ms: float = 0
    input_summary: Json = {}
    output_summary: str | None = None
    error: str | None = None
    sandbox: Json | None = None


class _Trace(Struct):
    run_id: str
    goal: str
    start_time: datetime
    status: str
    steps: list[_Step]
    end_time: datetime | None = None
    model_id: str | None = None
    total_tokens: Count = 0
    total_cost: Price | None = None
    conversation_id: str | None = None


def recognises(data: Any) -> bool:
    """Tell whether a document is such a trace."""
    return isinstance(data, dict) and {"run_id", "goal", "steps"} <= data.keys() and "model_calls" not in data


def translate(data: Json) -> Batch:
    """Return the events of a trace's run."""
    trace = msgspec.convert(data, _Trace)
    start = from_datetime(trace.start_time)
    events: list[Event] = [
        RunStarted(
            at=start,
            source=SOURCE,
            run_id=trace.run_id,
            goal=trace.goal,
            session_id=trace.conversation_id,
            model_id=trace.model_id,
            attributes={name: value for name, value in data.items() if name not in _Trace.__struct_fields__},
        )
    ]
    latest = start
    for number, step in enumerate(trace.steps, 1):
        began, ended = from_datetime(step.start_time), from_datetime(step.end_time)
        if began < start:  # a call that was refused is dated 1970
            began = ended - round(step.duration_ms * MILLISECOND)
        latest, step_id = max(latest, began), f"{number:06}"
        events.append(StepStarted(at=latest, id=step_id, tool_name=step.tool_name, input=step.input_summary))
        status = _status(step)
        events.append(
            StepEnded(
                at=max(latest, ended),
                id=step_id,
                status=status,
                output=step.output_summary,
                error=step.error,
                error_class=error_class_of(step.error or step.output_summary or "") if status == "error" else None,
                sandbox=str(step.sandbox["mode"]) if step.sandbox and "mode" in step.sandbox else None,
            )
        )
    events.append(
        RunEnded(
            at=from_datetime(trace.end_time) if trace.end_time else events[-1].at,
            status="success" if trace.status == "success" else "error",
            reported_tokens=trace.total_tokens,
            reported_cost=trace.total_cost,
        )
    )
    # Version 1's ids are only as fine as a second, so two runs can share one.
    return {f"{SOURCE}:{trace.run_id}:{start}": events}


def _status(step: _Step) -> StepStatus:
    if step.output_summary == "Cancelled by user.":
        return "denied"
    # That package calls any step that returned text a success, even when the text says otherwise.
    failed = step.status != "success" or step.error or FAILED_OUTPUT.search(step.output_summary or "")
    return "error" if failed else "success"

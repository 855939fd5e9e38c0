"""Splits a run's wall time, counting each moment once however many calls overlap."""

from collections.abc import Iterable

from msgspec import Struct

from blueclaw.record.run import Approval, ModelCall, Run, Step

Interval = tuple[int, int]


class TimeSplit(Struct):
    wall: int
    waiting: int
    tools: int
    model: int | None  # None where the source does not time its model calls
    overhead: int


def time_split(run: Run) -> TimeSplit:
    """Where several things go on at once, waiting on a person counts first, then tools, then the model."""
    start, end = run.summary.start, run_end(run)
    subagents = {step.parent for step in run.steps} | {call.parent for call in run.calls}

    def clipped(spans: Iterable[Step | ModelCall | Approval]) -> list[Interval]:
        return [(max(start, span.start), min(end, end if span.end is None else span.end)) for span in spans]

    waits = clipped(approval for approval in run.approvals if approval.by in (None, "user"))
    tools = clipped(step for step in run.steps if step.id not in subagents)
    waiting, with_tools = covered(waits), covered(waits + tools)
    busy = covered(waits + tools + clipped(run.calls))
    wall = max(0, end - start)
    return TimeSplit(wall, waiting, with_tools - waiting, busy - with_tools if run.calls else None, wall - busy)


def run_end(run: Run) -> int:
    return run.last_seen if run.summary.end is None else run.summary.end


def covered(intervals: Iterable[Interval]) -> int:
    total = reached = 0
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total

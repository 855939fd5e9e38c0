"""Splits a run's wall time, counting each moment once however many calls overlap."""

from collections.abc import Iterable

from msgspec import Struct

from blueclaw.record.clock import SECOND
from blueclaw.record.events import StepEnded, StepKind, StepStarted
from blueclaw.record.run import Approval, Run, Step

Interval = tuple[int, int]
# Another agent's step that took longer than this was held up by something else, such as a prompt for permission.
LONGEST: dict[StepKind | None, int] = {"edit": 30 * SECOND, "notes": 30 * SECOND, "read": 120 * SECOND}
LONGEST_IN_TRANSCRIPT = 15 * 60 * SECOND  # for a tool of no known kind, where only its call and result have times
TIME_TO_STOP = 10 * SECOND  # a tool that has reached its time limit


class TimeSplit(Struct):
    """A run's wall time in microseconds. `waiting`, `tools`, `model` and `overhead` add up to it."""

    wall: int
    waiting: int
    tools: int
    model: int | None  # None where the source does not time its model calls
    overhead: int
    unexplained: int = 0  # the part of `overhead` within steps: it was not the tool's, and may have been a wait


def waits_by_step(approvals: Iterable[Approval]) -> dict[str | None, list[Interval]]:
    """The times in which each step waited for a person's approval."""
    waits: dict[str | None, list[Interval]] = {}
    for approval in approvals:
        if approval.by == "user" and approval.end is not None:
            waits.setdefault(approval.step, []).append((approval.start, approval.end))
    return waits


def step_times(start: StepStarted, end: StepEnded, waits: list[Interval], is_own: bool) -> tuple[int | None, int]:
    """How long a step's tool ran, or None where that cannot be told, and how long the step waited for a person."""
    elapsed = max(0, end.at - start.at)
    if start.kind == "question" or (end.status == "denied" and not is_own):
        return 0, elapsed
    waiting = covered((max(start.at, began), min(end.at, ended)) for began, ended in waits) if waits else 0
    if end.tool_time is not None:
        return end.tool_time, waiting
    if end.status == "skipped":
        return 0, waiting
    longest = LONGEST.get(start.kind) if start.time_limit is None else start.time_limit + TIME_TO_STOP
    if longest is None and start.reader and start.kind in (None, "other"):
        longest = LONGEST_IN_TRANSCRIPT
    if longest is not None and elapsed - waiting > longest and not is_own:
        return None, waiting
    return elapsed - waiting, waiting


def time_split(run: Run) -> TimeSplit:
    """Where several things go on at once, waiting on a person counts first, then tools, then the model."""
    start, end = run.summary.start, run_end(run)
    subagents = {step.parent for step in run.steps} | {call.parent for call in run.calls}
    steps = [step for step in run.steps if step.id not in subagents]

    def clipped(began: int, ended: int | None) -> Interval:
        return max(start, began), end if ended is None else min(end, ended)

    waits = [clipped(approval.start, approval.end) for approval in run.approvals if approval.by in (None, "user")]
    waits += [clipped(step.start, step.end) for step in steps if _only_waits(step)]
    tools = [clipped(began, step.end) for step in steps if (began := _tool_began(step)) is not None]
    calls = [clipped(call.start, call.end) for call in run.calls]
    waiting, with_tools, busy = covered(waits), covered(waits + tools), covered(waits + tools + calls)
    with_steps = covered(waits + tools + calls + [clipped(step.start, step.end) for step in steps])
    wall, model = max(0, end - start), busy - with_tools if run.calls else None
    return TimeSplit(wall, waiting, with_tools - waiting, model, wall - busy, with_steps - busy)


def _only_waits(step: Step) -> bool:
    return step.kind == "question" or (step.end is not None and step.waiting >= step.end - step.start)


def _tool_began(step: Step) -> int | None:
    """What holds a step up comes before its tool runs, so the tool's time is counted back from the step's end."""
    if step.end is None:
        return step.start if step.status == "running" else None
    return None if step.tool_time is None else step.end - step.tool_time - step.waiting


def run_end(run: Run) -> int:
    """When the run ended, or was last heard of."""
    return run.last_seen if run.summary.end is None else run.summary.end


def covered(intervals: Iterable[Interval]) -> int:
    """The time that lies in at least one of the intervals."""
    total = reached = 0
    for start, end in sorted(intervals):
        if start > reached:
            reached = start
        if end > reached:
            total, reached = total + end - reached, end
    return total

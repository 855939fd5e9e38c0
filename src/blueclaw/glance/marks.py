"""Audits a conversation's latest turn straight from its transcript, reading back only as far as the checks ask."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from blueclaw.glance.disk import Stamp
from blueclaw.glance.ledger import harvests_of_end
from blueclaw.record.events import Alias, Batch, Event, RunStarted, StepStarted
from blueclaw.record.findings import Audit
from blueclaw.record.fold import fold
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run

FIRST_WINDOW, GROWTH = 128_000, 4
# How many steps of a turn that is under way are enough to see a loop: fewer, if they are long.
STEPS_OF_A_LOOP, LONG_STEPS_OF_A_LOOP = 40, 6
STILL_LOOPING = 2  # a loop that ended more steps ago than this is over


def marks_of(run: Run, audit: Audit) -> dict[str, int]:
    """While a turn goes on, all that matters is whether it is stuck now."""
    alarms = [finding for finding in audit.findings if finding.is_alarm]
    if run.summary.status == "running":
        done = max((step.index for step in run.steps if step.end is not None), default=0)
        alarms = [f for f in alarms if f.check == "loop" and max(f.steps, default=done) >= done - STILL_LOOPING]
    return dict(Counter(finding.mark for finding in alarms))


def audited(
    agent: str, stamps: dict[str, Stamp], running: bool, rules: Rules, spend: Callable[[int], None]
) -> dict[str, int]:
    """The first of the files is the conversation's own. `spend` hears of each read beforehand, and may refuse it."""
    from blueclaw.checks.audit import audit

    runs = _Transcript(agent, stamps, spend).newest_first(running)
    latest = next(runs, None)
    return marks_of(latest, audit(latest, runs, rules)) if latest else {}


class _Transcript:
    def __init__(self, agent: str, stamps: dict[str, Stamp], spend: Callable[[int], None]) -> None:
        self._agent, self._spend = agent, spend
        (self._main, (self._size, _)), *subagents = stamps.items()
        self._unread = dict(subagents)
        self._pieces: list[tuple[set[str], list[Event]]] = []

    def newest_first(self, running: bool) -> Iterator[Run]:
        length, seen = FIRST_WINDOW, set[str]()
        while True:
            batch = self._batch(self._main, self._size, length)
            for key, events in reversed(batch.items()):
                has_start = any(isinstance(event, RunStarted) and event.goal for event in events)
                steps = sum(isinstance(event, StepStarted) for event in events)
                enough = steps >= (STEPS_OF_A_LOOP if length == FIRST_WINDOW else LONG_STEPS_OF_A_LOOP)
                if not (has_start or length >= self._size or (running and enough and not seen)):
                    break
                if key not in seen:
                    seen.add(key)
                    yield fold("", events + self._subagents_of(key, events, FIRST_WINDOW * running))
            if length >= self._size:
                return
            length *= GROWTH

    def _subagents_of(self, key: str, events: list[Event], length: int) -> list[Event]:
        began = min(event.at for event in events)
        for path, (size, written) in list(self._unread.items()):
            if written >= began:
                del self._unread[path]
                self._pieces += [
                    (_names(*piece), piece[1]) for piece in self._batch(path, size, length or size).items()
                ]
        names, joined, rest = _names(key, events), [], self._pieces
        while mine := [piece for piece in rest if piece[0] & names]:  # subagents have subagents
            rest = [piece for piece in rest if not piece[0] & names]
            for more, piece_events in mine:
                names |= more
                joined += piece_events
        return joined

    def _batch(self, path: str, size: int, length: int) -> Batch:
        self._spend(min(size, length))
        batch: Batch = {}
        for harvest in harvests_of_end(self._agent, Path(path), size - length):
            for key, events in harvest.batch.items():
                batch.setdefault(key, []).extend(events)
        return batch


def _names(key: str, events: list[Event]) -> set[str]:
    """All that another piece of the same run may know it by."""
    return {key, *(event.id for event in events if isinstance(event, Alias | StepStarted))}

"""Makes runs of a conversation's history in memory, so that the user's store stays as it is.

The readers, the choice of each event's run and the fold are those of an import.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.record.events import Alias, Batch, Event, RunStarted
from blueclaw.record.fold import fold
from blueclaw.record.run import Run
from blueclaw.sources.base import AgentSource, ReadResult, Unreadable
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import stamp
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.identity import Newcomer, Register
from blueclaw.store.intake import hashes_of

FIRST_BYTES, GROWTH = 250_000, 8


class RunEvents(Struct):
    """The events of one run."""

    key: str
    start: int
    has_prompt: bool = False
    events: list[Event] = []


class RunSorter:
    """Sorts events into runs."""

    def __init__(self, db: Database) -> None:
        self._register = Register(db, [])  # which is never saved
        self._groups: dict[int, RunEvents] = {}

    def add(self, batch: Batch) -> None:
        """Give each event to its run, and join the pieces of a run that turn out to be one."""
        register = self._register
        for key, events in batch.items():
            prompt = next((event for event in events if type(event) is RunStarted and not event.rank), None)
            start = prompt.at if prompt else min((event.at for event in events), default=0)
            number, is_new = register.place(hashes_of(key, events), bool(prompt), Newcomer(key, start, None, 0))
            group = self._groups.setdefault(number, RunEvents(key, start))
            if prompt and not group.has_prompt:
                group.start, group.has_prompt = start, True
            if key != group.key:
                group.events.append(Alias(at=start, id=key))
            for event in events:  # a copy goes to the run that has the original
                owner = register.anchor_of([key_hash(event.id)]) if event.shared and not is_new else None
                self._groups[owner or number].events.append(event)
        for number in [number for number in self._groups if register.settled(number) != number]:
            piece = self._groups.pop(number)
            self._groups[register.settled(number)].events += [*piece.events, Alias(at=piece.start, id=piece.key)]

    def newest_first(self) -> list[RunEvents]:
        """Return the runs in the order of their starts."""
        return sorted((group for group in self._groups.values() if group.events), key=lambda group: -group.start)


def is_turn(run: Run) -> bool:
    """Tell whether a run is more than stray events, or a subagent's work whose parent is not known."""
    work = [*(call.is_main for call in run.calls), *(not step.parent for step in run.steps)]
    return any(work) or (bool(run.summary.session_id) and not (run.started.rank and work))


def whole_runs(db: Database, source: AgentSource, session_id: str, files: list[str]) -> Iterator[Run]:
    """Fold a conversation's runs, newest first, reading only as far back as they are asked for.

    `files` are its own and then its subagents'. A run's id is its key, and it is neither priced nor redacted.
    """
    path, length, given = files[0], FIRST_BYTES, set[str]()
    while True:
        groups, unread, is_all = RunSorter(db), files[1:], True
        if isinstance(source, JsonLinesSource) and length < stamp(path).size:
            results, is_all = source.read_end(Path(path), stamp(path).size - length), False
        else:
            results = source.read_conversation(Path(path), session_id, None)
        _add_readable(groups, results)
        for group in groups.newest_first():
            if group.key in given or not (group.has_prompt or is_all):
                continue
            for file in [file for file in unread if stamp(file).written >= group.start]:
                _add_readable(groups, source.read_conversation(Path(file), session_id, None))
                unread.remove(file)
            if is_turn(run := fold(group.key, group.events)):
                given.add(group.key)
                yield run
        if is_all:
            return
        length *= GROWTH


def _add_readable(groups: RunSorter, results: Iterable[ReadResult]) -> None:
    with suppress(Unreadable, RecursionError):
        for result in results:
            groups.add(result.batch)

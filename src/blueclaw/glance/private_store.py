"""Reads one conversation's history into a store of its own, so that the user's store stays as it is.

The glance and the guard get runs from the same cursors, the same merging and the same fold as an import does.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from blueclaw.glance.rates import RateCache
from blueclaw.record.events import Batch, CallEnded, Event, RunStarted, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.record.run import Run, Summary
from blueclaw.sources.base import AgentSource, Unreadable
from blueclaw.sources.jsonl import JsonLinesSource
from blueclaw.sources.live import stamp
from blueclaw.store import cursors, intake, prices
from blueclaw.store.store import Store

WHOLE_RUNS = 20  # of those that one read finds. Earlier ones are only needed for their cost
FIRST_BYTES, GROWTH = 250_000, 8


class Latest(NamedTuple):
    """A conversation's latest run."""

    key: str
    run: Run
    events: list[Event]


class PrivateStore:
    """The runs of one conversation."""

    def __init__(self, folder: Path, users: Store) -> None:
        """`users` is the user's store, whose prices and redactor it takes."""
        self.store = Store(folder, users.redactor)
        self.store.db.rows("PRAGMA synchronous=OFF")  # it is only a cache
        for (machine, project), rates in prices.by_folder(users.db).items():
            prices.save(self.store.db, project if machine == users.db.machine else f"{machine}:{project}", rates)

    def close(self) -> None:
        """Close the store."""
        self.store.close()

    def read(self, source: AgentSource, session_id: str, stamps: dict[str, str], rates: RateCache) -> bool:
        """Take in what these files have gained, and say whether all of them could be read."""
        store, is_whole = self.store, True
        known = cursors.stamps(store.db)
        for path, mark in stamps.items():
            name = path.encode(errors="backslashreplace").decode()
            if known.get(name) == mark:
                continue
            batch: Batch = {}
            cursor, thinned = None, 0
            try:
                for result in source.read_conversation(Path(path), session_id, cursors.state(store.db, name)):
                    cursor = result.cursor
                    for key, events in result.batch.items():
                        batch.setdefault(key, []).extend(events)
                    for key in list(batch)[thinned:-WHOLE_RUNS]:
                        batch[key], thinned = list(_without_content(batch[key])), thinned + 1
            except (Unreadable, RecursionError):
                is_whole = False
                continue
            reached = {name: (mark, msgspec.msgpack.encode(store.redactor(cursor)) if cursor else b"")}
            store.commit(intake.prepare(batch, store.redactor, None, rates.tiers), imported=True, reached=reached)
        return is_whole

    def latest(self, summaries: list[Summary]) -> Latest | None:
        """Return the newest of these runs that is more than a subagent's work whose parent is not known."""
        for summary in summaries:
            run, events = self.store.run_and_events(summary.run_id, messages=False)
            work = [*(call.is_main for call in run.calls), *(not step.parent for step in run.steps)]
            if not run.started.rank or not work or any(work):
                return Latest(self.store.key_of(summary.run_id), run, list(events.values()))
        return None


def last_runs(source: JsonLinesSource, path: str, length: int) -> Iterator[Latest]:
    """Fold the runs in a file's last bytes, newest first, without redaction or prices. Their ids are their keys."""
    batch: Batch = {}
    with suppress(Unreadable, RecursionError):
        for result in source.read_end(Path(path), stamp(path).size - length):
            for key, events in result.batch.items():
                batch.setdefault(key, []).extend(events)
    for key, events in reversed(batch.items()):
        if any(isinstance(event, RunStarted | CallEnded | StepStarted) for event in events):
            yield Latest(key, fold(key, events), events)


def whole_runs(source: JsonLinesSource, path: str) -> Iterator[Latest]:
    """Fold a file's runs, newest first, reading only as far back as they are asked for."""
    length, given = FIRST_BYTES, set[str]()
    while True:
        is_all = length >= stamp(path).size
        for found in last_runs(source, path, length):
            if found.run.started.rank and not is_all:  # its start lies further back
                break
            if found.key not in given:
                given.add(found.key)
                yield found
        if is_all:
            return
        length *= GROWTH


def _without_content(events: list[Event]) -> Iterator[Event]:
    for event in events:
        if type(event) is CallEnded:
            yield replace(event, reply=())
        elif not isinstance(event, StepStarted | StepEnded):
            yield event

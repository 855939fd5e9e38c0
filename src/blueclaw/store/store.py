"""Append, read, follow and purge."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from blueclaw.errors import UsageError
from blueclaw.record.clock import DAY, now
from blueclaw.record.events import Acknowledged, Batch, Event, Process, StepEnded
from blueclaw.record.prices import PriceBook
from blueclaw.record.query import Filter
from blueclaw.record.redaction import Redactor
from blueclaw.record.rules import Rules
from blueclaw.record.run import ConversationKey, Run, Summary
from blueclaw.store import (
    conversations,
    cursors,
    hosts,
    identity,
    intake,
    liveness,
    log,
    lookup,
    prices,
    purging,
    queries,
    rules,
    search,
    snapshots,
)
from blueclaw.store.catalogue import EVERYTHING, Catalogue
from blueclaw.store.codec import key_hash
from blueclaw.store.conditions import Sql
from blueclaw.store.connecting import connect
from blueclaw.store.database import PATIENCE, ConnectionLost, Database, UnreadableRun, Unwritable
from blueclaw.store.hosts import HostReport
from blueclaw.store.intake import Arrival
from blueclaw.store.people import this_user
from blueclaw.store.reading import Judge

LAST = "last"


class StoredRun(NamedTuple):
    """An audited run, with its events, its key, and the hashes of every key that it is known by."""

    run: Run
    events: log.Numbered
    key: str
    hashes: list[int]


class Store(Catalogue):
    """The record of every run."""

    def __init__(
        self,
        home: Path | None,
        redactor: Redactor | None = None,
        *,
        url: str | None = None,
        judge: Judge | None = None,
        db: Database | None = None,
        patience: float = PATIENCE,
    ) -> None:
        """In SQLite, or at PostgreSQL's `url`. With no home, nothing is kept. With no judge, nothing is audited.

        `patience` is how many seconds to wait for a PostgreSQL server that is away.
        """
        super().__init__(db or connect(home, url, patience), judge, self._is_held)
        self.home, self.redactor, self._judge = home, redactor or Redactor(), judge
        self.present_project: Callable[[], str | None] = lambda: None  # whose runs `last` prefers
        self._life: liveness.LifeLock | None = None
        self._readers: list[Store] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close it, and its readers."""
        for reader in self._readers:
            reader.close()
        self.db.close()
        if self._life:
            self._life.release()

    def reader(self) -> Store:
        """The same store on a connection of its own, so that neither waits for the other. It closes with this one."""
        self._readers.append(Store(self.home, self.redactor, judge=self._judge, db=self.db.another()))
        return self._readers[-1]

    # Writing

    def this_process(self) -> Process | None:
        """Goes into a run's first event, so that readers can tell a crash from a long step."""
        with liveness.STARTING:
            if self.home and (self._life is None or self._life.process.pid != os.getpid()):
                self._life = liveness.LifeLock(self.home)
        return self._life.process if self._life else None

    def append(
        self, batch: Batch, summarize: bool = False, imported: bool = False, owner: str | None = None
    ) -> dict[str, str]:
        """The one write path: checks, prices, redacts and commits. Returns the ids of the runs that changed, by key.

        Without `summarize`, the next reader brings the summaries up to date.
        """
        arrivals = intake.prepare(batch, self.redactor, self.caches.reading() if summarize else None)
        return self.commit(arrivals, imported, summarize, owner)

    def commit(
        self,
        arrivals: list[Arrival],
        imported: bool,
        summarize: bool = False,
        owner: str | None = None,
        reached: dict[str, tuple[str, bytes]] | None = None,
        revive: bool = False,
    ) -> dict[str, str]:
        """The second half of `append`. The files' cursors in `reached` move only together with the events.

        What was purged is passed over, unless `revive` is set.
        """

        def attempt() -> intake.Committed:
            with self.db.transaction():
                if reached:
                    cursors.save(self.db, reached)
                return intake.commit(self.db, arrivals, identity.Origin(owner or this_user(), imported), revive)

        try:
            done = attempt()
        except ConnectionLost:  # storing an event twice changes nothing
            done = attempt()
        with suppress(Unwritable):  # the events are safe, and a reader can make their caches
            if done.documents:
                position = min(document.until for document in done.documents.values())
                search.index_of(self.db).add(done.documents, position)
            if summarize and done.runs:
                self.caches.summarise(index=True, only=done.runs)
                self.caches.audit(Sql("run IN ?", [done.runs]))
        return done.changed

    def acknowledge(self, run_id: str, finding_ids: Iterable[str], who: str, note: str | None) -> None:
        """Record that someone has seen these findings."""
        at = now()
        acks: list[Event] = [Acknowledged(at=at, id=id, part=str(at), who=who, note=note) for id in finding_ids]
        self.append({self.key_of(run_id): acks}, summarize=True)

    def refresh(self, index: bool = False) -> None:
        """Bring every summary and audit up to date, and with `index` the search index too, ahead of a query.

        A long run that is still going and has grown only a little is left for that query.
        """
        self.caches.summarise(index, ahead=True)
        self.caches.audit()

    def rebuild(self) -> None:
        """Make every summary, every audit and the index again from the events."""
        self.caches.clear()
        self.refresh(index=True)

    # Finding what a person typed

    def find(self, typed: str) -> str | ConversationKey:
        """The id of the run, or else the conversation, that an id, the beginning of one, or `last` names."""
        typed = typed.encode(errors="replace").decode()
        if typed == LAST or self.db.value("SELECT 1 FROM runs WHERE run_id = ?", (typed,)):
            return self._find_run(typed)[1]
        db = self._summarised().db
        found = lookup.conversation(db, typed, whole_id=True) or lookup.run(db, typed) or lookup.conversation(db, typed)
        if not found:
            raise UsageError(f"No run or conversation has the id {typed!r}. `blueclaw trace list` shows the ids.")
        return found if isinstance(found, ConversationKey) else found[1]

    def find_conversation(self, typed: str) -> ConversationKey:
        """The conversation that an id, or the beginning of one, names."""
        if key := lookup.conversation(self._summarised().db, typed.encode(errors="replace").decode()):
            return key
        raise UsageError(f"No conversation has the id {typed!r}. `blueclaw trace list --by session` shows the ids.")

    def turns_of(self, typed: str) -> list[Summary]:
        """The one run that an id names, or all those of the conversation that it names, oldest first."""
        found = self.find(typed)
        return self.turns(found) if isinstance(found, ConversationKey) else [self.run(found).summary]

    def preferring_here(self, where: Filter) -> Filter:
        """The filter, narrowed to the present project if it has a matching run."""
        if (project := self.present_project()) is None:
            return where
        narrowed = (replace(where, exact_project=project), replace(where, begun_in=os.path.realpath(os.curdir)))
        return next((each for each in narrowed if self.summaries(each, 1)), where)

    def _find_run(self, typed: str) -> tuple[int, str]:
        if typed == LAST:
            if not (newest := self.summaries(self.preferring_here(EVERYTHING), 1)):
                raise UsageError("No runs are recorded yet. `blueclaw demo` makes one.")
            typed = newest[0].run_id
        typed = typed.encode(errors="replace").decode()
        if found := lookup.run(self.db, typed):
            return found
        if key := lookup.conversation(self._summarised().db, typed):
            turns = f"`blueclaw trace list --session {key.session_id}` lists its turns"
            raise UsageError(f"{typed!r} is a conversation, and this takes one run. {turns}.")
        raise UsageError(f"No run has the id {typed!r}. `blueclaw trace list` shows the ids.")

    # Reading runs

    def run(self, reference: str, messages: bool = False) -> Run:
        """Takes an id, a unique prefix of one, or `last`. What models were sent comes only with `messages`."""
        return self.run_and_events(reference, messages)[0]

    def run_and_events(self, reference: str, messages: bool) -> tuple[Run, log.Numbered]:
        """A run with the events that it was folded from. Raises UnreadableRun if they are damaged."""
        for _ in range(2):  # it may be merged into another just now
            (n, run_id), damaged = self._find_run(reference), set[int]()
            if found := self._audited([n], messages, damaged):
                return found[n]
            if damaged:
                raise UnreadableRun(run_id)
        raise UsageError(f"The run {reference} has just been purged.")

    def read_runs(self, numbers: list[int], messages: bool) -> dict[int, StoredRun]:
        """Several runs at once, by number. Those that are purged or unreadable are left out."""
        keys = dict(self.db.rows("SELECT n, key FROM runs WHERE n IN ?", (numbers,)))
        hashes: dict[int, list[int]] = {n: [] for n in numbers}
        for n, hashed in self.db.rows("SELECT run, hash FROM run_keys WHERE run IN ?", (numbers,)):
            hashes[n].append(hashed)
        found = self._audited(numbers, messages)
        return {n: StoredRun(*found[n], keys[n], hashes[n]) for n in numbers if n in found and n in keys}

    def conversation_runs(self, where: Filter) -> Iterator[list[Run]]:
        """The matching runs, one conversation at a time, each oldest first."""
        for runs in conversations.page(self._current(where, None).db, where).values():
            found = self._audited(runs, messages=False)
            if turns := [found[n][0] for n in runs if n in found]:
                yield turns
        self._name_unreadable(self.db)

    def for_export(self, reference: str, redactor: Redactor, messages: bool = True) -> tuple[Run, list[Event]]:
        """A run and its events, redacted again. The audit is made afresh, since a finding can quote half a secret."""
        stored, numbered = self.run_and_events(reference, messages)
        reading = self.caches.reading()

        def redacted(run: Run, events: list[Event]) -> Run:
            machine = self.db.value("SELECT machine FROM runs WHERE run_id = ?", (run.summary.run_id,))
            gone = run.summary.status == "crashed" or (False if run.summary.status == "running" else None)
            if not (again := reading.folded(run.summary.run_id, events, gone, machine)):
                raise UnreadableRun(run.summary.run_id)
            again.summary.owner = run.summary.owner
            return again

        def fetch(n: int) -> Run | None:
            found = self.caches.fold([n], reading).get(n)
            return redacted(found.run, redactor.each([*found.events.values()])) if found else None

        events = redactor.each([*numbered.values()])
        run = redacted(stored, events)
        reading.audit(run, lambda: self._summarised().earlier(stored, fetch))
        return run, events

    def earlier(self, run: Run) -> Iterator[Run]:
        """The conversation before this run, newest first, read only as far as it is needed."""
        caches = self._summarised()
        yield from caches.earlier(run, partial(caches.one, caches.reading()))

    def events(self, reference: str) -> tuple[str, list[Event]]:
        """A run's key and all its events."""
        (n, run_id), damaged = self._find_run(reference), set[int]()
        events = log.read(self.db, [n], True, damaged)[n]
        if damaged:
            raise UnreadableRun(run_id)
        return self.key_of(run_id), [*events.values()]

    def step_outcome(self, run_id: str, step_id: str) -> StepEnded | None:
        """How one step ended, without reading the rest of its run."""
        sql = "SELECT body FROM events JOIN runs ON n = run WHERE run_id = ? AND events.key = ?"
        body = self.db.value(sql, (run_id, key_hash(StepEnded(at=0, id=step_id, status="success").key)))
        event = log.decode(body) if body else None
        return event if isinstance(event, StepEnded) else None

    def _audited(
        self, runs: list[int], messages: bool, damaged: set[int] | None = None
    ) -> dict[int, tuple[Run, log.Numbered]]:
        reading, damaged = self.caches.reading(), set() if damaged is None else damaged
        with self.db.transaction(write=False):
            cached, folded = queries.cached_audits(self.db, runs), self.caches.fold(runs, reading, messages, damaged)
        with suppress(Unwritable):
            self.caches.recheck(damaged)
        # One that seems to have crashed may have ended just after the moment that the transaction saw.
        if doubtful := [n for n, each in folded.items() if each.gone and n not in cached]:
            folded.update(self.caches.fold(doubtful, reading, messages))
        for n, (run, _, _) in folded.items():
            if n in cached:
                run.set_audit(cached[n])
            else:
                reading.audit(run, partial(self.earlier, run))
        return {n: (run, events) for n, (run, events, _) in folded.items()}

    # What the store knows about a run

    def key_of(self, run_id: str) -> str:
        """The key under which more events can be added to the run."""
        return str(self.db.value("SELECT key FROM runs WHERE run_id = ?", (run_id,)))

    def id_of(self, key: str) -> str | None:
        """The id of the run that has this key, alias or shared id."""
        sql = "SELECT run_id FROM run_keys JOIN runs ON n = run WHERE hash = ?"
        run_id: str | None = self.db.value(sql, (key_hash(key),))
        return run_id

    def is_own(self, run_id: str) -> bool:
        """Recorded here by blueclaw's agent, so what it says about this machine can be believed."""
        sql = "SELECT 1 FROM runs WHERE run_id = ? AND imported = 0 AND machine = ?"
        return bool(self.db.value(sql, (run_id, self.db.machine)))

    def own_workspace(self, run: Run) -> Path | None:
        """The run's workspace, if it was recorded here. An imported record could name any folder."""
        return Path(run.started.workspace) if run.started.workspace and self.is_own(run.summary.run_id) else None

    def price_book(self, project: str | None) -> PriceBook:
        """The prices for runs begun in this folder."""
        return prices.book(prices.by_folder(self.db), self.db.machine, project)

    def rules(self) -> Rules:
        """What all folders' configs add to the audit."""
        return rules.combined(self.db)

    def hosts(self) -> list[HostReport]:
        """What other machines last said of their open conversations."""
        return hosts.reports(self.db)

    # Following

    def position(self) -> int:
        """A number that grows with every event."""
        return log.position(self.db)

    def follow(self, position: int) -> tuple[int, list[str]]:
        """The new position, and the runs that have grown since the old one."""
        run = self.db.unindexed("run")
        rows = self.db.rows(
            f"SELECT run_id, newest FROM (SELECT {run} AS grown, max(seq) AS newest FROM events WHERE seq > ?"
            f" GROUP BY {run}) AS latest JOIN runs ON n = grown ORDER BY newest",
            (position,),
        )
        return rows[-1][1] if rows else position, [run_id for run_id, _ in rows]

    def abandoned(self, run_ids: Iterable[str]) -> list[str]:
        """Those of these running runs whose process is gone."""
        rows = self.db.rows("SELECT n, run_id, machine, gone FROM runs WHERE run_id IN ?", ([*run_ids],))
        starts = log.starts(self.db, [row[0] for row in rows])
        return [
            run_id
            for n, run_id, machine, was_gone in rows
            if n in starts and self.caches.is_gone([starts[n]], machine, was_gone)
        ]

    def deletions(self) -> int:
        """A number that changes with every purge."""
        return int(self.db.value("SELECT coalesce(max(n), 0) FROM journal"))

    def _is_held(self, lock: str) -> bool:
        return self.home is not None and liveness.is_held(self.home, lock)

    # Purging

    def older_than(self, days: float, where: Filter) -> list[Summary]:
        """What a purge takes, stray log lines and unreadable runs included. A run that is still going stays."""
        where = replace(where, before=now() - round(days * DAY))
        caches = self._current(where, lambda _: [])
        old = queries.summaries(caches.db, queries.page(caches.db, where, None, 0), caches.audited)
        found = [*old.values(), *purging.unlisted(caches.db, where)]
        return [summary for summary in found if summary.status != "running"]

    def delete(self, run_ids: list[str], who: str | None = None, why: str = "purge") -> None:
        """Remove runs for good, with their snapshots, and say so in the audit log."""
        purging.purge(self.db, run_ids, who or this_user(), why)
        snapshots.forget(self.home, self.db.name, run_ids)

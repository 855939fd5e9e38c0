"""Append, query, follow."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from msgspec.structs import replace

from blueclaw.errors import UsageError
from blueclaw.record.clock import DAY, now
from blueclaw.record.events import Acknowledged, Batch, Event, Process, RunStarted, StepEnded
from blueclaw.record.facts import UNKNOWN_SOURCE
from blueclaw.record.prices import PriceBook
from blueclaw.record.query import Aggregates, Filter, Grouping
from blueclaw.record.redaction import Redactor
from blueclaw.record.rules import Rules
from blueclaw.record.run import Audited, Run, Summary
from blueclaw.store import (
    cursors,
    hosts,
    identity,
    intake,
    journal,
    liveness,
    log,
    prices,
    queries,
    rules,
    search,
    summaries,
)
from blueclaw.store.caches import Caches
from blueclaw.store.codec import key_hash
from blueclaw.store.database import ConnectionLost, Database, chunks, connect
from blueclaw.store.hosts import HostReport
from blueclaw.store.intake import Arrival
from blueclaw.store.people import this_user
from blueclaw.store.reading import Judge

EVERYTHING = Filter()
E = TypeVar("E", bound=Event)


class Store:
    def __init__(
        self,
        home: Path | None,
        redactor: Redactor | None = None,
        *,
        url: str | None = None,
        judge: Judge | None = None,
        db: Database | None = None,
    ) -> None:
        """In SQLite, or at PostgreSQL's `url`. With no home, nothing is kept. With no judge, nothing is audited."""
        self.db = db or connect(home, url)
        self.redactor = redactor or Redactor()
        self.caches = Caches(self.db, judge, self._is_held)
        self._home, self._judge = home, judge
        self._life: liveness.LifeLock | None = None
        self._readers: list[Store] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for reader in self._readers:
            reader.close()
        self.db.close()
        if self._life:
            self._life.release()

    def reader(self) -> Store:
        """The same store on a connection of its own, so that neither waits for the other. It closes with this one."""
        self._readers.append(Store(self._home, self.redactor, judge=self._judge, db=self.db.another()))
        return self._readers[-1]

    def this_process(self) -> Process | None:
        """Goes into a run's first event, so that readers can tell a crash from a long step."""
        with liveness.STARTING:
            if self._home and (self._life is None or self._life.process.pid != os.getpid()):
                self._life = liveness.LifeLock(self._home)
        return self._life.process if self._life else None

    def append(
        self, batch: Batch, summarize: bool = False, imported: bool = False, owner: str | None = None
    ) -> dict[str, str]:
        """The one write path: prices, redacts and commits. Returns the ids of the runs that changed, by key.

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
    ) -> dict[str, str]:
        """The second half of `append`. The files' cursors in `reached` move only together with the events."""

        def attempt() -> intake.Committed:
            with self.db.transaction():
                if reached:
                    cursors.save(self.db, reached)
                return intake.commit(self.db, arrivals, identity.Origin(owner or this_user(), imported))

        try:
            done = attempt()
        except ConnectionLost:  # storing an event twice changes nothing
            done = attempt()
        if done.documents:
            search.index_of(self.db).add(done.documents, min(document.until for document in done.documents.values()))
        if summarize and done.runs:
            self.caches.summarise(index=True, only=done.runs)
            self.caches.audit("SELECT n FROM runs WHERE n IN ?", (done.runs,))
        return done.changed

    def run(self, reference: str, messages: bool = False) -> Run:
        """Takes an id, a unique prefix of one, or `last`. What models were sent comes only with `messages`."""
        return self.run_and_events(reference, messages)[0]

    def run_and_events(self, reference: str, messages: bool) -> tuple[Run, log.Numbered]:
        n, reading = self._find(reference), self.caches.reading()
        with self.db.transaction(write=False):
            cached, folded = queries.cached_audit(self.db, n), self.caches.fold([n], reading, messages)
        if n not in folded or (folded[n].run.summary.status == "crashed" and cached is None):
            folded = self.caches.fold([self._find(reference)], reading, messages)  # merged or ended just now?
        if not folded:
            raise UsageError(f"The run {reference} has just been purged.")
        ((run, events, _),) = folded.values()
        if cached is None:
            reading.audit(run, lambda: self.earlier(run))
        else:
            run.set_audit(cached)
        return run, events

    def earlier(self, run: Run) -> Iterator[Run]:
        """The conversation before this run, newest first, read only as far as it is needed."""
        return self.caches.earlier(run)

    def events(self, reference: str) -> tuple[str, list[Event]]:
        """A run's key and all its events."""
        n = self._find(reference)
        return self.db.value("SELECT key FROM runs WHERE n = ?", (n,)), [*log.read(self.db, [n], True)[n].values()]

    def hashes_of(self, run_id: str) -> list[int]:
        """Of every key that the run is known by."""
        return self.db.column("SELECT hash FROM run_keys JOIN runs ON n = run WHERE run_id = ?", (run_id,))

    def key_of(self, run_id: str) -> str:
        return str(self.db.value("SELECT key FROM runs WHERE run_id = ?", (run_id,)))

    def id_of(self, key: str) -> str | None:
        sql = "SELECT run_id FROM run_keys JOIN runs ON n = run WHERE hash = ?"
        run_id: str | None = self.db.value(sql, (key_hash(key),))
        return run_id

    def is_own(self, run_id: str) -> bool:
        """Recorded here by blueclaw's agent, so what it says about this machine can be believed."""
        sql = "SELECT 1 FROM runs WHERE run_id = ? AND imported = 0 AND machine = ?"
        return bool(self.db.value(sql, (run_id, self.db.machine)))

    def own_workspace(self, run: Run) -> Path | None:
        """An imported record could name any folder."""
        return Path(run.started.workspace) if run.started.workspace and self.is_own(run.summary.run_id) else None

    def abandoned(self, run_ids: Iterable[str]) -> list[str]:
        """Those of these unfinished runs whose process is gone."""
        rows = self.db.rows("SELECT run_id, machine, gone FROM runs WHERE run_id IN ?", ([*run_ids],))
        return [
            run_id
            for run_id, machine, was_gone in rows
            if (started := self._event(run_id, RunStarted(at=0, source="")))
            and self.caches.is_gone([started], machine, was_gone)
        ]

    def step_outcome(self, run_id: str, step_id: str) -> StepEnded | None:
        return self._event(run_id, StepEnded(at=0, id=step_id, status="success"))

    def summaries(self, where: Filter = EVERYTHING, limit: int | None = None, offset: int = 0) -> list[Summary]:
        """Newest first."""
        self._refresh_for(where, limit, offset)
        return queries.summaries(self.db, where, limit, offset)

    def older_than(self, days: float, where: Filter) -> list[Summary]:
        """What a purge takes: a run that is still going stays."""
        before = now() - round(days * DAY)
        old = self.summaries(replace(where, before=before))
        # Stray log lines make no run, and so have no summary, but may hold content all the same.
        if not where.own and where.source in (None, UNKNOWN_SOURCE):
            for runs in chunks(
                self.db.column("SELECT n FROM runs WHERE NOT EXISTS (SELECT 1 FROM facts WHERE run = n)")
            ):
                strays = (each.run.summary for each in self.caches.fold(runs, self.caches.reading()).values())
                old += [stray for stray in strays if stray.start < before and where.owner in (None, stray.owner)]
        return [summary for summary in old if summary.status != "running"]

    def count(self, where: Filter = EVERYTHING) -> int:
        self._refresh_for(where, limit=0)
        return queries.count(self.db, where)

    def audits(self, where: Filter = EVERYTHING) -> list[Audited]:
        """Newest first."""
        self._refresh_for(where)
        return queries.audits(self.db, where)

    def aggregates(self, where: Filter = EVERYTHING, by: Grouping | None = None) -> Aggregates:
        self._refresh_for(where)
        with self.db.transaction(write=False):
            return queries.aggregates(self.db, where, by)

    def acknowledge(self, run_id: str, finding_ids: Iterable[str], who: str, note: str | None) -> None:
        at = now()
        acks: list[Event] = [Acknowledged(at=at, id=id, part=str(at), who=who, note=note) for id in finding_ids]
        self.append({self.key_of(run_id): acks}, summarize=True)

    def position(self) -> int:
        return log.position(self.db)

    def follow(self, position: int) -> tuple[int, list[str]]:
        """The new position, and the runs that have grown since the old one."""
        rows = self.db.rows(
            "SELECT run_id, newest FROM (SELECT +run AS grown, max(seq) AS newest FROM events WHERE seq > ?"
            " GROUP BY +run) AS latest JOIN runs ON n = grown ORDER BY newest",
            (position,),
        )
        return rows[-1][1] if rows else position, [run_id for run_id, _ in rows]

    def price_book(self, project: str | None) -> PriceBook:
        return prices.book(prices.by_folder(self.db), self.db.machine, project)

    def rules(self) -> Rules:
        return rules.combined(self.db)

    def hosts(self) -> list[HostReport]:
        return hosts.reports(self.db)

    def delete(self, run_ids: list[str], who: str | None = None, why: str = "purge") -> None:
        """Removes runs for good, from the tables and the index, and says so in the audit log."""
        for chunk in chunks(run_ids):
            with self.db.transaction():
                rows = self.db.rows("SELECT n, run_id, imported FROM runs WHERE run_id IN ?", (chunk,))
                runs, found = [n for n, _, _ in rows], [run_id for _, run_id, _ in rows]
                if any(imported for _, _, imported in rows):
                    cursors.forget_content(self.db)
                summaries.outdate_later_audits(self.db, runs)
                summaries.delete(self.db, runs)
                search.index_of(self.db).remove(runs)
                log.delete(self.db, runs)
                if found:
                    journal.write(
                        self.db, who or this_user(), why, f"{len(found)} run{'s' * (len(found) > 1)}", run_ids=found
                    )
        self.db.scrub()

    def rebuild(self) -> None:
        """Makes every summary, every audit and the index again from the events."""
        self.caches.rebuild()

    def refresh(self, index: bool = False) -> None:
        self.caches.summarise(index)
        self.caches.audit()

    def _refresh_for(self, where: Filter, limit: int | None = None, offset: int = 0) -> None:
        self.caches.summarise(index=where.text is not None)
        shown = (None, 0) if where.finding else (limit, offset)
        self.caches.audit(*queries.page(self.db, replace(where, finding=None), *shown))

    def _event(self, run_id: str, like: E) -> E | None:
        sql = "SELECT body FROM events JOIN runs ON n = run WHERE run_id = ? AND events.key = ?"
        event = log.decode(body) if (body := self.db.value(sql, (run_id, key_hash(like.key)))) else None
        return event if isinstance(event, type(like)) else None

    def _is_held(self, lock: str) -> bool:
        return self._home is not None and liveness.is_held(self._home, lock)

    def _find(self, reference: str) -> int:
        if reference == "last":
            if not (newest := self.summaries(limit=1)):
                raise UsageError("No runs are recorded yet. Try `blueclaw demo`.")
            reference = newest[0].run_id
        reference = reference.encode(errors="replace").decode()
        rows = self.db.rows(
            "SELECT n, run_id FROM runs WHERE run_id BETWEEN ? AND ? ORDER BY run_id LIMIT 6",
            (reference, reference + "\U0010ffff"),
        )
        rows = rows or identity.merged_into(self.db, reference)
        if not rows or not reference:
            raise UsageError(f"No run has the id {reference!r}. `blueclaw trace list` shows the ids.")
        if len(rows) > 1 and rows[0][1] != reference:
            examples = ", ".join(run_id for _, run_id in rows[:5]) + (", …" if len(rows) > 5 else "")
            raise UsageError(f"Several runs begin with {reference!r}: {examples}")
        return int(rows[0][0])

"""Append, query, follow."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from blueclaw.errors import UsageError
from blueclaw.record.events import Batch, Event, Process, RunEnded, RunStarted, StepEnded
from blueclaw.record.prices import PriceBook
from blueclaw.record.query import Aggregates, Filter, Grouping
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run, Summary
from blueclaw.store import cursors, identity, intake, liveness, log, prices, queries, search, summaries
from blueclaw.store.codec import key_hash
from blueclaw.store.database import Database
from blueclaw.store.intake import Arrival
from blueclaw.store.log import STALE_INDEX, STALE_SUMMARY

FILE_NAME = "store.db"
RUNS_A_TRANSACTION = 200
EVERYTHING = Filter()
T = TypeVar("T")
E = TypeVar("E", bound=Event)


class Store:
    def __init__(self, home: Path | None, redactor: Redactor | None = None) -> None:
        """With no home, nothing is kept."""
        self.db = Database(home / FILE_NAME if home else None)
        self.redactor = redactor or Redactor()
        self._locks = home.absolute() / "live" if home else None
        self._life: liveness.LifeLock | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()
        if self._life:
            self._life.release()

    def this_process(self) -> Process | None:
        """Goes into a run's first event, so that readers can tell a crash from a long step."""
        with self.db.transaction(write=False):
            if self._locks and (self._life is None or self._life.process.pid != os.getpid()):
                self._life = liveness.LifeLock(self._locks)
        return self._life.process if self._life else None

    def append(self, batch: Batch, summarize: bool = False, imported: bool = False) -> dict[str, str]:
        """The one write path: prices, redacts and commits. Returns the ids of the runs that changed, by key.

        Without `summarize`, the next reader brings the summaries up to date.
        """
        known_prices = prices.by_folder(self.db) if summarize else None
        return self.commit(intake.prepare(batch, self.redactor, known_prices), imported, summarize)

    def commit(self, arrivals: list[Arrival], imported: bool, summarize: bool = False) -> dict[str, str]:
        """The second half of `append`, for when another process has done the first."""
        with self.db.transaction():
            changed, outdated = intake.commit(self.db, arrivals, imported)
            self._refresh_runs(sorted(outdated) if summarize else [], STALE_SUMMARY | STALE_INDEX)
        return changed

    def run(self, reference: str, messages: bool = False) -> Run:
        """Takes an id, a unique prefix of one, or `last`. What models were sent comes only with `messages`."""
        n, run_id = self._find(reference)
        events = list(log.read(self.db, n, messages).values())
        gone = self._writer_is_gone(events)
        if gone:  # it may have finished between the read and the check
            events = list(log.read(self.db, n, messages).values())
        return intake.folded(run_id, events, prices.by_folder(self.db), gone)

    def events(self, reference: str) -> tuple[str, list[Event]]:
        """A run's key and all its events."""
        n, _ = self._find(reference)
        return self.db.value("SELECT key FROM runs WHERE n = ?", (n,)), [*log.read(self.db, n, True).values()]

    def key_of(self, run_id: str) -> str:
        return str(self.db.value("SELECT key FROM runs WHERE run_id = ?", (run_id,)))

    def is_own(self, run_id: str) -> bool:
        """Recorded here by blueclaw's agent, so what it says about this machine can be believed."""
        return bool(self.db.value("SELECT NOT imported FROM runs WHERE run_id = ?", (run_id,)))

    def abandoned(self, run_ids: Iterable[str]) -> list[str]:
        """Those of these unfinished runs whose process is gone."""
        starts = {run_id: self._event(run_id, RunStarted(at=0, source="")) for run_id in run_ids}
        return [run_id for run_id, started in starts.items() if started and self._writer_is_gone([started])]

    def step_outcome(self, run_id: str, step_id: str) -> StepEnded | None:
        return self._event(run_id, StepEnded(at=0, id=step_id, status="success"))

    def summaries(self, where: Filter = EVERYTHING, limit: int | None = None) -> list[Summary]:
        """Newest first."""
        self.refresh(index=where.text is not None)
        return queries.summaries(self.db, where, limit)

    def aggregates(self, where: Filter = EVERYTHING, by: Grouping | None = None) -> Aggregates:
        self.refresh()
        with self.db.transaction(write=False):
            return queries.aggregates(self.db, where, by)

    def position(self) -> int:
        return int(self.db.value("SELECT coalesce(max(seq), 0) FROM events"))

    def follow(self, position: int) -> tuple[int, list[str]]:
        """The new position, and the runs that have grown since the old one."""
        rows = self.db.rows(
            "SELECT run_id, newest FROM (SELECT run, max(seq) AS newest FROM events WHERE seq > ? GROUP BY +run)"
            " JOIN runs ON n = run ORDER BY newest",
            (position,),
        )
        return rows[-1][1] if rows else position, [run_id for run_id, _ in rows]

    def price_book(self, project: str | None) -> PriceBook:
        return prices.book(prices.by_folder(self.db), project)

    def delete(self, run_ids: list[str]) -> None:
        """Removes runs for good: from the tables, the index, the file and the write-ahead log."""
        for chunk in _chunks(run_ids):
            with self.db.transaction():
                sql = "SELECT n, indexed_seq FROM runs WHERE run_id = ?"
                rows = [row for run_id in chunk for row in self.db.rows(sql, (run_id,))]
                if not all(map(self.is_own, chunk)):
                    cursors.forget_content(self.db)
                for n, indexed_seq in rows:
                    summaries.delete(self.db, n)
                    search.remove(self.db, n, indexed_seq, log.read(self.db, n))
                log.delete(self.db, [n for n, _ in rows])
        self.db.script(
            "INSERT INTO search (search) VALUES ('optimize');PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        )

    def rebuild(self) -> None:
        """Makes every summary and the index again from the events."""
        with self.db.transaction():
            self.db.rows("INSERT INTO search (search) VALUES ('delete-all')")
            self.db.rows("UPDATE runs SET stale = ?, indexed_seq = 0", (STALE_SUMMARY | STALE_INDEX,))
        self.refresh(index=True)

    def refresh(self, index: bool = False) -> None:
        wanted = STALE_SUMMARY | (STALE_INDEX if index else 0)
        stale = {n for (n,) in self.db.rows("SELECT n FROM runs WHERE stale > 0 AND stale & ?", (wanted,))}
        live = self.db.rows("SELECT run, lock, heard FROM facts WHERE heard IS NOT NULL")
        stale.update(n for n, lock, heard in live if (not self._is_held(lock) if lock else intake.is_silent(heard)))
        for chunk in _chunks(sorted(stale)):
            with self.db.transaction():
                self._refresh_runs(chunk, wanted)

    def _refresh_runs(self, runs: list[int], wanted: int) -> None:
        known_prices = prices.by_folder(self.db) if runs else {}
        for n in runs:
            for stale, indexed_seq in self.db.rows("SELECT stale, indexed_seq FROM runs WHERE n = ?", (n,)):
                numbered = log.read(self.db, n) or log.read(self.db, n, messages=True)
                events = list(numbered.values())
                summaries.delete(self.db, n)
                if rows := summaries.rows_of(intake.folded("", events, known_prices, self._writer_is_gone(events))):
                    summaries.write(self.db, {n: rows})
                if wanted & stale & STALE_INDEX:
                    search.remove(self.db, n, indexed_seq, numbered)
                    search.add(self.db, {n: search.document(events)})
                    indexed_seq = self.position()
                self.db.rows(
                    "UPDATE runs SET stale = ?, indexed_seq = ? WHERE n = ?", (stale & ~wanted, indexed_seq, n)
                )

    def _event(self, run_id: str, like: E) -> E | None:
        sql = "SELECT body FROM events JOIN runs ON n = run WHERE run_id = ? AND events.key = ?"
        event = log.decode(body) if (body := self.db.value(sql, (run_id, key_hash(like.key)))) else None
        return event if isinstance(event, type(like)) else None

    def _writer_is_gone(self, events: list[Event]) -> bool:
        process = next((event.process for event in events if isinstance(event, RunStarted)), None)
        unfinished = process and not any(isinstance(event, RunEnded) for event in events)
        return bool(process and unfinished and not self._is_held(process.lock))

    def _is_held(self, lock: str) -> bool:
        return self._locks is not None and liveness.is_held(self._locks, lock)

    def _find(self, reference: str) -> tuple[int, str]:
        if reference == "last":
            newest = self.summaries(limit=1)
            if not newest:
                raise UsageError("No runs are recorded yet. Try `blueclaw demo`.")
            reference = newest[0].run_id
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
        return rows[0][0], rows[0][1]


def _chunks(items: list[T]) -> Iterator[list[T]]:
    for start in range(0, len(items), RUNS_A_TRANSACTION):
        yield items[start : start + RUNS_A_TRANSACTION]

"""Keeps summaries, audits and the search index up to date with the events.

Runs are folded outside any transaction, so that a long refresh never holds up a writer.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from blueclaw.record.events import Event, RunEnded, RunStarted
from blueclaw.record.run import Run
from blueclaw.store import log, outbox, prices, rules, search, summaries
from blueclaw.store.database import LONGEST_NAME, Database, Values, chunks
from blueclaw.store.log import STALE_AUDIT, STALE_INDEX, STALE_SUMMARY
from blueclaw.store.reading import Judge, Reading, is_silent

MANY_RUNS = 5000
BYTES_AT_ONCE = 8_000_000
EARLIER_RUNS = 200  # how far back in a conversation an audit looks for evidence


Fetch = Callable[[int], Run | None]


class Folded(NamedTuple):
    run: Run
    events: log.Numbered
    gone: bool | None


class Caches:
    def __init__(self, db: Database, judge: Judge | None, is_held: Callable[[str], bool]) -> None:
        self._db, self._judge, self._is_held = db, judge, is_held
        self.announce: Callable[[int], None] = lambda _: None  # hears of a wait that is worth explaining

    def reading(self) -> Reading:
        return Reading(prices.by_folder(self._db), rules.combined(self._db), self._judge, self._db.machine)

    def summarise(self, index: bool, only: list[int] | None = None) -> None:
        wanted = STALE_SUMMARY | (STALE_INDEX if index else 0)
        among, values = ("AND n IN ?", [only]) if only else ("", [])
        stale = self._db.column(f"SELECT n FROM runs WHERE stale > 0 AND stale & {wanted} > 0 {among}", values)
        for runs in self._portions(sorted({*stale, *([] if only else self._changed_in_silence())})):
            position, words = log.position(self._db), search.index_of(self._db)
            folded = self._rewrite(runs, position, None)
            if index:
                words.add(words.documents({n: each.events for n, each in folded.items()}), position)

    def audit(self, among: str = "SELECT run FROM facts", values: Values = ()) -> None:
        """Takes a query for the runs that matter, so that new rules hold up only what needs every run."""
        unaudited = f"FROM runs JOIN facts ON run = n WHERE stale > 0 AND stale & {STALE_AUDIT} > 0"
        if self._judge and self._db.value(f"SELECT 1 {unaudited} LIMIT 1"):
            position, fetch = log.position(self._db), lru_cache(EARLIER_RUNS)(partial(self._one, self.reading()))
            sql = f"SELECT n {unaudited} AND n IN ({among}) ORDER BY session, start"
            for runs in self._portions(self._db.column(sql, values)):
                self._rewrite(runs, position, fetch)

    def rebuild(self) -> None:
        with self._db.transaction():
            search.index_of(self._db).clear()
            self._db.rows("UPDATE runs SET stale = ?, indexed_seq = 0", (STALE_SUMMARY | STALE_INDEX,))
        self.summarise(index=True)
        self.audit()

    def fold(self, runs: list[int], reading: Reading, messages: bool = False) -> dict[int, Folded]:
        """Leaves out any run that has been purged or merged meanwhile."""
        events, folded = log.read(self._db, runs, messages), {}
        sql = "SELECT n, run_id, owner, machine, gone FROM runs WHERE n IN ?"
        for n, run_id, owner, machine, was_gone in self._db.rows(sql, (runs,)):
            gone = self.is_gone([*events[n].values()], machine, was_gone)
            if gone or not events[n]:  # it may have finished between the read and the check
                events[n] = log.read(self._db, [n], messages or not events[n])[n]
            if events[n]:
                folded[n] = Folded(reading.folded(run_id, [*events[n].values()], gone, machine), events[n], gone)
                folded[n].run.summary.owner = owner
        return folded

    def is_gone(self, events: list[Event], machine: str, was_gone: bool) -> bool | None:
        """Only the writer's own machine can tell, and it leaves word for the others."""
        process = next((event.process for event in events if type(event) is RunStarted), None)
        if not process or any(type(event) is RunEnded for event in events):
            return None
        return not self._is_held(process.lock) if machine == self._db.machine else bool(was_gone) or None

    def earlier(self, run: Run, fetch: Fetch | None = None) -> Iterator[Run]:
        """The conversation before this run, newest first."""
        if not fetch:
            self.summarise(index=False)
            fetch = partial(self._one, self.reading())
        sql = "SELECT run FROM facts WHERE session = ? AND start < ? ORDER BY start DESC, run DESC LIMIT ?"
        values = ((run.summary.session_id or "")[:LONGEST_NAME], run.summary.start, EARLIER_RUNS)
        yield from filter(None, map(fetch, self._db.column(sql, values)))

    def _one(self, reading: Reading, n: int) -> Run | None:
        return next((each.run for each in self.fold([n], reading).values()), None)

    def _changed_in_silence(self) -> list[int]:
        """Runs that have crashed, and those of this machine that another has wrongly given up on."""
        sql = "SELECT run, status, lock, heard, machine FROM facts JOIN runs ON n = run WHERE heard IS NOT NULL"
        return [
            run
            for run, status, lock, heard, machine in self._db.rows(sql)
            if (
                status != "running" or not self._is_held(lock)
                if lock and machine == self._db.machine
                else status == "running" and is_silent(heard)
            )
        ]

    def _portions(self, runs: list[int]) -> Iterator[list[int]]:
        """Few enough at a time to hold in memory."""
        if len(runs) > MANY_RUNS:
            self.announce(len(runs))
        for chunk in chunks(runs):
            sql = "SELECT run, sum(length(body)) FROM events WHERE run IN ? GROUP BY run"
            sizes, portion, size = dict(self._db.rows(sql, (chunk,))) if len(chunk) > 1 else {}, [], 0
            for run in chunk:
                portion.append(run)
                if (size := size + sizes.get(run, 0)) > BYTES_AT_ONCE or run == chunk[-1]:
                    yield portion
                    portion, size = [], 0

    def _rewrite(self, runs: list[int], position: int, fetch: Fetch | None) -> dict[int, Folded]:
        """Without `fetch`, an audit that looks back is left for a second pass, when its conversation is in order.

        What has happened since `position` may not have been seen, and leaves a run stale.
        """
        db, reading = self._db, self.reading()
        folded, rows = self.fold(runs, reading), {}
        for n, (run, _, gone) in folded.items():
            looks_back = reading.audit(run, partial(self.earlier, run, fetch) if fetch else tuple)
            rows[n] = summaries.rows_of(run, gone, looks_back, bool(self._judge and (fetch or not looks_back)))
        with db.transaction():
            kept, grown = db.column("SELECT n FROM runs WHERE n IN ?", (runs,)), [*log.grown_since(db, position)]
            db.rows(f"UPDATE runs SET stale = stale & {STALE_INDEX} WHERE n IN ?", (kept,))
            summaries.delete(db, kept)
            summaries.write(db, {n: found for n in kept if (found := rows.get(n))})
            summaries.outdate_later_audits(db, grown if fetch else kept)
            outbox.restate(db, kept)
            if crashed := [n for n in folded if folded[n].gone]:
                db.rows("UPDATE runs SET gone = 1 WHERE n IN ?", (crashed,))
            log.mark_stale(db, kept if self.reading() != reading else [*{*grown} & {*kept}], STALE_SUMMARY)
        return folded

"""Keeps summaries, audits and the search index up to date with the events.

Runs are folded outside any transaction, so that a long refresh never holds up a writer.

Each run has the versions of the fold and the audit that made its caches. A release redoes only what a lower version
made, or what has changed, so two releases that share a store do not undo each other's work.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from blueclaw.record.events import Event, RunEnded, RunStarted
from blueclaw.record.facts import may_end_a_run
from blueclaw.record.findings import AUDIT_VERSION
from blueclaw.record.fold import FOLD_VERSION
from blueclaw.record.query import Filter
from blueclaw.record.run import Run
from blueclaw.store import conditions, log, outbox, prices, queries, rules, search, summaries
from blueclaw.store.conditions import Sql
from blueclaw.store.database import Database, chunks
from blueclaw.store.log import STALE_AUDIT, STALE_INDEX, STALE_SUMMARY
from blueclaw.store.reading import Judge, Reading, is_silent

MANY_RUNS = 5000
BYTES_AT_ONCE = 8_000_000
EARLIER_RUNS = 200  # how far back in a conversation an audit looks for evidence
LONG_RUN, LITTLE_GROWTH = 500, 0.1  # events, and a share of them
EVERY_RUN = Sql("TRUE", [])

Fetch = Callable[[int], Run | None]


class Folded(NamedTuple):
    """A run with its events, and whether its process is gone; None where that cannot be checked."""

    run: Run
    events: log.Numbered
    gone: bool | None


class Caches:
    """The caches of one database."""

    def __init__(self, db: Database, judge: Judge | None, is_held: Callable[[str], bool]) -> None:
        self.db, self._judge, self._is_held = db, judge, is_held
        self.announce: Callable[[int], None] = lambda _: None  # hears of a wait that is worth explaining
        self._waiting: dict[int, tuple[int, int]] = {}  # by run: the position at the last look, and the events to spare

    def reading(self) -> Reading:
        """The prices and rules of this moment."""
        return Reading(prices.by_folder(self.db), rules.combined(self.db), self._judge, self.db.machine)

    def summarise(self, index: bool, only: list[int] | None = None, ahead: bool = False) -> None:
        """Bring summaries up to date, and with `index` the search index too. `ahead` says that nobody waits for it."""
        wanted = STALE_SUMMARY | STALE_INDEX if index else STALE_SUMMARY
        changed = f"SELECT n FROM runs WHERE stale > 0 AND stale & {wanted} > 0"
        if only:
            stale = self.db.column(f"SELECT n FROM runs WHERE n IN ? AND stale & {wanted} > 0", (only,))
        else:
            stale = self.db.column(f"{changed} UNION ALL SELECT n FROM runs WHERE fold_version < {FOLD_VERSION}")
            stale = [*{*stale} - self._can_wait(stale)] if ahead else stale
            stale += self._changed_in_silence()
        for runs in self._portions(sorted({*stale})):
            position, words = log.position(self.db), search.index_of(self.db)
            folded = self._rewrite(runs, position, None)
            if index:
                words.add(words.documents({n: each.events for n, each in folded.items()}), position)

    def has_unaudited(self) -> bool:
        """Whether any run's audit is out of date."""
        return bool(self._judge and self.db.value(f"{self._unaudited()} LIMIT 1"))

    def audit(self, among: Sql = EVERY_RUN) -> None:
        """Bring audits up to date. `among` is a condition on `facts`, so that new rules hold up only what they must."""
        if self.has_unaudited():
            position, fetch = log.position(self.db), lru_cache(EARLIER_RUNS)(partial(self.one, self.reading()))
            sql = f"SELECT run FROM facts WHERE run IN ({self._unaudited()}) AND {among.text}"
            for runs in self._portions(self.db.column(f"{sql} ORDER BY session, sort_time", among.values)):
                self._rewrite(runs, position, fetch)

    def clear(self) -> None:
        """Replace the cache tables, even damaged ones, with empty ones."""
        self.db.replace_caches(f"UPDATE runs SET stale = {STALE_SUMMARY | STALE_INDEX}, indexed_seq = 0")
        # A summary needs no contexts, so making it would not find a damaged one.
        contexts = self.db.rows("SELECT run, body FROM events WHERE session IS NOT NULL")
        damaged = [run for run, body in contexts if log.decode(body) is None]
        self.db.rows("UPDATE runs SET unreadable = 1 WHERE n IN ?", (damaged,))

    def summarise_share(self, share: int, shares: int) -> None:
        """Do one of several processes' shares of the summaries and index that are out of date."""
        for runs in [*chunks(self.db.column("SELECT n FROM runs ORDER BY n"))][share::shares]:
            self.summarise(index=True, only=runs)

    def verify(self) -> None:
        """Read every event, so that a run which was damaged after its summary was made is known as unreadable."""
        damaged: set[int] = set()
        for runs in self._portions(self.db.column("SELECT n FROM runs ORDER BY n"), quiet=True):
            log.check(self.db, runs, damaged)
        self.recheck(damaged ^ {*self.db.column("SELECT n FROM runs WHERE unreadable = 1")})

    def recheck(self, runs: set[int]) -> None:
        """Read these runs whole, and record for every later query which of them are unreadable."""
        if runs:
            self._rewrite(sorted(runs), log.position(self.db), None, messages=True)

    def fold(
        self, runs: list[int], reading: Reading, messages: bool = False, damaged: set[int] | None = None
    ) -> dict[int, Folded]:
        """Leaves out a run that has been purged or merged meanwhile. One that cannot be read goes into `damaged`."""
        damaged = set() if damaged is None else damaged
        events, folded = log.read(self.db, runs, messages, damaged), {}
        sql = "SELECT n, run_id, owner, machine, gone, unreadable FROM runs WHERE n IN ?"
        for n, run_id, owner, machine, was_gone, was_unreadable in self.db.rows(sql, (runs,)):
            gone = self.is_gone([*events[n].values()], machine, was_gone)
            if gone or not events[n]:  # it may have finished between the read and the check
                events[n] = log.read(self.db, [n], messages or not events[n], damaged)[n]
            if was_unreadable:
                log.check(self.db, [n], damaged)
            if not events[n] or n in damaged:
                continue
            if run := reading.folded(run_id, [*events[n].values()], gone, machine):
                run.summary.owner = owner
                folded[n] = Folded(run, events[n], gone)
            else:
                damaged.add(n)
        return folded

    def one(self, reading: Reading, n: int) -> Run | None:
        """A run with no audit; None if it is gone or cannot be read."""
        return next((each.run for each in self.fold([n], reading).values()), None)

    def audited(self, n: int) -> Run | None:
        """A run with a fresh audit; None if it is gone or cannot be read."""
        reading = self.reading()
        if run := self.one(reading, n):
            reading.audit(run, partial(self.earlier, run, partial(self.one, reading)))
        return run

    def is_gone(self, events: list[Event], machine: str, was_gone: bool) -> bool | None:
        """Whether a run's process died before its end. Only its own machine can tell, and leaves word for others."""
        process = next((event.process for event in events if type(event) is RunStarted), None)
        if not process or any(type(event) is RunEnded for event in events):
            return None
        return not self._is_held(process.lock) if machine == self.db.machine else bool(was_gone) or None

    def earlier(self, run: Run, fetch: Fetch) -> Iterator[Run]:
        """The conversation before this run, newest first."""
        if key := run.summary.conversation:
            turns, start = conditions.of_runs(self.db, Filter(conversation=key)), run.summary.start
            arrived = self.db.value("SELECT arrived FROM runs WHERE run_id = ?", (run.summary.run_id,))
            sql = f"SELECT run FROM facts WHERE {turns.text} AND (sort_time, start) < (?, ?)"
            values = [*turns.values, start if arrived is None else min(start, arrived), start, EARLIER_RUNS]
            yield from filter(
                None, map(fetch, self.db.column(f"{sql} ORDER BY {queries.NEWEST_FIRST} LIMIT ?", values))
            )

    def _unaudited(self) -> str:
        changed = f"SELECT n FROM runs WHERE stale > 0 AND stale & {STALE_AUDIT} > 0"
        return f"{changed} UNION ALL SELECT n FROM runs WHERE audit_version < {AUDIT_VERSION}"

    def _can_wait(self, runs: list[int]) -> set[int]:
        """Long runs that go on and have grown little. Redoing one for each event costs the square of its length."""
        sql = (
            "SELECT n, indexed_seq FROM runs JOIN facts ON run = n"
            f" WHERE n IN ? AND status IN ('running', 'unfinished') AND fold_version >= {FOLD_VERSION}"
        )
        before, self._waiting, position = self._waiting, {}, log.position(self.db)
        for n, indexed in self.db.rows(sql, (runs,)) if runs else ():
            if n in before:
                (seen, room), run = before[n], self.db.unindexed("run")  # few events are newer than the last look
            else:
                events = self.db.value("SELECT count(*) FROM events WHERE run = ? AND seq <= ?", (n, indexed))
                if events <= LONG_RUN:
                    continue
                seen, room, run = indexed, round(events * LITTLE_GROWTH), "run"
            sql = f"SELECT body FROM events WHERE {run} = ? AND seq > ? AND seq <= ? LIMIT ?"
            new = [event for body in self.db.column(sql, (n, seen, position, room)) if (event := log.decode(body))]
            if (new or n in before) and len(new) < room and not any(map(may_end_a_run, new)):
                self._waiting[n] = position, room - len(new)
        return {*self._waiting}

    def _changed_in_silence(self) -> list[int]:
        """Runs that have stopped with no word, and those of this machine that another has wrongly given up on."""
        sql = "SELECT run, status, lock, heard, machine FROM facts JOIN runs ON n = run WHERE heard IS NOT NULL"
        changed = []
        for run, status, lock, heard, machine in self.db.rows(sql):
            if lock and machine == self.db.machine:
                if status != "running" or not self._is_held(lock):
                    changed.append(run)
            elif status == "running" and is_silent(heard):
                changed.append(run)
        return changed

    def _portions(self, runs: list[int], quiet: bool = False) -> Iterator[list[int]]:
        """Few enough at a time to hold in memory."""
        if len(runs) > MANY_RUNS and not quiet:
            self.announce(len(runs))
        for chunk in chunks(runs):
            sql = "SELECT run, sum(length(body)) FROM events WHERE run IN ? GROUP BY run"
            sizes, portion, size = dict(self.db.rows(sql, (chunk,))) if len(chunk) > 1 else {}, [], 0
            for run in chunk:
                portion.append(run)
                if (size := size + sizes.get(run, 0)) > BYTES_AT_ONCE or run == chunk[-1]:
                    yield portion
                    portion, size = [], 0

    def _rewrite(
        self, runs: list[int], position: int, fetch: Fetch | None, messages: bool = False
    ) -> dict[int, Folded]:
        """Without `fetch`, an audit that looks back is left for a second pass, when its conversation is in order.

        What has happened since `position` may not have been seen, and leaves a run stale.
        """
        db, reading, damaged = self.db, self.reading(), set[int]()
        folded, rows = self.fold(runs, reading, messages, damaged), {}
        for n, (run, _, gone) in folded.items():
            looks_back = reading.audit(run, partial(self.earlier, run, fetch) if fetch else tuple)
            rows[n] = summaries.rows_of(run, gone, looks_back, bool(self._judge and (fetch or not looks_back)))
        with db.transaction():
            kept, grown = db.column("SELECT n FROM runs WHERE n IN ?", (runs,)), [*log.grown_since(db, position)]
            versions = f"fold_version = {FOLD_VERSION}, audit_version = {AUDIT_VERSION}"
            db.rows(f"UPDATE runs SET stale = stale & {STALE_INDEX}, unreadable = 0, {versions} WHERE n IN ?", (kept,))
            summaries.delete(db, kept)
            summaries.write(db, {n: found for n in kept if (found := rows.get(n))})
            summaries.outdate_later_audits(db, grown if fetch else kept)
            outbox.restate(db, kept)
            if damaged:
                db.rows("UPDATE runs SET unreadable = 1, stale = 0 WHERE n IN ?", ([*damaged],))
            if crashed := [n for n in folded if folded[n].gone]:
                db.rows("UPDATE runs SET gone = 1 WHERE n IN ?", (crashed,))
            log.mark_stale(db, kept if self.reading() != reading else [*{*grown} & {*kept}], STALE_SUMMARY)
        return folded

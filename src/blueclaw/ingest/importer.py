"""Reads files into the store."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from blueclaw.ingest import jobs, workers
from blueclaw.ingest.jobs import Files, Plan
from blueclaw.store import cursors
from blueclaw.store.intake import Arrival
from blueclaw.store.store import Store

PARALLEL_ABOVE_BYTES = 8_000_000
BYTES_A_COMMIT = 6_000_000
Progress = Callable[[int, int], None]  # hears the bytes done and the bytes in all


class Report(Struct):
    """What an import did."""

    files: int = 0
    unchanged: int = 0
    changed: set[str] = set()  # the runs' ids
    damaged: Counter[str] = field(default_factory=Counter)  # lines, by file
    unknown: Counter[str] = field(default_factory=Counter)  # rows, by type
    skipped: dict[str, str] = {}  # files, with the reason
    left_work: bool = False  # the audit and the index, for `Store.refresh` or the first query that needs them


class Importer:
    """Imports files, and on each later call what they have gained."""

    def __init__(self, store: Store, again: bool = False, may_fork: bool = True) -> None:
        """With `again`, the first call reads from the start and brings back purged runs. Threads must not fork."""
        self._store, self._again, self._may_fork = store, again, may_fork
        self._tried: dict[str, str] = {}  # the stamps of what the store does not count as read, such as documents

    def read(self, files: Files | Iterable[str], progress: Progress | None = None) -> Report:
        """Import whichever of these files have changed."""
        files = files if isinstance(files, dict) else dict.fromkeys(files)
        plan = jobs.plan(self._store.db, files, cursors.stamps(self._store.db) | self._tried, self._again)
        self._again = False
        return self.carry_out(plan, progress)

    def carry_out(self, plan: Plan, progress: Progress | None = None) -> Report:
        """Read a plan's files. A file's cursor moves only together with its events."""
        report = Report(unchanged=plan.unchanged, skipped=plan.skipped)
        if not plan.jobs:
            return report
        total, done = sum(job.size for job in plan.jobs), 0
        is_large = self._may_fork and sum(job.size for job in plan.jobs if not job.cursor) > PARALLEL_ABOVE_BYTES
        prepare = workers.in_other_processes if is_large else workers.in_this_process
        pending, cursor = _Pending(self._store, report), None
        for job, piece in prepare(workers.Preparer(self._store, plan.files, is_large), plan.jobs):
            pending.add(piece.arrivals, revive=plan.again or piece.restores)
            report.unknown.update(piece.unknown)
            if piece.damaged:
                report.damaged[job.path] += piece.damaged
            cursor, is_done = piece.cursor or cursor, piece.is_last and not piece.problem and job.source
            if cursor or is_done:
                pending.reached[job.name] = (job.stamp if is_done else "", cursor or b"")
            if piece.is_last:
                cursor, done = None, done + job.size
                if not is_done:
                    self._tried[job.name] = job.stamp
                if piece.problem:
                    report.skipped[job.path] = piece.problem
                else:
                    report.files += 1
                if progress:
                    progress(done, total)
            # Commits shrink towards the end, since the workers are idle during the last.
            if pending.size > (min(BYTES_A_COMMIT, (total - done) // 10) if is_large else BYTES_A_COMMIT):
                pending.commit()
        pending.commit()
        report.left_work = is_large
        if not is_large:
            self._store.refresh(index=True)
        return report


class _Pending:
    """Events and cursors that are gathered for one commit."""

    def __init__(self, store: Store, report: Report) -> None:
        self._store, self._report = store, report
        self._arrivals: list[Arrival] = []
        self._revive = False
        self.reached: dict[str, tuple[str, bytes]] = {}
        self.size = 0

    def add(self, arrivals: list[Arrival], revive: bool) -> None:
        if arrivals and revive != self._revive:
            self.commit()
            self._revive = revive
        self._arrivals += arrivals
        self.size += sum(len(row.body) for arrival in arrivals for row in arrival.rows)

    def commit(self) -> None:
        if self._arrivals or self.reached:
            changed = self._store.commit(self._arrivals, imported=True, reached=self.reached, revive=self._revive)
            self._report.changed.update(changed.values())
        self._arrivals, self.reached, self.size = [], {}, 0

"""Reads files into the store. For a large import, other processes do all but the commits."""

from __future__ import annotations

import gc
import os
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field

from blueclaw.errors import BlueclawError
from blueclaw.record.redaction import Redactor
from blueclaw.store import cursors, intake
from blueclaw.store.reading import Reading
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

PARALLEL_ABOVE_BYTES = 8_000_000
MOST_WORKERS = 4
BYTES_A_COMMIT = 6_000_000


class Job(Struct):
    path: str
    stamp: str
    size: int
    cursor: bytes | None


class Piece(Struct):
    """Part of a file, ready to commit. The last of a file is empty, and says how the reading ended."""

    arrivals: list[intake.Arrival] = []
    cursor: bytes | None = None
    damaged: int = 0
    unknown: dict[str, int] = {}
    is_last: bool = False
    problem: str | None = None


class Report(Struct):
    files: int = 0
    unchanged: int = 0
    changed: set[str] = set()
    damaged: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = {}


class Importer:
    def __init__(self, store: Store, again: bool = False) -> None:
        self._store, self._again = store, again
        self._stamps = {} if again else cursors.stamps(store.db)

    def read(self, paths: list[str], progress: Callable[[int, int], None]) -> Report:
        report, jobs = Report(), self._jobs(paths)
        report.unchanged = len(paths) - len(jobs)
        total, done, waiting_bytes = sum(job.size for job in jobs), 0, 0
        arrivals: list[intake.Arrival] = []
        reached: dict[str, tuple[str, bytes]] = {}

        def commit() -> None:
            report.changed.update(self._store.commit(arrivals, imported=True, reached=reached).values())
            arrivals.clear()
            reached.clear()

        cursor = None
        for job, piece in self._pieces(jobs, total):
            arrivals += piece.arrivals
            report.unknown.update(piece.unknown)
            report.damaged.update({job.path: piece.damaged} if piece.damaged else {})
            if cursor := piece.cursor or cursor:
                reached[_name(job.path)] = (job.stamp if piece.is_last and not piece.problem else "", cursor)
            if piece.is_last:
                cursor, done, self._stamps[_name(job.path)] = None, done + job.size, job.stamp
                report.skipped.update({job.path: piece.problem} if piece.problem else {})
                report.files += not piece.problem
                progress(done, total)
            waiting_bytes += sum(len(row.body) for arrival in piece.arrivals for row in arrival.rows)
            if waiting_bytes > BYTES_A_COMMIT:
                waiting_bytes = 0
                commit()
        if jobs:
            commit()
            self._store.refresh(index=True)
        self._again = False
        return report

    def _jobs(self, paths: list[str]) -> list[Job]:
        jobs = []
        for path in paths:
            with suppress(FileNotFoundError):  # its owner has just cleaned it up
                stat = os.stat(path)
                stamp = f"{stat.st_size}:{stat.st_mtime_ns}"
                if self._stamps.get(_name(path)) != stamp:
                    cursor = None if self._again else cursors.state(self._store.db, _name(path))
                    jobs.append(Job(path, stamp, stat.st_size, cursor))
        return jobs

    def _pieces(self, jobs: list[Job], total: int) -> Iterator[tuple[Job, Piece]]:
        """In the order of the jobs, however many processes work on them."""
        redactor, reading = self._store.redactor, self._store.caches.reading()
        workers = min(os.cpu_count() or 1, MOST_WORKERS, len(jobs))
        if total < PARALLEL_ABOVE_BYTES:
            yield from ((job, piece) for job in jobs for piece in _prepared(job, redactor, reading))
            return
        import multiprocessing

        decode, pipes = msgspec.msgpack.Decoder(Piece).decode, []
        with ExitStack() as stack:
            for number in range(workers):
                ours, theirs = multiprocessing.Pipe(duplex=False)
                pipes.append(stack.enter_context(ours))
                work = (theirs, pipes, jobs[number::workers], redactor, reading)
                worker = multiprocessing.get_context("fork").Process(target=_work, args=work, daemon=True)
                worker.start()
                theirs.close()
                stack.callback(worker.join)
                stack.callback(worker.kill)
            for number, job in enumerate(jobs):
                piece = Piece()
                while not piece.is_last:
                    try:
                        piece = decode(pipes[number % workers].recv_bytes())
                    except EOFError:
                        raise BlueclawError(f"The process that was reading {job.path} has died.") from None
                    yield job, piece


def _name(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _prepared(job: Job, redactor: Redactor, reading: Reading) -> Iterator[Piece]:
    from blueclaw.sources import files

    try:
        for harvest, cursor in files.read_file(Path(job.path), job.cursor):
            arrivals = intake.prepare(harvest.batch, redactor, reading)
            # It holds the reply that was being read, so it is redacted like all else that is stored.
            stored_cursor = msgspec.msgpack.encode(redactor(cursor)) if cursor else None
            yield Piece(arrivals, stored_cursor, harvest.damaged, dict(harvest.unknown))
        yield Piece(is_last=True)
    except (files.Unreadable, RecursionError) as problem:
        yield Piece(is_last=True, problem=str(problem))


def _work(pipe: Connection, others: list[Connection], jobs: list[Job], redactor: Redactor, reading: Reading) -> None:
    import queue
    import threading

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    for other in others:  # held open here, they would keep this process alive after its parent
        other.close()
    # A short queue lets it work ahead while the parent is busy with another worker's file.
    ready: queue.Queue[bytes | None] = queue.Queue(6)

    def send() -> None:
        with suppress(OSError):
            for data in iter(ready.get, None):
                pipe.send_bytes(data)
        os._exit(0)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    for job in jobs:
        for piece in _prepared(job, redactor, reading):
            ready.put(msgspec.msgpack.encode(piece))
    ready.put(None)
    sender.join()

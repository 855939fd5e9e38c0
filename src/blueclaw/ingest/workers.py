"""Makes files ready to commit. For a large import, other processes do that."""

from __future__ import annotations

import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError
from blueclaw.ingest.jobs import Files, Job
from blueclaw.ingest.repositories import Repositories
from blueclaw.providers.price_list import load_price_list
from blueclaw.sources.base import ReadResult, Unreadable
from blueclaw.store import intake
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

MOST_WORKERS = 4
SAMPLES, SAMPLE_BYTES = 16, 200_000  # about what the redactor reads while the price list loads
PIECES_AHEAD = 64  # that a worker makes while the parent commits, or waits for another worker's long file


class Piece(Struct):
    """Part of a file, ready to commit. The last of a file is empty, and says how the reading ended."""

    arrivals: list[intake.Arrival] = []
    cursor: bytes | None = None
    damaged: int = 0
    unknown: dict[str, int] = {}
    restores: bool = False
    is_last: bool = False
    problem: str | None = None


class Preparer:
    """Reads, prices, redacts and summarises, without touching the database."""

    def __init__(self, store: Store, files: Files, is_hurried: bool) -> None:
        """If `is_hurried`, it leaves the audit and the search index for later."""
        self._redactor, self._reading, self._is_hurried = store.redactor, store.caches.reading(), is_hurried
        if is_hurried:
            self._reading.judge = None
        self._repositories = Repositories(
            lambda: filter(None, (source.checkout_of(path) for path, source in files.items() if source))
        )

    def load_shared(self, jobs: list[Job]) -> None:
        """Load the price list and build the redactor's tables, side by side, so that forked workers inherit both."""
        sample = bytearray()
        for job in sorted(jobs, key=lambda job: job.size)[-SAMPLES:]:
            with suppress(OSError), open(job.path, "rb") as file:
                sample += file.read(SAMPLE_BYTES)
        self._redactor.build_tables(b"")  # its set-up is Python, which would hold up the other thread
        building = threading.Thread(target=self._redactor.build_tables, args=(bytes(sample),))
        building.start()
        load_price_list()
        building.join()

    def pieces(self, job: Job) -> Iterator[Piece]:
        """Yield a file's pieces. Whatever goes wrong costs only the rest of that file."""
        problem = None
        try:
            yield from (self._piece(job, result) for result in _results(job))
        except (Unreadable, RecursionError) as error:
            problem = str(error)
        except Exception as error:  # the reader may be another package's
            log_internal_error("reading a file to import", error)
            problem = f"its reader failed with {type(error).__name__}; `blueclaw doctor` names the log"
        yield Piece(is_last=True, problem=problem)

    def _piece(self, job: Job, result: ReadResult) -> Piece:
        if job.source:
            self._repositories.locate(result.batch)
        version = job.source.version if job.source else 0
        arrivals = intake.prepare(
            result.batch, self._redactor, self._reading, reader=version, index=not self._is_hurried
        )
        # A cursor may hold the reply that was being read, so it is redacted like all else that is stored.
        cursor = msgspec.msgpack.encode(self._redactor(result.cursor)) if result.cursor else None
        return Piece(arrivals, cursor, result.damaged, dict(result.unknown), result.restores)


def _results(job: Job) -> Iterator[ReadResult]:
    if job.source:
        return job.source.read(Path(job.path), job.cursor)
    from blueclaw.sources.files import read_documents

    return read_documents(Path(job.path), job.cursor)


def in_this_process(preparer: Preparer, jobs: list[Job]) -> Iterator[tuple[Job, Piece]]:
    """Yield each job's pieces."""
    return ((job, piece) for job in jobs for piece in preparer.pieces(job))


def in_other_processes(preparer: Preparer, jobs: list[Job]) -> Iterator[tuple[Job, Piece]]:
    """Yield each job's pieces, in the same order, from forked processes."""
    import multiprocessing

    workers = min(os.cpu_count() or 1, MOST_WORKERS, len(jobs))
    worker_of = _shared_out(jobs, workers)
    decode, pipes = msgspec.msgpack.Decoder(Piece).decode, []
    with ExitStack() as stack:
        # Events hold no cycles, and looking for some takes a tenth of the time. The workers inherit this.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(200_000)
        preparer.load_shared(jobs)
        for number in range(workers):
            ours, theirs = multiprocessing.Pipe(duplex=False)
            pipes.append(stack.enter_context(ours))
            work = (theirs, pipes, preparer, [job for job in jobs if worker_of[job.path] == number])
            worker = multiprocessing.get_context("fork").Process(target=_work, args=work, daemon=True)
            worker.start()
            theirs.close()
            stack.callback(worker.join)
            stack.callback(worker.kill)
        for job in jobs:
            piece = Piece()
            while not piece.is_last:
                try:
                    piece = decode(pipes[worker_of[job.path]].recv_bytes())
                except EOFError:
                    raise BlueclawError(f"The process that was reading {job.path} has died.") from None
                yield job, piece


def _shared_out(jobs: list[Job], workers: int) -> dict[str, int]:
    """Give each path in turn to the worker that has the fewest bytes so far."""
    sizes, worker_of = [0] * workers, {}
    for job in jobs:
        worker = worker_of[job.path] = sizes.index(min(sizes))
        sizes[worker] += job.size
    return worker_of


def _work(pipe: Connection, others: list[Connection], preparer: Preparer, jobs: list[Job]) -> None:
    import queue

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    for other in others:  # held open here, they would keep this process alive after its parent
        other.close()
    ready: queue.Queue[bytes | None] = queue.Queue(PIECES_AHEAD)

    def send() -> None:
        with suppress(OSError):
            for data in iter(ready.get, None):
                pipe.send_bytes(data)
        os._exit(0)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    for _, piece in in_this_process(preparer, jobs):
        ready.put(msgspec.msgpack.encode(piece))
    ready.put(None)
    sender.join()

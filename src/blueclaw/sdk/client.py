"""Takes events from the program's threads, and has a thread of its own write them."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from blueclaw.record.events import Batch, Event
from blueclaw.sdk.run import Run
from blueclaw.sdk.safety import harmless, report

if TYPE_CHECKING:
    from blueclaw.sdk.sinks import Sink

WRITE_SECONDS, RETRY_SECONDS = 0.05, 2.0
MOST_WAITING, EVENTS_A_WRITE = 500_000, 2000


class Client:
    def __init__(self, source: str = "sdk", *, url: str | None = None, api_key: str | None = None) -> None:
        """Writes to this folder's store, or to `blueclaw serve` at `url` (by default $BLUECLAW_URL)."""
        self._source = str(source)
        self._url, self._api_key = url or os.environ.get("BLUECLAW_URL"), api_key or os.environ.get("BLUECLAW_API_KEY")
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self.flush)

    def run(self, goal: str, *, session: str | None = None, phase: str | None = None) -> Run:
        """Use it in `with` or `async with`. Runs with the same `session` are one conversation."""
        return Run(self._deliver, self._source, goal, session, phase)

    def is_disabled(self, model: str) -> bool:
        """Whether an operator has switched `provider/id` off. If that cannot be learnt, the last answer stands."""
        with harmless:
            from blueclaw.sdk.sinks import is_disabled

            return is_disabled(self._open_sink().switched(), model)
        return False

    def flush(self, timeout: float = 10) -> bool:
        """Waits until all so far is in the store, or with the server or its spool. It runs at exit too."""
        with harmless:
            return not self._thread or self._write_all(timeout)
        return False

    def _start_afresh(self) -> None:
        """A forked child has no writer thread, and what was waiting is its parent's to write."""
        self._inherited = getattr(self, "_sink", None)  # never closed here: its files are the parent's
        self._waiting: deque[tuple[str, Event]] = deque()
        self._writing, self._opening = threading.Lock(), threading.Lock()
        self._thread: threading.Thread | None = None
        self._sink: Sink | None = None
        self._wake = threading.Event()

    def _deliver(self, key: str, event: Event) -> None:
        if len(self._waiting) >= MOST_WAITING:
            return report(f"{MOST_WAITING:,} events are waiting, so newer ones are dropped")
        self._waiting.append((key, event))
        if not self._wake.is_set():
            self._wake.set()
            with self._opening:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._keep_writing, name="blueclaw", daemon=True)
                    self._thread.start()
                    _flush_when_a_worker_process_ends(self)
        return None

    def _open_sink(self) -> Sink:
        from blueclaw.sdk.sinks import open_sink

        sink = self._sink or open_sink(self._url, self._api_key)
        with self._opening:
            self._sink = self._sink or sink
        return self._sink

    def _keep_writing(self) -> None:
        while self._wake.wait():
            time.sleep(WRITE_SECONDS)
            self._wake.clear()
            delivered = False
            with harmless:
                delivered = self._write_all(60) and self._open_sink().send(timeout=10)
            if not delivered:
                time.sleep(RETRY_SECONDS * bool(self._waiting))
                self._wake.set()

    def _write_all(self, timeout: float) -> bool:
        """Events leave the queue only once they are written."""
        if not self._writing.acquire(timeout=timeout):
            return False
        try:
            sink = self._open_sink()
            while count := min(len(self._waiting), EVENTS_A_WRITE):
                batch: Batch = {}
                for key, event in map(self._waiting.__getitem__, range(count)):
                    batch.setdefault(key, []).append(event)
                sink.write(batch)
                for _ in range(count):
                    self._waiting.popleft()
        finally:
            self._writing.release()
        if threading.current_thread() is not self._thread:
            sink.send(min(timeout, 3), at_once=True)
        return True


def _flush_when_a_worker_process_ends(client: Client) -> None:
    """multiprocessing ends its workers without running atexit."""
    if utilities := sys.modules.get("multiprocessing.util"):
        utilities.Finalize(None, client.flush, exitpriority=0)

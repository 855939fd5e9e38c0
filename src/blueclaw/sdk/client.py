"""Takes events from the program's threads, spools them, and has a thread of its own send them."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from blueclaw.record.events import Batch, Event
from blueclaw.sdk.run import Run
from blueclaw.sdk.safety import harmless, report

if TYPE_CHECKING:
    from blueclaw.sdk.sinks import Sink

WRITE_SECONDS = 0.05
PATIENCE_SECONDS = 5  # how long the program waits for a sink, which has its events in the spool by then
MOST_WAITING, EVENTS_A_WRITE = 500_000, 2000


class Client:
    """Records runs in this folder's store, or with `blueclaw serve` at `url` (by default $BLUECLAW_URL)."""

    _thread: threading.Thread | None
    _is_awake: bool  # the thread has been told of waiting events

    def __init__(self, source: str = "sdk", *, url: str | None = None, api_key: str | None = None) -> None:
        self.source = str(source)
        self._url, self._api_key = url or os.environ.get("BLUECLAW_URL"), api_key or os.environ.get("BLUECLAW_API_KEY")
        self._inherited: list[Sink | None] = []  # never closed here: their files are a parent process's
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._forked)
        atexit.register(self.flush)

    def run(self, goal: str, *, session: str | None = None, phase: str | None = None) -> Run:
        """Return a run for `with` or `async with`. Runs with the same `session` are one conversation."""
        return Run(self, goal, session, phase)

    def is_disabled(self, model: str) -> bool:
        """Tell whether an operator has switched `provider/id` off. If that cannot be learnt, the last answer stands."""
        with harmless:
            with self._spooling:
                sink = self._open_sink()
            return sink.is_disabled(model)
        return False

    def flush(self, timeout: float = 10) -> bool:
        """Send all so far, and what other processes left. Return whether all is safe, in the store or the spool."""
        with harmless:
            if not (self._thread or "multiprocessing" in sys.modules):  # workers may have left events
                return True
            sink = self._spool_all()
            sink.retry_now()
            if self._thread:
                self._await_sending(min(timeout, PATIENCE_SECONDS))
            else:
                sink.send()
            return sink.spool.is_safe
        return False

    def save(self) -> None:
        """Put all so far on disk. Wait for a server or database to take it, unless that has been down or slow."""
        with harmless:
            sink = self._spool_all()
            if sink.is_waited_for and not sink.back_off.problem and not self._is_slow:
                self._await_sending(PATIENCE_SECONDS)

    def add(self, key: str, event: Event) -> None:
        """Queue an event of the run that has this key."""
        if len(self._waiting) >= MOST_WAITING:
            report(f"{MOST_WAITING:,} events are waiting, so newer ones are dropped")
            return
        self._waiting.append((key, event))
        if not self._is_awake:
            self._is_awake = True
            self._wake_ups.put(None)
        if self._thread is None:
            with self._starting:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._keep_sending, name="blueclaw", daemon=True)
                    self._thread.start()
                    if utilities := sys.modules.get("multiprocessing.util"):  # whose workers skip atexit
                        utilities.Finalize(None, self.flush, exitpriority=0)

    def _reset(self) -> None:
        self._waiting: deque[tuple[str, Event]] = deque()
        # An event here is set after the next sending. This queue is safe in a finaliser, where a stream may end.
        self._wake_ups: SimpleQueue[threading.Event | None] = SimpleQueue()
        self._starting, self._spooling, self._sending = threading.Lock(), threading.RLock(), threading.Lock()
        self._thread = None
        self._sink: Sink | None = None
        self._is_awake = self._is_slow = False
        self._paused: list[threading.Lock | threading.RLock] = []

    def _pause(self) -> None:
        """A child must not inherit an import or a transaction that another thread is in the middle of."""
        self._paused = [lock for lock in (self._sending, self._spooling) if lock.acquire(timeout=PATIENCE_SECONDS)]
        if self._sink and len(self._paused) == 2:
            with harmless:
                self._sink.before_fork()

    def _resume(self) -> None:
        paused, self._paused = self._paused, []
        for lock in paused:
            lock.release()

    def _forked(self) -> None:
        """A child has no thread, and what was waiting is its parent's to write."""
        self._inherited.append(self._sink)
        self._reset()

    def _open_sink(self) -> Sink:
        from blueclaw.sdk.sinks import open_sink

        self._sink = self._sink or open_sink(self._url, self._api_key)
        return self._sink

    def _spool_all(self) -> Sink:
        """Events leave the queue only once they are written."""
        with self._spooling:
            sink = self._open_sink()
            while count := min(len(self._waiting), EVENTS_A_WRITE):
                batch: Batch = {}
                for key, event in map(self._waiting.__getitem__, range(count)):
                    batch.setdefault(key, []).append(event)
                sink.write(batch)
                for _ in range(count):
                    self._waiting.popleft()
        return sink

    def _await_sending(self, seconds: float) -> None:
        self._wake_ups.put(sent := threading.Event())
        if threading.current_thread() is not self._thread and not sent.wait(seconds):
            self._is_slow = True

    def _keep_sending(self) -> None:
        while True:
            watchers = [self._wake_ups.get()]
            with suppress(Empty):
                if watchers == [None]:  # nobody is waiting, so more events may gather
                    watchers.append(self._wake_ups.get(timeout=WRITE_SECONDS))
            watchers += [self._wake_ups.get() for _ in range(self._wake_ups.qsize())]
            self._is_awake = False
            is_done = False
            with harmless, self._sending:
                is_done = self._spool_all().send()
            self._is_slow = False
            for watcher in filter(None, watchers):
                watcher.set()
            if not is_done and not self._is_awake:
                self._is_awake = True
                self._wake_ups.put(None)

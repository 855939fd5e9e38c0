"""Ends a turn from outside: a key press, a signal or a time limit."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from blueclaw.record.events import RunStatus

T = TypeVar("T")
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_idle_threads: list[SimpleQueue[Callable[[], None]]] = []  # the queue that each one waits on
os.register_at_fork(after_in_child=_idle_threads.clear)


class Stopped(Exception):
    """The turn ends here, with this status."""

    def __init__(self, status: RunStatus, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Stop:
    """Asks one turn to stop, and wakes whatever it waits for."""

    def __init__(self) -> None:
        self.cause: Stopped | None = None
        self.ends_program = False  # a signal asked the whole program to end, not only this turn
        self._callbacks: list[Callable[[], object]] = []

    def request(self, status: RunStatus = "interrupted", reason: str = "Interrupted.") -> None:
        """Ask the turn to stop. This takes no lock, so a signal handler may call it."""
        self.cause = self.cause or Stopped(status, reason)
        for callback in self._callbacks[:]:
            callback()

    def check(self) -> None:
        """Raise `Stopped` if a stop has been asked for."""
        if self.cause:
            raise Stopped(self.cause.status, self.cause.reason)

    @contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        """Have a request to stop call this, for as long as the block lasts."""
        self._callbacks.append(callback)
        try:
            if self.cause:
                callback()
            yield
        finally:
            self._callbacks.remove(callback)

    @contextmanager
    def after(self, seconds: float | None, reason: str) -> Iterator[None]:
        """Stop with the status `limit` if the block lasts longer than this."""
        timer = threading.Timer(seconds or 0, self.request, ("limit", reason))
        timer.daemon = True
        if seconds is not None:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def sleep(self, seconds: float) -> None:
        """Wait, or raise `Stopped` as soon as a stop is asked for."""
        wake: SimpleQueue[None] = SimpleQueue()
        with self.calling(lambda: wake.put(None)), suppress(Empty):
            wake.get(timeout=max(0, seconds))
        self.check()

    def call(
        self, blocking: Callable[[], T], timeout: float | None = None, since: Callable[[], float] | None = None
    ) -> T:
        """Run a function on a thread, and leave it behind when the turn stops or the time is up.

        The time counts from the call, or from the latest `time.monotonic()` of progress that `since` gives.
        """
        self.check()
        done: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

        def work() -> None:
            try:
                done.put((blocking(), None))
            except BaseException as error:
                done.put((None, error))

        _run_on_a_thread(work)
        with self.calling(lambda: done.put((None, self.cause))):
            left = timeout
            while True:
                try:
                    result, error = done.get(timeout=left)
                    break
                except Empty:
                    left = since() + timeout - time.monotonic() if since and timeout else 0
                    if left <= 0:
                        raise TimeoutError(f"No answer in {timeout:g} s.") from None
        if error:
            self.check()
            raise error
        return result  # type: ignore[no-any-return]


def _run_on_a_thread(work: Callable[[], None]) -> None:
    """Hand work to an idle thread, or else a new one. Unlike an executor's, they do not hold up the program's exit."""

    def serve() -> None:
        while True:
            jobs.get()()
            _idle_threads.append(jobs)

    try:
        jobs = _idle_threads.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=serve, daemon=True).start()
    jobs.put(work)


@contextmanager
def stoppable(stop: Stop | None = None) -> Iterator[Stop]:
    """Have a signal ask the turn to stop while this lasts, so that the record is closed properly."""
    stop = stop or Stop()
    wanted = [
        number for number in STOPPING_SIGNALS if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]

    def on_signal(number: int, _: object) -> None:
        if number == signal.SIGINT:
            stop.request()
        else:
            stop.ends_program = True
            stop.request(reason=f"Ended by {signal.Signals(number).name}.")

    before = {number: signal.signal(number, on_signal) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

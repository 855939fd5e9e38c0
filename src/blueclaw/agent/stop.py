"""Ends a turn from outside: a key press, a signal or a time limit."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from blueclaw.record.events import RunStatus

T = TypeVar("T")


class Stopped(Exception):
    def __init__(self, status: RunStatus, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Stop:
    """`request` takes no lock, so a signal handler may call it."""

    def __init__(self) -> None:
        self.cause: Stopped | None = None
        self._callbacks: list[Callable[[], object]] = []

    def request(self, status: RunStatus = "interrupted", reason: str = "Interrupted.") -> None:
        self.cause = self.cause or Stopped(status, reason)
        for callback in self._callbacks[:]:
            callback()

    def check(self) -> None:
        if self.cause:
            raise Stopped(self.cause.status, self.cause.reason)

    @contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        self._callbacks.append(callback)
        try:
            if self.cause:
                callback()
            yield
        finally:
            self._callbacks.remove(callback)

    @contextmanager
    def after(self, seconds: float | None, reason: str) -> Iterator[None]:
        timer = threading.Timer(seconds or 0, self.request, ("limit", reason))
        timer.daemon = True
        if seconds is not None:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def sleep(self, seconds: float) -> None:
        wake: SimpleQueue[None] = SimpleQueue()
        with self.calling(lambda: wake.put(None)), suppress(Empty):
            wake.get(timeout=max(0, seconds))
        self.check()

    def call(self, blocking: Callable[[], T], timeout: float | None = None) -> T:
        """Runs it on a thread, and leaves it behind when the turn stops or the time is up."""
        self.check()
        done: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

        def work() -> None:
            try:
                done.put((blocking(), None))
            except BaseException as error:
                done.put((None, error))

        threading.Thread(target=work, daemon=True).start()
        with self.calling(lambda: done.put((None, self.cause))):
            try:
                result, error = done.get(timeout=timeout)
            except Empty:
                raise TimeoutError(f"No answer in {timeout:g} s.") from None
        if error:
            self.check()
            raise error
        return result  # type: ignore[no-any-return]

"""Gives one run's events their times and ids, for the loop and the SDK alike."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from blueclaw.record import clock
from blueclaw.record.events import Event

E = TypeVar("E", bound=Event)


def new_id() -> str:
    """A random id that begins with the present time."""
    return clock.readable_id(clock.now(), os.urandom(4).hex())


def short_id() -> str:
    """Unique within a run."""
    return os.urandom(6).hex()


class EventWriter:
    """Hands events on as they happen, and supplies their times."""

    def __init__(self, deliver: Callable[[Event], None]) -> None:
        self.latest = 0
        self._deliver = deliver
        self._lock = threading.Lock()

    def now(self) -> int:
        """Never the same twice and never earlier, even when the system clock is set back."""
        with self._lock:
            self.latest = max(clock.now(), self.latest + 1)
            return self.latest

    def write(self, event: E) -> E:
        """Hand the event on, and return it."""
        self._deliver(event)
        return event

"""Mends pystray's backend for X11."""

import select
import threading
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import pystray

EVENT_WAIT_SECONDS = 0.2


class X11Icon(pystray.Icon):  # type: ignore[misc]
    """An icon that takes clicks, and whose connection is used by one thread at a time.

    pystray lets two threads use it at once. One may then read the other's reply, which freezes the icon.
    """

    _window: Any

    def _rewrite_implementation(self, *methods: Callable[[], None]) -> None:
        """Make the methods that other threads call take the connection's lock."""
        self._connection_lock = threading.RLock()
        for method in methods:
            setattr(self, method.__name__, partial(self._call_with_lock, method))

    def _call_with_lock(self, method: Callable[[], None]) -> None:
        with self._connection_lock:
            method()
            self._display.flush()

    def _events(self) -> Iterator[Any]:
        """Yield each event, and hold the lock while it is handled."""
        while True:
            with self._connection_lock:
                while self._display.pending_events():
                    yield self._display.next_event()
                    self._display.flush()
            # The wait has a limit because another thread may take an event off the socket.
            select.select([self._display], [], [], EVENT_WAIT_SECONDS)

    def _create_window(self) -> Any:
        """Ask for clicks, which pystray handles but does not ask for."""
        window, x = super()._create_window(), import_module("Xlib.X")
        window.change_attributes(event_mask=x.ExposureMask | x.StructureNotifyMask | x.ButtonPressMask)
        return window

    def _assert_docked(self) -> None:
        """Dock only once. pystray does for every picture, which makes a tray move the icon, or lose it."""
        if not self._systray_manager:
            super()._assert_docked()

    def _undock_window(self) -> None:
        """Leave the tray and take a new window, since a tray may drop one that it has had before."""
        self._window.change_attributes(event_mask=0)
        super()._undock_window()
        self._window.destroy()
        self._window = self._create_window()

    def _update_title(self) -> None:
        """Set the title in Latin-1, which is all that it takes."""
        self._window.set_wm_name(self.title.encode("latin-1", "replace"))

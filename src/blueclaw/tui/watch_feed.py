"""What `watch` and `tray` have in common: following the conversations, and announcing their changes."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from blueclaw.config.glance import GlanceConfig
from blueclaw.config.paths import data_home
from blueclaw.errors import BlueclawError
from blueclaw.glance import desktop
from blueclaw.glance.announcements import Announcements
from blueclaw.glance.conversations import POLL_SECONDS, Glance
from blueclaw.record import clock
from blueclaw.record.query import Block
from blueclaw.record.session import Session
from blueclaw.store import cursors
from blueclaw.store.store import Store
from blueclaw.views.sessions import announcement

BLOCK_SECONDS = 20


class Display(Protocol):
    """Shows the list. Its methods are called from other threads."""

    def present(self, sessions: list[Session], problem: str) -> None:
        """Show the list as it is now, and why the store cannot be used if that is so."""

    def tell(self, title: str, body: str) -> None:
        """Show a message, where the system has no notifications."""

    def ring(self) -> None:
        """Ring a bell, where the system has no sounds."""


class Feed:
    """Hands each change of the list to a display."""

    def __init__(self, store: Store, config: GlanceConfig, quiet: bool) -> None:
        self._config = config
        self._announcements = None if quiet else Announcements(config, data_home())
        self.store = store
        self.glance = Glance(store, config, data_home())
        self.stopped = threading.Event()

    def follow(self, display: Display) -> None:
        """Poll until `stopped` is set."""
        shown: tuple[list[Session], str] | None = None
        while not self.stopped.is_set():
            latest = self.glance.sessions(), self.glance.problem
            if latest != shown:
                shown = latest
                display.present(*shown)
            if changed := self._announcements and self._announcements.due(latest[0], clock.now()):
                threading.Thread(target=self._announce, args=(changed, display), daemon=True).start()
            self.stopped.wait(POLL_SECONDS)

    def follow_blocks(self, show: Callable[[list[Block]], None]) -> None:
        """Report the open five-hour blocks until `stopped` is set. They need every conversation, and so the store."""
        with suppress(BlueclawError):
            store = self.store.reader()
            while not self.stopped.is_set():
                with suppress(BlueclawError):  # the list says so if the store is down
                    show(_open_blocks(store))
                self.stopped.wait(BLOCK_SECONDS)

    def _announce(self, sessions: list[Session], display: Display) -> None:
        for title, body in map(announcement, sessions):
            if self._config.desktop and not desktop.notify(title, body):
                display.tell(title, body)
        if self._config.sound and not desktop.play_sound(sessions[0].indicator):
            display.ring()


def _open_blocks(store: Store) -> list[Block]:
    if cursors.following(store.db) != "on":  # the store would give too little
        return []
    from blueclaw.config.settings import load_settings
    from blueclaw.ingest.current import catch_up

    store.redactor = load_settings().redactor()
    catch_up(store)
    return store.open_blocks()

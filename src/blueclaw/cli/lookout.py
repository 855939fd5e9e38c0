"""What `watch` and `tray` have in common: following the board, and announcing its changes."""

import threading
from typing import Protocol

from blueclaw.cli.sessions import glance_config, store_for_glance
from blueclaw.config.paths import data_home
from blueclaw.glance import desktop
from blueclaw.glance.board import POLL_SECONDS, Board
from blueclaw.glance.changes import Changes
from blueclaw.glance.jump import jump_to
from blueclaw.record import clock
from blueclaw.record.session import Session
from blueclaw.views.sessions import announcement


class Surface(Protocol):
    """Its methods are called from other threads."""

    def present(self, sessions: list[Session], problem: str) -> None: ...

    def tell(self, title: str, body: str) -> None:
        """For where the system has no notifications."""

    def ring(self) -> None:
        """For where it has no sounds."""


class Lookout:
    def __init__(self, quiet: bool) -> None:
        self._config = glance_config()
        self._changes = None if quiet else Changes(self._config, data_home())
        self.store = store_for_glance()
        self.board = Board(self.store, self._config, data_home())
        self.stopped = threading.Event()

    def follow(self, surface: Surface) -> None:
        shown: tuple[list[Session], str] | None = None
        while not self.stopped.is_set():
            latest = self.board.sessions(), self.board.problem
            if latest != shown:
                shown = latest
                surface.present(*shown)
            if changed := self._changes and self._changes.to_announce(latest[0], clock.now()):
                threading.Thread(target=self._announce, args=(changed, surface), daemon=True).start()
            self.stopped.wait(POLL_SECONDS)

    def jump(self, session: Session) -> str | None:
        return jump_to(session, self.board.place_of(session))

    def _announce(self, sessions: list[Session], surface: Surface) -> None:
        for title, body in map(announcement, sessions):
            if self._config.desktop and not desktop.notify(title, body):
                surface.tell(title, body)
        if self._config.sound and not desktop.play_sound(sessions[0].state):
            surface.ring()

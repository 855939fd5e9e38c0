"""Decides which changes to announce: each once, however many of `watch` and `tray` are open."""

from pathlib import Path

from msgspec import Struct

from blueclaw.config.glance import GlanceConfig
from blueclaw.glance import disk
from blueclaw.record import clock
from blueclaw.record.session import Session

# The signals of one change arrive a moment apart, and the first alone can mislead.
SETTLING = clock.SECOND // 2
SAME_MOMENT = clock.SECOND


class Transition(Struct, frozen=True):
    """A conversation's entry into a state."""

    state: str
    since: int

    def is_after(self, earlier: "Transition | None") -> bool:
        """Tell a new change from one that is known, whose time may have moved a little."""
        if earlier is None:
            return True
        return self.since >= earlier.since + (SAME_MOMENT if self.state == earlier.state else 0)


class Announcements:
    """Follows the list of conversations, and picks the changes that the user wants to hear of."""

    def __init__(self, config: GlanceConfig, home: Path) -> None:
        self._wanted = config.notify_on if config.sound or config.desktop else []
        self._folder = disk.glance_folder(home)
        self._seen: list[Session] | None = None
        self._known: dict[str, Transition] | None = None
        self._settling: dict[tuple[str, str], int] = {}

    def due(self, sessions: list[Session], now: int) -> list[Session]:
        """Return the conversations to announce now. What stood at the first call is no change."""
        if sessions == self._seen and not self._settling:
            return []
        self._seen = sessions
        local = {session.key: session for session in sessions if not session.host}
        current = {key: change for key, session in local.items() if (change := self._change_of(session))}
        known = current if self._known is None else {key: was for key, was in self._known.items() if key in local}
        new = {key: change for key, change in current.items() if change.is_after(known.get(key))}
        self._settling = {(key, new[key].state): self._settling.get((key, new[key].state), now) for key in new}
        settled = {key: new[key] for (key, _), first in self._settling.items() if now - first >= SETTLING}
        self._known = known | settled
        return [local[key] for key in self._claim(settled, now)] if settled else []

    def _change_of(self, session: Session) -> Transition | None:
        if session.interrupted:  # the user knows of their own Esc
            return None
        wanted = [name for name in (session.indicator, session.state) if name in self._wanted]
        return Transition(wanted[0], session.since) if wanted else None

    def _claim(self, changes: dict[str, Transition], now: int) -> list[str]:
        """Return the keys of those changes that no other process has announced."""
        path = self._folder / "announced"
        with disk.locked(self._folder / "announced.lock", 1):
            announced = disk.load(path, dict[str, Transition]) or {}
            ours = {key: change for key, change in changes.items() if change.is_after(announced.get(key))}
            if ours:
                disk.save(path, {key: was for key, was in announced.items() if now - was.since < clock.DAY} | ours)
        return list(ours)

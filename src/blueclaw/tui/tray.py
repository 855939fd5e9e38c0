"""The indicators of `blueclaw tray`: an icon of pystray's for each conversation."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

import pystray

from blueclaw.errors import BlueclawError
from blueclaw.glance import desktop
from blueclaw.glance.jump import go_to
from blueclaw.record.session import Session
from blueclaw.tui.tray_icons import icon_for
from blueclaw.tui.tray_x11 import X11Icon
from blueclaw.tui.watch_feed import Feed
from blueclaw.views import text
from blueclaw.views.output import note, warn
from blueclaw.views.sessions import tooltip

BACKEND = pystray.Icon.__module__.rpartition("._")[2]
SHARES_A_LOOP = BACKEND in ("darwin", "gtk", "appindicator")  # elsewhere each icon has a thread
EMPTY = "blueclaw: no conversation is running"


class Tray:
    """`blueclaw tray`."""

    def __init__(self, feed: Feed) -> None:
        if BACKEND == "xorg":
            _insist_on_a_tray()
        self._feed = feed
        self._icons: list[Any] = []
        self._shown: list[Session] = []  # in the order that they came, so that none moves under the pointer

    def run(self) -> None:
        """Show the icons until the user quits."""
        first = self._new_icon()
        if SHARES_A_LOOP:
            first.run(lambda _: threading.Thread(target=self._feed.follow, args=(self,), daemon=True).start())
        else:
            self._start(first)
            self._feed.follow(self)

    def present(self, sessions: list[Session], problem: str) -> None:
        if problem:
            warn(problem)
        _in_the_loop(lambda: self._update([session for session in sessions if session.state != "ended"]))

    def tell(self, title: str, body: str) -> None:
        if pystray.Icon.HAS_NOTIFICATION and BACKEND != "darwin":  # there it would put the words into a script
            self._icons[0].notify(body or title, title)
        else:
            note(text.joined([title, body]))

    def ring(self) -> None:
        if BACKEND == "xorg":
            display = import_module("Xlib.display").Display()
            display.bell()
            display.close()

    def _update(self, sessions: list[Session]) -> None:
        places = {session.key: number for number, session in enumerate(self._shown)}
        self._shown = sorted(sessions, key=lambda session: places.get(session.key, len(places)))
        while len(self._icons) < len(self._shown):
            self._start(self._new_icon())
        for number, icon in enumerate(self._icons):
            session = self._shown[number] if number < len(self._shown) else None
            image, title = (
                self._picture(session.indicator if session else "ended"),
                tooltip(session) if session else EMPTY,
            )
            if icon.icon is not image:
                icon.icon = image
            if session:
                icon.visible = True  # first, since pystray does not pass on the title of a hidden icon
            icon.title = title
            icon.visible = bool(session) or not number
            if BACKEND == "darwin":  # pystray hides the picture, and leaves the gap
                icon._status_item.setVisible_(icon.visible)

    def _new_icon(self) -> Any:
        number = len(self._icons)
        # On macOS any visible item would make a click open the menu.
        listed = BACKEND != "darwin"
        menu = pystray.Menu(
            pystray.MenuItem("Go to its terminal", lambda: self._clicked(number), default=True, visible=listed),
            pystray.MenuItem("Dismiss", lambda: self._dismiss(number), visible=listed),
            pystray.MenuItem("Quit", lambda: self._quit(), visible=listed),
        )
        kind = X11Icon if BACKEND == "xorg" else pystray.Icon
        self._icons.append(kind(f"blueclaw-{number}", self._picture("ended"), EMPTY, menu))
        return self._icons[-1]

    def _picture(self, indicator: str) -> Any:
        return icon_for(indicator, opaque=BACKEND == "xorg")

    def _start(self, icon: Any) -> None:
        if SHARES_A_LOOP:
            icon.run_detached(lambda _: None)
            return
        ready = threading.Event()

        def run() -> None:
            icon.run(lambda _: ready.set())
            self._feed.stopped.set()  # the desktop has gone

        threading.Thread(target=run, daemon=True).start()
        ready.wait()

    def _clicked(self, number: int) -> None:
        for session in self._shown[number:][:1]:
            threading.Thread(target=self._jump, args=(session,), daemon=True).start()

    def _dismiss(self, number: int) -> None:
        self._feed.glance.dismiss(session.key for session in self._shown[number:][:1])

    def _jump(self, session: Session) -> None:
        directions = go_to(session, self._feed.glance)
        if directions and not desktop.notify("blueclaw", text.safe(directions)):
            self.tell("blueclaw", text.safe(directions))
        self._feed.glance.dismiss([session.key])  # a dead one has now been seen

    def _quit(self) -> None:
        self._feed.stopped.set()
        for icon in self._icons[:1] if SHARES_A_LOOP else self._icons:
            icon.stop()


def _in_the_loop(action: Callable[[], None]) -> None:
    if BACKEND == "darwin":
        import_module("PyObjCTools.AppHelper").callAfter(action)
    elif SHARES_A_LOOP:
        import_module("gi.repository.GLib").idle_add(action)
    else:
        action()


def _insist_on_a_tray() -> None:
    display = import_module("Xlib.display").Display()
    owner = display.get_selection_owner(display.intern_atom(f"_NET_SYSTEM_TRAY_S{display.get_default_screen()}"))
    display.close()
    if not owner:
        raise BlueclawError(
            "This desktop has no X11 system tray. For AppIndicator, as on GNOME and Wayland, install PyGObject "
            "beside blueclaw. `blueclaw watch` needs neither."
        )

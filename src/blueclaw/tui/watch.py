"""The screens of `blueclaw watch`. They show the same lines as `sessions` and `trace show`."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout
from functools import lru_cache
from typing import ClassVar

from rich.console import Console
from rich.style import Style
from rich.text import Text
from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.timer import Timer
from textual.widgets import Footer

from blueclaw.background import in_background
from blueclaw.config.contract import contract_here
from blueclaw.errors import BlueclawError
from blueclaw.glance.jump import go_to
from blueclaw.record import clock
from blueclaw.record.query import Block, Filter
from blueclaw.record.session import Session
from blueclaw.store.store import Store
from blueclaw.tui.watch_feed import Feed
from blueclaw.views import text
from blueclaw.views.sessions import about_lines, session_lines, state_word
from blueclaw.views.shapes import run_shape
from blueclaw.views.show import run_lines
from blueclaw.views.stats import block_text

# Between redraws that only move the times on: the pause doubles while nothing else changes.
SHORTEST_PAUSE, LONGEST_PAUSE = 2, 15
NOBODY = "No conversation is running. Agents appear here as they start."
LINES_BY_KEY = {"up,k": -1, "down,j": 1, "pageup,b": -20, "pagedown,space": 20, "home,g": -(10**6), "end,G": 10**6}
MOVES = [Binding(keys, f"move({lines})", show=False) for keys, lines in LINES_BY_KEY.items()]
_console = Console()


def _at_full_width() -> AbstractContextManager[object]:
    """Restore standard output, which Textual has replaced, since the views fit themselves to it."""
    return redirect_stdout(sys.__stdout__)


@lru_cache(maxsize=1024)
def _strip(line: str) -> Strip:
    return Strip(Text.from_ansi(line, end="").render(_console))


class Lines(ScrollView, can_focus=False, inherit_bindings=False):
    """Shows lines of text, and repaints only those that change, which keeps a quiet screen cheap."""

    DEFAULT_CSS = "Lines { overflow: hidden auto; scrollbar-size: 0 0; height: 1fr; }"

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._lines: list[str] = []
        self._cursor: int | None = None

    def show(self, lines: list[str], cursor: int | None = None) -> None:
        before, self._lines = self._lines, lines
        moved = {self._cursor, cursor} if cursor != self._cursor else set()
        self._cursor = cursor
        if len(lines) != len(before):
            self.virtual_size = Size(0, len(lines))
            self.refresh()
        for number, (old, new) in enumerate(zip(before, lines, strict=False)):
            if old != new or number in moved:
                self.refresh_line(number)
        if moved and cursor is not None:
            self.scroll_to_region(Region(0, cursor, 1, 1), animate=False)

    def render_line(self, y: int) -> Strip:
        number, width = y + self.scroll_offset.y, self.size.width
        strip = _strip(self._lines[number] if number < len(self._lines) else "")
        if number == self._cursor:
            return _strip(strip.text).adjust_cell_length(width).apply_style(self.rich_style + Style(reverse=True))
        return strip.adjust_cell_length(width).apply_style(self.rich_style)


class Changed(Message):
    """The list has changed."""

    def __init__(self, sessions: list[Session], problem: str) -> None:
        super().__init__()
        self.sessions, self.problem = sessions, problem


class BlocksChanged(Message):
    """The open five-hour blocks have been worked out again."""

    def __init__(self, blocks: list[Block]) -> None:
        super().__init__()
        self.blocks = blocks


class ListScreen(Screen[None]):
    """The conversations, and more about the chosen one."""

    DEFAULT_CSS = "#head { height: 2; } #about { height: 4; border-top: solid ansi_bright_black; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "jump", "jump"),
        Binding("t", "trace", "trace"),
        Binding("x", "dismiss_session", "dismiss"),
        Binding("q,escape", "app.quit", "quit"),
        *MOVES,
    ]

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._sessions: list[Session] = []
        self._blocks: list[Block] = []
        self._problem = ""
        self._when_empty = "Looking…"
        self._timer: Timer | None = None
        self._chosen: str | None = None  # until one is chosen, the cursor stays on the most urgent
        self._head, self._rows, self._about = Lines("head"), Lines("rows"), Lines("about")

    def compose(self) -> ComposeResult:
        yield from (self._head, self._rows, self._about, Footer())

    def on_resize(self) -> None:
        self._draw()

    def on_changed(self, changed: Changed) -> None:
        changed.stop()
        self._sessions, self._problem, self._when_empty = changed.sessions, changed.problem, NOBODY
        self._tick(SHORTEST_PAUSE)

    def on_blocks_changed(self, changed: BlocksChanged) -> None:
        changed.stop()
        self._blocks = changed.blocks
        self._draw()

    def on_click(self, click: events.Click) -> None:
        if click.widget is self._rows:
            self.action_move(click.screen_y - self._rows.region.y + self._rows.scroll_offset.y - self._cursor)
            if click.chain > 1:
                self.action_jump()

    def action_move(self, by: int) -> None:
        if self._sessions:
            self._chosen = self._sessions[max(0, min(self._cursor + by, len(self._sessions) - 1))].key
            self._draw()

    def action_jump(self) -> None:
        if self._sessions:
            self._jump(self._sessions[self._cursor])

    def action_trace(self) -> None:
        if self._sessions:
            session = self._sessions[self._cursor]
            tracked = self._feed.glance.tracked(session)
            self.app.push_screen(TraceScreen(self._feed.store, session, tracked.live.path if tracked else None))

    def action_dismiss_session(self) -> None:
        if self._sessions:
            self._feed.glance.dismiss([self._sessions[self._cursor].key])

    @work(thread=True)
    def _jump(self, session: Session) -> None:
        if directions := go_to(session, self._feed.glance):
            self.notify(text.safe(directions), markup=False, timeout=10)

    @property
    def _cursor(self) -> int:
        return next((number for number, session in enumerate(self._sessions) if session.key == self._chosen), 0)

    def _tick(self, pause: float) -> None:
        self._draw()
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(pause, lambda: self._tick(min(2 * pause, LONGEST_PAUSE)))

    def _draw(self) -> None:
        sessions = self._sessions
        counts = text.joined(f"{count} {state}" for state, count in Counter(map(state_word, sessions)).items())
        with _at_full_width():
            table = session_lines(sessions, clock.now(), one_line_each=True)
            header, *rows = table if sessions else ["", *text.wrapped(self._when_empty)]
            title = text.paint(text.fit(self._problem or counts, text.width()), "red" if self._problem else "bold")
            blocks = [text.paint(text.fit(block_text(block), text.width()), "dim") for block in self._blocks]
            self._head.styles.height = 2 + len(blocks)
            self._head.show([title, *blocks, header])
            self._rows.show(rows, self._cursor if sessions else None)
            self._about.show(about_lines(sessions[self._cursor]) if sessions else [])


class TraceScreen(Screen[None]):
    """A conversation's runs, one at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "turn(1)", "earlier turn"),
        Binding("right,l", "turn(-1)", "later turn"),
        Binding("r,t", "turn(0)", "reload"),
        Binding("q,escape", "app.pop_screen", "back"),
        *MOVES,
    ]

    def __init__(self, store: Store, session: Session, transcript: str | None) -> None:
        super().__init__()
        self._store, self._session, self._transcript = store, session, transcript
        self._turns_back = 0
        self._body = Lines("trace")
        self._lines: Callable[[], Iterable[str]] = lambda: ["Reading…"]

    def compose(self) -> ComposeResult:
        yield from (self._body, Footer())

    def on_mount(self) -> None:
        self.action_turn(0)

    def on_resize(self) -> None:
        with _at_full_width():
            self._body.show(list(self._lines()))

    def action_move(self, by: int) -> None:
        self._body.scroll_relative(y=by, animate=False)

    @work(thread=True, exclusive=True)
    def action_turn(self, back: int) -> None:
        if self._transcript and not back:
            in_background("import", self._transcript).wait()
        try:
            runs = self._store.summaries(Filter(session=self._session.session_id))
            self._turns_back = max(0, min(self._turns_back + back, len(runs) - 1))
            heading = text.paint(f"Turn {len(runs) - self._turns_back} of {len(runs)}", "dim")
            shape = run_shape(self._store.run(runs[self._turns_back].run_id), contract_here()) if runs else None
            self._lines = lambda: [heading, *run_lines(shape)] if shape else ["It has no recorded turn yet."]
        except BlueclawError as error:
            problem = str(error)
            self._lines = lambda: text.wrapped(problem, style="red")
        self.app.call_from_thread(self.on_resize)


class WatchApp(App[None]):
    """`blueclaw watch`."""

    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, feed: Feed) -> None:
        super().__init__(ansi_color=True)
        self._feed, self._list = feed, ListScreen(feed)

    def get_default_screen(self) -> Screen[None]:
        return self._list

    def on_mount(self) -> None:
        self.run_worker(lambda: self._feed.follow(self), thread=True)
        threading.Thread(target=self._feed.follow_blocks, args=(self._present_blocks,), daemon=True).start()

    def on_unmount(self) -> None:
        self._feed.stopped.set()

    def present(self, sessions: list[Session], problem: str) -> None:
        self._list.post_message(Changed(sessions, problem))

    def _present_blocks(self, blocks: list[Block]) -> None:
        self._list.post_message(BlocksChanged(blocks))

    def tell(self, title: str, body: str) -> None:
        self.notify(body, title=title, markup=False)

    def ring(self) -> None:
        self.call_later(self.bell)

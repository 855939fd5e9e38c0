"""Shows a turn as it happens: streamed Markdown, and a live line for each tool call."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from blueclaw.cli.turns import remark
from blueclaw.record import clock
from blueclaw.record.events import CallEnded, CallStarted, Event, StepEnded, StepStarted
from blueclaw.views import text

FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
# With HTML on, `<div>` in an answer would vanish.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def markdown(source: str) -> Markdown:
    rendered = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    rendered.parsed = PARSER.parse(text.safe(source))
    for token in rendered.parsed:
        for child in token.children or ():
            child.content = text.safe(child.content)  # a link or an entity may decode to a control character
            if child.type == "softbreak":
                child.type = "hardbreak"
            elif child.markup in ("_", "__") and child.tag:  # far more often __init__.py than emphasis
                child.type, child.tag, child.nesting, child.content = "text", "", 0, child.markup
    return rendered


class Paragraphs:
    """Splits streamed Markdown into blocks that are finished, and the one still being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.partial = ""
        self.fence: str | None = None  # the line that opened the present code block

    def add(self, chunk: str) -> list[str]:
        finished = []
        *complete, self.partial = (self.partial + chunk).split("\n")
        for line in complete:
            if not self.fence and line[:1].strip() and self.lines and not self.lines[-1].strip():
                finished.append("\n".join(self.lines))
                self.lines = []
            if mark := FENCE.match(line):
                opened = FENCE.match(self.fence or "")
                closes = opened and mark[1].startswith(opened[1]) and line.strip() == mark[1]
                self.fence = None if closes else self.fence or line
            self.lines.append(line)
        return finished

    def rest(self, most_lines: int | None = None) -> str:
        cut = most_lines is not None and len(self.lines) > most_lines
        lines = [self.fence or "", *self.lines[-(most_lines or 0) :]] if cut else self.lines
        return "\n".join([*lines, self.partial])


class LiveTurn:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._lock = threading.RLock()
        self._paragraphs = Paragraphs()
        self._steps: dict[str, StepStarted] = {}
        self._spinner, self._doing = Spinner("dots", style="cyan"), "starting"
        self._closed = False
        self._live = self._new_live()

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._finish_text()
            self._live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._live.stop()
        try:
            yield
        finally:
            self._live = self._new_live()
            self._live.start(refresh=True)

    def on_text(self, chunk: str) -> None:
        with self._lock:
            for block in () if self._closed else self._paragraphs.add(chunk):
                self._print_markdown(block)

    def on_event(self, event: Event) -> None:
        with self._lock:
            if said := remark(event):
                self.say(*said)
            elif isinstance(event, CallStarted):
                self._doing = "thinking" if event.purpose == "agent" else f"writing a {event.purpose}"
            elif isinstance(event, CallEnded):
                self._finish_text()
            elif isinstance(event, StepStarted):
                self._steps[event.id] = event
            elif isinstance(event, StepEnded):
                self._console.print(
                    self._step_line(self._steps.pop(event.id), event.at, Text(*text.mark(event.status)))
                )
                if event.error:
                    self.say(f"  {text.fit(event.error, self._console.width * 2)}", text.mark(event.status)[1])

    def say(self, message: str, style: str = "") -> None:
        self._console.print(Text(text.safe(message), style))

    def _new_live(self) -> Live:
        return Live(
            console=self._console,
            get_renderable=self._under_way,
            transient=True,
            refresh_per_second=12,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def _finish_text(self) -> None:
        rest, self._paragraphs = self._paragraphs.rest(), Paragraphs()
        self._print_markdown(rest)

    def _print_markdown(self, source: str) -> None:
        if lines := self._lines(source):
            self._console.print(
                Segments([segment for line in [*lines, []] for segment in (*line, Segment.line())]), end=""
            )

    def _lines(self, source: str) -> list[list[Segment]]:
        lines = self._console.render_lines(markdown(source), pad=False) if source.strip() else []
        filled = [number for number, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
        return lines[filled[0] : filled[-1] + 1] if filled else []

    def _under_way(self) -> RenderableType:
        """Called on the display's own thread, which holds its lock, so it must not take ours."""
        room, frame = max(1, self._console.height - 3), self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text)
        if steps := list(self._steps.values()):
            return Group(*(self._step_line(step, clock.now(), frame) for step in steps[:room]))
        written = self._lines(self._paragraphs.rest(room))[-room:]
        status = Text.assemble(frame, (f" {self._doing} · Esc stops", "dim"))
        return Group(Segments([segment for line in written for segment in (*line, Segment.line())]), status)

    def _step_line(self, step: StepStarted, now: int, sign: Text) -> Text:
        elapsed = text.duration((now - step.at) / clock.MILLISECOND)
        name = text.fit(step.tool_name, 30)
        detail = text.fit(text.gist(step.input), self._console.width - text.cells(name) - len(elapsed) - 5)
        return Text.assemble(sign, " ", (name, "bold"), " ", detail, (f" {elapsed}", "dim"))

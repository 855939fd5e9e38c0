"""Shows a turn as it happens: streamed Markdown, a live line for each tool call, and what the user is typing."""

import threading
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from blueclaw.record import clock
from blueclaw.record.events import (
    MAIN_PURPOSE,
    USER_MESSAGE,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Event,
    Noted,
    StepEnded,
    StepStarted,
)
from blueclaw.record.redaction import Redactor
from blueclaw.tui.chat.paragraphs import Paragraphs
from blueclaw.views import text
from blueclaw.views.changes import short_diff_lines
from blueclaw.views.markdown import THEME, AnswerMarkdown
from blueclaw.views.progress import remark, step_gist

TAIL_LINES = 5  # of a command that is running, or has failed
TAIL_CHARACTERS = 4000
OUTPUT_LINES = 200  # of the user's own command
TYPED_CHARACTERS = 600


class LiveTurn:
    """What is finished is printed once. What is under way is drawn below it, and redrawn."""

    def __init__(self, redactor: Redactor, unsent: Callable[[], tuple[list[str], str]]) -> None:
        """`unsent` gives the user's lines that still wait, and the one that is being typed."""
        self.is_users_command = False  # then the output is shown, and no words
        self._redactor, self._unsent = redactor, unsent
        self._console = Console(markup=False, highlight=False, emoji=False, theme=THEME)
        self._lock = threading.RLock()
        self._paragraphs = Paragraphs()
        self._steps: dict[str, StepStarted] = {}
        self._asked: dict[str, ApprovalAsked] = {}
        self._outputs: dict[str, str] = {}  # the end of each running step's output
        self._spinner, self._doing = Spinner("dots", style="cyan"), "starting"
        self._question: str | None = None
        self._closed = False
        self._live = Live(
            console=self._console,
            get_renderable=self._under_way,
            transient=True,
            refresh_per_second=20,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._finish_text()
            self._live.stop()

    def on_text(self, chunk: str) -> None:
        """Take more of the model's words."""
        with self._lock:
            for block in () if self._closed or self.is_users_command else self._paragraphs.add(chunk):
                self._print_markdown(block)

    def on_output(self, step_id: str, chunk: str) -> None:
        """Take more of a running command's output."""
        if step_id in self._steps:
            self._outputs[step_id] = (self._outputs.get(step_id, "") + chunk)[-TAIL_CHARACTERS:]

    def on_event(self, event: Event) -> None:
        """Take an event of the run."""
        with self._lock:
            if said := remark(event):
                self.say(*said)
            elif isinstance(event, Noted) and event.name == USER_MESSAGE:
                self.say(f"> {event.message}")
            elif isinstance(event, CallStarted):
                self._doing = "thinking" if event.purpose == MAIN_PURPOSE else f"writing a {event.purpose}"
            elif isinstance(event, CallEnded):
                self._finish_text()
            elif isinstance(event, StepStarted):
                self._steps[event.id] = event
            elif isinstance(event, ApprovalAsked):
                self._asked[event.id] = event
            elif isinstance(event, ApprovalDecided):
                self._leave_out_wait(self._asked.pop(event.id), event)
            elif isinstance(event, StepEnded):
                self._outputs.pop(event.id, None)
                self._print_step(self._steps.pop(event.id), event)

    def say(self, message: str, style: str = "") -> None:
        """Print a line above what is under way."""
        self._console.print(Text(text.safe(message), style))

    def ask(self, question: str | None) -> None:
        """Show a question in place of what is under way, or with None take it away."""
        self._question = question
        if question and not self._console.is_terminal:
            self.say(question)
        self._live.refresh()

    def _leave_out_wait(self, asked: ApprovalAsked, decided: ApprovalDecided) -> None:
        """Take the time that the user took to answer out of the step's time."""
        if step := self._steps.get(asked.step or ""):
            self._steps[step.id] = replace(step, at=step.at + decided.at - asked.at)

    def _print_step(self, step: StepStarted, ended: StepEnded) -> None:
        sign, style = text.mark(ended.status)
        indent = "    " if step.parent else "  "
        lines = [self._step_line(step, ended.at, Text(sign, style))]
        if self.is_users_command:
            output = text.without_colours(ended.output or "").rstrip("\n").split("\n")
            if len(output) > OUTPUT_LINES:
                lines.append(Text(f"… {text.count(len(output) - OUTPUT_LINES, 'line')} before these", "dim"))
            lines += [Text(text.safe(line)) for line in output[-OUTPUT_LINES:] if ended.output]
        elif ended.status == "error":
            lines += self._last_lines(ended.output or "", indent)
        if ended.error:
            lines.append(Text(indent + text.fit(ended.error, self._console.width * 2), style))
        lines += map(Text.from_ansi, short_diff_lines(self._redactor(ended.changes), indent))
        self._console.print(Group(*lines))

    def _last_lines(self, output: str, indent: str) -> list[Text]:
        """The end of some output. A line that redraws itself, as a progress bar does, shows as it last was."""
        lines = [
            line.rstrip().rpartition("\r")[2] for line in text.without_colours(output[-TAIL_CHARACTERS:]).split("\n")
        ]
        room = self._console.width - len(indent)
        shown = [line.expandtabs(4) for line in lines if line.strip()][-TAIL_LINES:]
        return [Text(indent + text.cut(line, room), "dim") for line in shown]

    def _finish_text(self) -> None:
        rest, self._paragraphs = self._paragraphs.rest(), Paragraphs()
        self._print_markdown(rest)

    def _print_markdown(self, source: str) -> None:
        if lines := self._lines(source):
            self._console.print(
                Segments([segment for line in [*lines, []] for segment in (*line, Segment.line())]), end=""
            )

    def _lines(self, source: str) -> list[list[Segment]]:
        lines = self._console.render_lines(AnswerMarkdown(source), pad=False) if source.strip() else []
        filled = [number for number, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
        return lines[filled[0] : filled[-1] + 1] if filled else []

    def _under_way(self) -> RenderableType:
        """What to draw now. This runs on the display's own thread, which holds its lock, so it must not take ours."""
        waiting, typed = self._unsent()
        below = [Text(text.fit(f"waiting: {line}", self._console.width), "dim") for line in waiting[-3:]]
        if typed:
            below.append(Text(f"> {text.safe(typed[-TYPED_CHARACTERS:])}".replace("\n", " ↳ ") + "▏"))
        if question := self._question:
            return Group(*below, Text(question, "bold"))
        taken = sum(len(line.wrap(self._console, self._console.width)) for line in below)
        room, frame = max(1, self._console.height - 3 - taken), self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text)
        if steps := list(self._steps.values()):
            lines = []
            order = {step.id: number for number, step in enumerate(steps)}
            for step in sorted(steps, key=lambda step: order.get(step.parent or step.id, 0)):
                lines.append(self._step_line(step, clock.now(), frame))
                lines += self._last_lines(self._outputs.get(step.id, ""), "    " if step.parent else "  ")
            return Group(*lines[:room], *below)
        written = self._lines(self._paragraphs.rest(room))[-room:]
        status = Text.assemble(frame, (f" {self._doing} · Esc stops", "dim"))
        return Group(Segments([segment for line in written for segment in (*line, Segment.line())]), status, *below)

    def _step_line(self, step: StepStarted, now: int, sign: Text) -> Text:
        elapsed = text.duration((now - step.at) / clock.MILLISECOND)
        indent, name = "  " if step.parent else "", text.fit(step.tool_name, 30)
        detail = text.fit(step_gist(step), self._console.width - text.cells(indent + name + elapsed) - 5)
        return Text.assemble(indent, sign, " ", (name, "bold"), " ", detail, (f" {elapsed}", "dim"))

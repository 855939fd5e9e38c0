"""The chat."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from blueclaw import __version__
from blueclaw.agent.approval import Answer, describe
from blueclaw.agent.stop import Stop
from blueclaw.cli import turns
from blueclaw.cli.chat_commands import COMMANDS, run_command
from blueclaw.cli.keyboard import Keyboard
from blueclaw.cli.memory import BackgroundMemory
from blueclaw.cli.opening import forward_in_background
from blueclaw.config.schema import Need
from blueclaw.errors import BlueclawError
from blueclaw.glance.registry import Presence
from blueclaw.record.events import Event
from blueclaw.record.query import Filter
from blueclaw.views import text
from blueclaw.views.output import note, show_lines, warn
from blueclaw.views.receipt import receipt

if TYPE_CHECKING:
    from blueclaw.cli.live import LiveTurn

COMMAND = re.compile(r"/([a-z]+)(?:[ \t]+(.*))?", re.I)
REMEMBERED_INPUTS = 200
ANSWERS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "o", "once"), "once"),
    **dict.fromkeys(("c", "conversation", "a", "always"), "conversation"),
    **dict.fromkeys(("n", "no", ""), "no"),
}


def chat(**given: Any) -> None:
    Chat(**given).converse()


class Chat:
    def __init__(self, **given: Any) -> None:
        self._at_keyboard = sys.stdin.isatty()
        self._live: LiveTurn | None = None
        self._keyboard: Keyboard | None = None
        self._typed_ahead = ""
        self._memory = BackgroundMemory()
        self.assembly = turns.open_conversation(
            turns.trusted_settings(may_ask=self._at_keyboard),
            **given,
            ask=self._ask if self._at_keyboard else None,
            listener=self._on_event,
            on_text=self._on_text,
            warn=self._warn,
        )

    def converse(self) -> None:
        self._greet()
        read = self._prompter() if self._at_keyboard else _next_piped_line
        with Presence(self.assembly.settings.home) as presence:
            while True:
                presence.announce(self.assembly.agent.session_id)
                if (line := read()) is None or line.strip().lower() in ("/exit", "/quit", "exit", "quit"):
                    return
                self._take(line.strip())

    def _take(self, line: str) -> None:
        try:
            if command := COMMAND.fullmatch(line):
                run_command(self, command[1].lower(), (command[2] or "").strip())
            elif line:
                self._turn(line.encode(errors="replace").decode())
        except BlueclawError as error:
            note(f"Error: {error}", "red")

    @contextmanager
    def working(self) -> Iterator[Stop]:
        from rich.console import Console

        from blueclaw.cli.live import LiveTurn

        with ExitStack() as stack:
            stop = stack.enter_context(turns.stoppable())
            self._keyboard = stack.enter_context(Keyboard(stop)) if self._at_keyboard else None
            self._live = stack.enter_context(LiveTurn(Console(markup=False, highlight=False, emoji=False)))
            try:
                yield stop
            finally:
                self._typed_ahead = self._keyboard.typed_ahead.strip() if self._keyboard else ""
                self._live = None
        if stop.cause and stop.cause.reason.startswith("Ended by"):
            raise click.Abort

    def _turn(self, prompt: str) -> None:
        with self.working() as stop:
            outcome = self.assembly.agent.turn(prompt, stop)
        run = self.assembly.store.run(outcome.run_id)
        if run.error:
            show_lines(text.wrapped(run.error, style=text.mark(run.summary.status)[1]))
        show_lines([text.paint(*receipt(run, text.width())), *text.wrapped(turns.footer(run), style="dim"), ""])
        if run.summary.status == "success" and self.assembly.settings.config.memory.update:
            self._memory.update(outcome.run_id)
        if self.assembly.settings.config.forward.endpoint:
            forward_in_background()

    def _greet(self) -> None:
        assembly = self.assembly
        lines = [
            *text.wrapped(
                text.joined([f"blueclaw {__version__}", str(assembly.model), str(assembly.workspace.root)]),
                style="bold",
            )
        ]
        if assembly.agent.history:
            earlier = assembly.store.summaries(Filter(session=assembly.agent.session_id))
            last = f"the last ({earlier[0].status}): {earlier[0].goal[:500]}"
            said = f"Resumed after {text.count(len(earlier), 'turn')}; {last}"
            lines.append(text.paint(text.fit(said, text.width()), "dim"))
        show_lines([*lines, text.paint("/help lists the commands. Esc stops a turn, and Ctrl-D leaves.", "dim"), ""])

    def _prompter(self) -> Callable[[], str | None]:
        from prompt_toolkit import PromptSession
        from prompt_toolkit.completion import WordCompleter
        from prompt_toolkit.history import InMemoryHistory
        from prompt_toolkit.key_binding import KeyBindings
        from prompt_toolkit.patch_stdout import patch_stdout

        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        # The history comes from the record, so it is redacted, and purged along with it.
        earlier = self.assembly.store.summaries(Filter(own=True, kind="work"), REMEMBERED_INPUTS)
        session: PromptSession[str] = PromptSession(
            "> ",
            history=InMemoryHistory([run.goal for run in reversed(earlier) if len(run.goal) < 10_000]),
            completer=WordCompleter([f"/{name}" for name in COMMANDS], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
        )
        loader = threading.Thread(target=self._load_ahead, daemon=True)

        def start_loading(_: object) -> None:
            if loader.ident is None:
                loader.start()

        session.app.after_render += start_loading

        def read() -> str | None:
            while True:
                typed, self._typed_ahead = self._typed_ahead, ""
                try:
                    with patch_stdout(raw=True), suppress(KeyboardInterrupt):
                        return session.prompt(default=typed)
                except EOFError:
                    return None

        return read

    def _load_ahead(self) -> None:
        with suppress(Exception):  # the turn meets the same error, and reports it
            import blueclaw.cli.live  # noqa: F401

            self.assembly.warm_up()

    def _ask(self, need: Need, subject: str, stop: Stop) -> Answer:
        assert self._live and self._keyboard
        with self._live.paused():
            what = "This request" if need == "domain" else "This command"
            show_lines(text.wrapped(f"{what} {describe(need, subject)}.", style="yellow"))
            show_lines(() if need == "domain" else text.wrapped(subject, "  "))
            while True:
                click.echo("Allow? [y] once  [c] for this conversation  [n] no > ", nl=False)
                try:
                    typed = self._keyboard.read_line(lambda key: click.echo(key, nl=False))
                finally:
                    click.echo()
                if answer := ANSWERS.get(typed.strip().lower()):
                    return answer

    def _on_event(self, event: Event) -> None:
        if self._live:
            self._live.on_event(event)

    def _on_text(self, chunk: str) -> None:
        if live := self._live:
            live.on_text(chunk)

    def _warn(self, message: str) -> None:
        live = self._live
        live.say(f"Warning: {message}", "yellow") if live else warn(message)


def _next_piped_line() -> str | None:
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace") or None

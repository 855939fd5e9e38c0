"""The chat's main loop: read a line, act on it, and show what happens."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from blueclaw import __version__
from blueclaw.agent.approval import Decision, describe
from blueclaw.agent.loop import TurnResult
from blueclaw.agent.stop import Stop, Stopped, stoppable
from blueclaw.app.conversation import SLASH_COMMAND, Conversation
from blueclaw.config.schema import Need
from blueclaw.errors import BlueclawError
from blueclaw.glance.presence import Presence
from blueclaw.record.events import Event
from blueclaw.record.query import Filter
from blueclaw.record.redaction import encodable
from blueclaw.tui.chat.commands import COMMANDS, run_command
from blueclaw.views import text
from blueclaw.views.output import note, show_lines, warn
from blueclaw.views.progress import footer
from blueclaw.views.receipt import receipt

if TYPE_CHECKING:
    from blueclaw.tui.chat.keyboard import Keyboard
    from blueclaw.tui.chat.live import LiveTurn

REMEMBERED_INPUTS = 200
ANSWERS: dict[str, Decision] = {"y": "once", "c": "conversation", "n": "no"}
LEAVING = ("/exit", "/quit", "exit", "quit")


class Chat:
    """A conversation in a terminal, or over piped lines."""

    def __init__(self, open_conversation: Callable[..., Conversation], at_keyboard: bool) -> None:
        self._at_keyboard = at_keyboard
        self._live: LiveTurn | None = None
        self._keyboard: Keyboard | None = None
        self._one_question = threading.Lock()
        self._typed = ""  # begun during a turn, and not yet entered
        self._waiting: deque[str] = deque()  # entered during a turn, to be taken after it
        self.conversation = open_conversation(
            ask=self._ask if at_keyboard else None,
            go_on=self._offer_more_steps if at_keyboard else None,
            listener=self._on_event,
            on_text=self._on_text,
            on_output=self._on_output,
            warn=self._warn,
        )

    def converse(self) -> None:
        """Take inputs until the user leaves."""
        self._greet()
        read = self._keyboard_reader() if self._at_keyboard else _next_piped_line
        with Presence(self.conversation.settings.home) as presence:
            while True:
                presence.announce(self.conversation.session_id)
                if self._waiting:
                    show_lines(text.wrapped(f"> {self._waiting[0]}"))
                line = self._waiting.popleft() if self._waiting else read()
                if line is None or line.strip().lower() in LEAVING:
                    return
                self._take(encodable(line.strip()))

    @contextmanager
    def working(self) -> Iterator[Stop]:
        """Show the agent's work and watch the keyboard, for as long as the block lasts."""
        from blueclaw.tui.chat.live import LiveTurn

        with ExitStack() as stack:
            stop = stack.enter_context(stoppable())
            live = LiveTurn(self.conversation.store.redactor, self._unsent)
            if self._at_keyboard:
                from blueclaw.tui.chat.keyboard import Keyboard

                self._keyboard = stack.enter_context(Keyboard(stop, self._on_line, self._typed))
            self._live = stack.enter_context(live)
            try:
                yield stop
            finally:
                stack.close()
                self._keep_typing(was_stopped=stop.cause is not None)
        if stop.ends_program:
            raise KeyboardInterrupt

    def send(self, prompt: str) -> None:
        """Run a turn, and show its receipt."""
        with self.working() as stop:
            outcome = self.conversation.send(prompt, stop, self.conversation.mentioned_paths(prompt))
        self._show_end(outcome)

    def _take(self, line: str) -> None:
        command = SLASH_COMMAND.fullmatch(line)
        try:
            if command and (command[1].lower() in COMMANDS or not self.conversation.skill_named_by(line)):
                run_command(self, command[1].lower(), (command[2] or "").strip())
            elif line.startswith("!") and line[1:].strip():
                self._run_users_command(line[1:].strip())
            elif line:
                self.send(line)
        except Stopped as stopped:
            note(stopped.reason, "yellow")
        except BlueclawError as error:
            note(f"Error: {error}", "red")

    def _run_users_command(self, command: str) -> None:
        with self.working() as stop:
            assert self._live
            self._live.is_users_command = True
            outcome = self.conversation.run_command(command, stop)
        show_lines([*text.wrapped(outcome.ended.error, style="yellow"), ""] if outcome.ended.error else [""])

    def _show_end(self, outcome: TurnResult) -> None:
        run = self.conversation.store.run(outcome.run_id)
        if run.error:
            show_lines(text.wrapped(run.error, style=text.mark(run.summary.status)[1]))
        show_lines([text.paint(*receipt(run, text.width())), *text.wrapped(footer(run), style="dim"), ""])
        self.conversation.follow_up(outcome)

    def _greet(self) -> None:
        conversation = self.conversation
        about = [f"blueclaw {__version__}", str(conversation.assembly.model), str(conversation.assembly.workspace.root)]
        lines = list(text.wrapped(text.joined(about), style="bold"))
        if conversation.assembly.agent.history and (turns := conversation.turns()):
            said = (
                f"Resumed after {text.count(len(turns), 'turn')}; the last ({turns[0].status}): {turns[0].goal[:500]}"
            )
            lines.append(text.paint(text.fit(said, text.width()), "dim"))
        show_lines([*lines, text.paint("/help lists the commands. Esc stops a turn, and Ctrl-D leaves.", "dim"), ""])

    def _keyboard_reader(self) -> Callable[[], str | None]:
        from blueclaw.tui.chat.prompt import CommandsAndPaths, Prompt

        conversation, loader = self.conversation, threading.Thread(target=self._load_ahead, daemon=True)
        # The history comes from the record, so it is redacted, and purged along with it.
        earlier = conversation.store.summaries(Filter(own=True, kind="work"), REMEMBERED_INPUTS)
        prompt = Prompt(
            [run.goal for run in reversed(earlier) if len(run.goal) < 10_000],
            CommandsAndPaths(lambda: [*COMMANDS, *(s.name for s in conversation.assembly.skills)], conversation.folder),
            lambda: loader.start() if loader.ident is None else None,
        )

        def read() -> str | None:
            typed, self._typed = self._typed, ""
            return prompt.read("plan> " if conversation.plan else "> ", typed)

        return read

    def _load_ahead(self) -> None:
        with suppress(Exception):  # the turn meets the same error, and reports it
            import blueclaw.tui.chat.live  # noqa: F401

            self.conversation.assembly.warm_up()

    def _on_line(self, line: str) -> None:
        """Take a line that was entered during a turn. Commands wait for its end."""
        if SLASH_COMMAND.fullmatch(line) or line.startswith("!") or line.lower() in LEAVING:
            self._waiting.append(line)
        else:
            self.conversation.interject(line)

    def _unsent(self) -> tuple[list[str], str]:
        """The lines that were entered during this turn and still wait, and the one that is being typed."""
        entered = [*self.conversation.assembly.agent.interjections.copy(), *self._waiting.copy()]
        return entered, self._keyboard.typed if self._keyboard else ""

    def _keep_typing(self, was_stopped: bool) -> None:
        """Make the next prompt of what came too late for a turn. After Esc, it only waits on the line."""
        late = self.conversation.take_back_interjections()
        self._typed = self._keyboard.typed if self._keyboard else ""
        self._live = self._keyboard = None
        if was_stopped:
            self._typed = "\n".join(filter(None, [*late, self._typed]))
        elif late:
            self._waiting.appendleft("\n".join(late))

    def _ask(self, need: Need, subject: str, stop: Stop) -> Decision:
        lines = [*text.wrapped(f"{'This request' if need == 'domain' else 'This command'} {describe(need, subject)}.")]
        if need != "domain":
            lines += text.wrapped(subject, "  ")
        return ANSWERS[self._choose(lines, "Allow? [y] once  [c] for this conversation  [n] no", "".join(ANSWERS))]

    def _offer_more_steps(self, taken: int, stop: Stop) -> bool:
        lines = [f"The model has taken {text.count(taken, 'step')}, which is the limit (limits.max_steps)."]
        return self._choose(lines, "Go on? [y] yes  [n] no", "yn") == "y"

    def _choose(self, lines: list[str], question: str, keys: str) -> str:
        live, keyboard = self._live, self._keyboard
        assert live and keyboard
        with self._one_question:
            for line in lines:
                live.say(line, "yellow")
            key = ""
            try:
                key = keyboard.choose(keys, lambda: live.ask(question))
            finally:
                live.ask(None)
                live.say(f"{question} > {key}")
        return key

    def _on_event(self, event: Event) -> None:
        if live := self._live:
            live.on_event(event)

    def _on_text(self, chunk: str) -> None:
        if live := self._live:
            live.on_text(chunk)

    def _on_output(self, step_id: str, chunk: str) -> None:
        if live := self._live:
            live.on_output(step_id, chunk)

    def _warn(self, message: str) -> None:
        if live := self._live:
            live.say(f"Warning: {message}", "yellow")
        else:
            warn(message)


def _next_piped_line() -> str | None:
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace") or None

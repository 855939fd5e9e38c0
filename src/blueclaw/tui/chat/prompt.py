"""The line at which the user types between turns, with its history and completion."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.shortcuts import CompleteStyle

MENTION_SO_FAR = re.compile(r"(?<![^\s(])@((?:\\ |\S)*)\Z")
MOST_PATHS = 200


class Prompt:
    """Reads one input at a time from the keyboard."""

    def __init__(self, earlier: list[str], completer: Completer, on_shown: Callable[[], None]) -> None:
        """`earlier` holds past inputs, oldest first. `on_shown` is called whenever the prompt has been drawn."""
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        self._session: PromptSession[str] = PromptSession(
            history=InMemoryHistory(earlier),
            completer=completer,
            complete_while_typing=False,
            reserve_space_for_menu=0,
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=keys,
        )
        self._session.app.after_render += lambda _: on_shown()

    def read(self, label: str, typed: str) -> str | None:
        """The next input, which begins as `typed`. None at the end of input."""
        while True:
            try:
                with patch_stdout(raw=True), suppress(KeyboardInterrupt):
                    return self._session.prompt(label, default=typed)
            except EOFError:
                return None
            typed = ""


class CommandsAndPaths(Completer):
    """Completes `/command` at the start of a line, and `@path` anywhere."""

    def __init__(self, commands: Callable[[], Iterable[str]], folder: Path) -> None:
        self._commands, self._folder = commands, folder

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        """What the text before the cursor may go on with."""
        typed = document.text_before_cursor
        if mention := MENTION_SO_FAR.search(typed):
            yield from self._paths(mention[1])
        elif typed.startswith("/"):
            names = (f"/{name}" for name in self._commands())
            yield from (Completion(name, -len(typed)) for name in names if name.startswith(typed))

    def _paths(self, typed: str) -> Iterator[Completion]:
        parent, start = os.path.split(typed.replace("\\ ", " "))
        with suppress(OSError, ValueError), os.scandir(self._folder / os.path.expanduser(parent)) as entries:
            matching = [entry for entry in entries if entry.name.startswith(start) and entry.name.isprintable()]
            shown = [entry for entry in matching if start or not entry.name.startswith(".")]
            for entry in sorted(shown, key=lambda entry: entry.name)[:MOST_PATHS]:
                name = f"{entry.name}/" if entry.is_dir() else entry.name
                yield Completion(name.replace(" ", "\\ "), -len(start.replace(" ", "\\ ")), display=name)

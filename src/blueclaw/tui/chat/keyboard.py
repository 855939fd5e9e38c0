"""Reads the keyboard during a turn: Esc stops it, a line goes to the model, and one key answers a question."""

import codecs
import os
import select
import sys
import termios
import threading
import time
import tty
from collections.abc import Callable
from queue import SimpleQueue
from typing import Self

from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from blueclaw.agent.stop import Stop

LONE_ESCAPE_SECONDS = 0.03  # an arrow key also begins with Esc, but the rest follows at once
# A key answers a question only if it stands alone, so that a sentence which is being typed never does.
QUIET_BEFORE_SECONDS, QUIET_AFTER_SECONDS = 1.0, 0.25
MARK_PASTES, UNMARK_PASTES = "\x1b[?2004h", "\x1b[?2004l"
ENTER = (Keys.ControlM, Keys.ControlJ)


class Keyboard:
    """Takes over the terminal's input for as long as its `with` block lasts."""

    def __init__(self, stop: Stop, on_line: Callable[[str], None], typed: str = "") -> None:
        self.typed = typed  # the line that is being written
        self._stop, self._on_line, self._input = stop, on_line, sys.stdin.fileno()
        self._question: tuple[str, SimpleQueue[str]] | None = None  # the keys that answer it, and where to put one
        self._held: KeyPress | None = None  # a key whose meaning depends on whether another follows
        self._typed_at = 0.0

    def __enter__(self) -> Self:
        self._mode = termios.tcgetattr(self._input)
        tty.setcbreak(self._input, termios.TCSANOW)
        _tell_terminal(MARK_PASTES)
        self._woken, self._wake = os.pipe()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._wake)
        self._thread.join()
        os.close(self._woken)
        _tell_terminal(UNMARK_PASTES)
        termios.tcsetattr(self._input, termios.TCSANOW, self._mode)

    def choose(self, keys: str, show_question: Callable[[], None]) -> str:
        """Wait for one of these keys. What was typed before the question was shown never counts."""
        answer: SimpleQueue[str] = SimpleQueue()
        self._question = (keys, answer)
        try:
            show_question()
            return self._stop.call(answer.get)
        finally:
            self._question = None
            answer.put("")

    def _watch(self) -> None:
        parser, decode = Vt100Parser(self._take), codecs.getincrementaldecoder("utf-8")("ignore").decode
        wait: float | None = None
        while self._woken not in (ready := select.select([self._input, self._woken], [], [], wait)[0]):
            if not ready:
                parser.flush()
                self._take_lone_key()
                wait = None
                continue
            try:
                data = os.read(self._input, 65536)
            except OSError:
                data = b""
            if not data:  # the terminal is gone
                self._stop.request()
                return
            parser.feed(decode(data))
            wait = QUIET_AFTER_SECONDS if self._held and self._held.key != Keys.Escape else LONE_ESCAPE_SECONDS

    def _take_lone_key(self) -> None:
        held, self._held = self._held, None
        question = self._question
        if held and held.key == Keys.Escape:
            self._stop.request()
        elif held and question:
            self._question = None
            question[1].put(held.data.lower())

    def _take(self, press: KeyPress) -> None:
        held, question = self._held, self._question
        if held and held.key == Keys.Escape and press.key in ENTER:  # Alt-Enter
            self._held, self.typed = None, self.typed + "\n"
        elif held and (press.key in ENTER or press.key == Keys.Escape):
            self._take_lone_key()
        elif held and held.key == Keys.Escape:  # Alt and some other key
            self._held = None
        elif held:
            self._held = None
            self._edit(held)
            self._edit(press)
        elif press.key == Keys.Escape or (question and self._may_answer(press, question[0])):
            self._held = press
        else:
            self._edit(press)

    def _may_answer(self, press: KeyPress, keys: str) -> bool:
        is_quiet = time.monotonic() - self._typed_at > QUIET_BEFORE_SECONDS
        return is_quiet and len(press.key) == 1 and press.key.lower() in keys

    def _edit(self, press: KeyPress) -> None:
        if press.key in ENTER:
            line, self.typed = self.typed.strip(), ""
            if line:
                self._on_line(line)
            return
        self._typed_at = time.monotonic()
        if press.key == Keys.BracketedPaste:
            self.typed += press.data.replace("\r\n", "\n").replace("\r", "\n")
        elif press.key == Keys.Backspace:
            self.typed = self.typed[:-1]
        elif press.key == Keys.ControlW:
            self.typed = self.typed[: self.typed.rstrip().rfind(" ") + 1]
        elif press.key == Keys.ControlU:
            self.typed = ""
        elif len(press.key) == 1:
            self.typed += press.key


def _tell_terminal(code: str) -> None:
    if sys.stdout.isatty():
        print(code, end="", flush=True)

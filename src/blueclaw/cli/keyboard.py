"""Watches the keyboard during a turn: Esc stops it, and other typing is kept."""

import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable
from queue import SimpleQueue
from typing import Self

from blueclaw.agent.stop import Stop

ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.)?", re.S)
LONE_ESCAPE_SECONDS = 0.03  # an arrow key also begins with Esc, but the rest follows at once


class Keyboard:
    def __init__(self, stop: Stop) -> None:
        self.typed_ahead = ""
        self._stop, self._input = stop, sys.stdin.fileno()
        self._line: tuple[list[str], SimpleQueue[str], Callable[[str], None]] | None = None

    def __enter__(self) -> Self:
        self._mode = termios.tcgetattr(self._input)
        tty.setcbreak(self._input, termios.TCSANOW)
        self._woken, self._wake = os.pipe()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._wake)
        self._thread.join()
        os.close(self._woken)
        termios.tcsetattr(self._input, termios.TCSANOW, self._mode)

    def read_line(self, echo: Callable[[str], None]) -> str:
        """Only what is typed from now on counts, so typing ahead can never approve anything."""
        answer: SimpleQueue[str] = SimpleQueue()
        self._line = ([], answer, echo)
        try:
            return self._stop.call(answer.get)
        finally:
            self._line = None
            answer.put("")

    def _watch(self) -> None:
        while self._woken not in select.select([self._input, self._woken], [], [])[0]:
            try:
                data = os.read(self._input, 65536)
            except OSError:
                data = b""
            if data.endswith(b"\x1b") and select.select([self._input], [], [], LONE_ESCAPE_SECONDS)[0]:
                data += os.read(self._input, 65536)
            for key in ESCAPE_SEQUENCE.sub("", data.decode(errors="ignore")):
                self._take(key)
            if not data or data.endswith(b"\x1b"):
                self._stop.request()
                return

    def _take(self, key: str) -> None:
        erases, ends_line = key in "\x7f\b", key in "\r\n"
        if self._line is None:
            kept = "\n" if ends_line else key * key.isprintable()
            self.typed_ahead = self.typed_ahead[:-1] if erases else self.typed_ahead + kept
            return
        typed, answer, echo = self._line
        if ends_line:
            self._line = None
            answer.put("".join(typed))
        elif erases and typed:
            typed.pop()
            echo("\b \b")
        elif key.isprintable():
            typed.append(key)
            echo(key)

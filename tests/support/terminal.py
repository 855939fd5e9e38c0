"""A program in a real pseudo-terminal, read through a terminal emulator."""

import time

import pexpect
import pyte


class Terminal:
    def __init__(self, command, cwd, env, columns=80):
        self.screen = pyte.Screen(columns, 250)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self.child = pexpect.spawn(command[0], command[1:], cwd=cwd, env=env, dimensions=(250, columns))
        self.child.delaybeforesend = None

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, text, times=1):
        self.wait_until(lambda: self.text.count(text) >= times, f"{text!r} x{times}")

    def wait_for_prompt(self):
        self.wait_until(lambda: self.text.endswith("\n>"), "the prompt")

    def wait_until(self, condition, what="the condition"):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"Never saw {what} in:\n{self.text}"
            self.read()

    def send(self, keys):
        self.child.send(keys)

    def say(self, line):
        """Types a line at the chat's prompt."""
        self.wait_for_prompt()
        self.send(f"{line}\r")
        self.wait_until(lambda: not self.text.endswith("\n>") or self.text.count(f"> {line[:20]}"))

    def finish(self):
        self.wait_until(lambda: self.child.eof())
        self.child.close()
        return self.child.exitstatus

    def read(self):
        try:
            data = self.child.read_nonblocking(65536, timeout=0.02)
        except (pexpect.TIMEOUT, pexpect.EOF):
            return
        self.raw += data
        self._stream.feed(data)
        if b"\x1b[6n" in data:
            self.send(f"\x1b[{self.screen.cursor.y + 1};{self.screen.cursor.x + 1}R")

"""A tmux server on a socket of its own."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from tests.support.helpers import eventually


class Tmux:
    def __init__(self, socket):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", socket]

    def __call__(self, *arguments):
        return subprocess.check_output([*self.command, *map(str, arguments)], env=os.environ, text=True).rstrip("\n")

    def start(self, name, *program, columns=120, rows=30):
        """Runs a program in a session of its own, and returns its pane."""
        size = ("-x", columns, "-y", rows)
        return self("new-session", "-d", "-s", name, *size, "-P", "-F", "#{pane_id}", _exec(program))

    def window(self, session, *program):
        return self("new-window", "-d", "-t", f"{session}:", "-P", "-F", "#{pane_id}", _exec(program))

    def ask(self, pane, name):
        return self("display", "-p", "-t", pane, f"#{{{name}}}")

    def screen(self, pane):
        return self("capture-pane", "-p", "-t", pane)

    def wait_for(self, pane, words):
        try:
            eventually(lambda: words in self.screen(pane))
        except AssertionError:
            pytest.fail(f"Never saw {words!r} in:\n{self.screen(pane)}")

    def press(self, pane, *keys):
        self("send-keys", "-t", pane, *keys)

    def say(self, pane, line):
        self.press(pane, "-l", line)
        self.wait_for(pane, line)
        self.press(pane, "Enter")

    def in_front(self):
        """The pane that each attached client shows."""
        return self("list-clients", "-F", "#{pane_id}").split()


@contextmanager
def private_tmux():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        tmux = Tmux(f"{folder}/a, socket")
        try:
            yield tmux
        finally:
            subprocess.run([*tmux.command, "kill-server"], capture_output=True)


def _exec(program):
    return f"exec {shlex.join(map(str, program))}"

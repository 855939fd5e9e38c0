"""Looks at other processes: whether they live, what they run, and in which terminal.

Every conversation's process is checked several times a second. On Linux that is one read of /proc, as psutil would
take five times as long, and a tenth of `sessions` to load. Other systems use psutil.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct

T = TypeVar("T")
USE_PROC = sys.platform == "linux"
MICROSECONDS = 1_000_000
# All that is ever kept of a process's environment, which also holds secrets.
TERMINAL_VARIABLES = "TMUX TMUX_PANE KITTY_WINDOW_ID KITTY_LISTEN_ON WEZTERM_PANE WEZTERM_UNIX_SOCKET TERM_PROGRAM"
INTERPRETERS = ("node", "bun", "deno", "MainThread")  # the last is how newer Node.js names its process
LONGEST_COMMAND, LONGEST_ENVIRONMENT = 10_000, 200_000


class Process(Struct, frozen=True):
    """A process that exists."""

    pid: int
    birth: str  # the same for a process's whole life, and different for the next to get its pid
    suspended: bool

    @property
    def started(self) -> int:
        """When it began, in microseconds since the epoch."""
        if sys.platform == "linux" and USE_PROC:
            age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(self.birth) / os.sysconf("SC_CLK_TCK")
            return round((time.time() - age) * MICROSECONDS)
        return int(self.birth)


class Child(Struct, frozen=True):
    """A running descendant of a process."""

    started: int
    command: str


class Terminal(Struct, frozen=True, omit_defaults=True):
    """Where a process runs: its tty, and the variables that name its pane or window."""

    tty: str | None = None
    variables: dict[str, str] = {}


def find(pid: int) -> Process | None:
    """Return the process with this pid, unless there is none or it has exited."""
    if USE_PROC:
        return from_stat(pid, _read(pid, "stat"))
    status, created = _ask_psutil(pid, lambda process: (process.status(), process.create_time()), ("zombie", 0.0))
    return None if status == "zombie" else Process(pid, str(round(created * MICROSECONDS)), status == "stopped")


def from_stat(pid: int, line: bytes) -> Process | None:
    """Parse the content of /proc/PID/stat."""
    fields = line.rpartition(b")")[2].split(maxsplit=20)
    if len(fields) < 20 or fields[0] in b"ZX" or not fields[19].isdigit():
        return None
    return Process(pid, fields[19].decode(), fields[0] in b"Tt")


def pid_namespace() -> str:
    """Return this process's pid namespace, such as `pid:[4026531836]`, or nothing where there are none."""
    return _link(os.getpid(), "ns/pid")


def descendants(pid: int) -> list[int]:
    """Return the pids of a process's children, their children, and so on."""
    if not USE_PROC:
        return [child.pid for child in _ask_psutil(pid, lambda process: process.children(recursive=True), list[Any]())]
    listed = (_read(pid, f"task/{thread}/children") for thread in _list(pid, "task"))
    return [each for line in listed for child in line.split() for each in (int(child), *descendants(int(child)))]


def children_of(pid: int) -> tuple[Child, ...]:
    """Return those of a process's descendants that are running."""
    found = filter(None, map(find, descendants(pid)))
    return tuple(Child(child.started, " ".join(arguments(child.pid))) for child in found if not child.suspended)


def running(program: str) -> list[Process]:
    """Return the processes of a program, also where it is a script that Node.js or the like runs.

    A name matches if it is `program`, or that with an ending such as `-linux-x64` or `.js`.
    """

    def matches(name: str) -> bool:
        return name == program or name.startswith((f"{program}-", f"{program}."))

    def runs_it(pid: int, name: str) -> bool:
        if not name.startswith(INTERPRETERS):
            return matches(name)
        words = [word for word in arguments(pid) if not word.startswith("-")]
        return any(matches(os.path.basename(word.strip())) for word in words[:2])

    return [process for pid, name in _names().items() if runs_it(pid, name) and (process := find(pid))]


def open_files(pid: int) -> list[str]:
    """Return the paths that a process holds open."""
    if USE_PROC:
        return [_link(pid, f"fd/{number}") for number in _list(pid, "fd")]
    return [file.path for file in _ask_psutil(pid, lambda process: process.open_files(), list[Any]())]


def arguments(pid: int) -> list[str]:
    """Return a process's command line."""
    if USE_PROC:
        return _read(pid, "cmdline", LONGEST_COMMAND).decode(errors="replace").rstrip("\0").split("\0")
    return _ask_psutil(pid, lambda process: process.cmdline(), list[str]())


def working_folder(pid: int) -> str:
    """Return a process's current folder, or nothing if that cannot be told."""
    return _link(pid, "cwd") if USE_PROC else _ask_psutil(pid, lambda process: process.cwd(), "")


def terminal_of(pid: int) -> Terminal:
    """Return the terminal that a process runs in."""
    if USE_PROC:
        environment = parse_environment(_read(pid, "environ", LONGEST_ENVIRONMENT))
    else:
        environment = _ask_psutil(pid, lambda process: process.environ(), dict[str, str]())
    return Terminal(_tty(pid), terminal_variables(environment))


def terminal_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables that name a pane or a window."""
    return {name: value for name in TERMINAL_VARIABLES.split() if (value := environment.get(name))}


def parse_environment(data: bytes) -> dict[str, str]:
    """Parse `NAME=value` pairs that are separated by zero bytes."""
    return dict(pair.split("=", 1) for pair in data.decode(errors="replace").split("\0") if "=" in pair)


def _names() -> dict[int, str]:
    if USE_PROC:
        pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
        return {pid: _read(pid, "comm").decode(errors="replace").rstrip("\n") for pid in pids}
    import psutil

    return {each.pid: each.info["name"] or "" for each in psutil.process_iter(["name"])}


def _tty(pid: int) -> str | None:
    if USE_PROC:
        streams = (_link(pid, f"fd/{number}") for number in range(3))
        return next((path for path in streams if path.startswith(("/dev/pts/", "/dev/tty"))), None)
    import subprocess

    # psutil lists the terminals only once, so it would not know one that is opened later.
    with suppress(OSError):
        name = subprocess.run(["ps", "-o", "tty=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        return f"/dev/{name}" if name.strip("?-") else None
    return None


def _ask_psutil(pid: int, question: Callable[[Any], T], otherwise: T) -> T:
    import psutil

    try:
        return question(psutil.Process(pid))
    except (psutil.Error, ValueError, OverflowError):
        return otherwise


def _read(pid: int, name: str, size: int = 1000) -> bytes:
    try:
        file = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(file, size)
        finally:
            os.close(file)
    except OSError:
        return b""


def _list(pid: int, name: str) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/{name}")
    except OSError:
        return []


def _link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""

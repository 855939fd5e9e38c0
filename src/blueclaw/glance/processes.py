"""Whether a process lives, and where.

Every conversation's process is checked several times a second. On Linux that is one read of /proc, as psutil would
take five times as long, and a tenth of `sessions` to load.
"""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from blueclaw.glance.disk import names_in
from blueclaw.glance.signals import Child
from blueclaw.record import clock

LINUX = sys.platform == "linux"
# All that is ever kept of a process's environment, which also holds secrets.
TERMINAL_VARIABLES = "TMUX TMUX_PANE KITTY_WINDOW_ID KITTY_LISTEN_ON WEZTERM_PANE WEZTERM_UNIX_SOCKET TERM_PROGRAM"
LONGEST_COMMAND, LONGEST_ENVIRONMENT = 10_000, 200_000


class Found(Struct, frozen=True):
    birth: str  # the same for a process's whole life, and different for the next to get its pid
    suspended: bool


class Place(Struct, frozen=True, omit_defaults=True):
    tty: str | None = None
    variables: dict[str, str] = {}


def find(pid: int) -> Found | None:
    if LINUX:
        return from_stat(_read(pid, "stat"))
    import psutil

    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(pid)
        if (status := process.status()) != psutil.STATUS_ZOMBIE:
            return Found(str(round(process.create_time() * clock.SECOND)), status == psutil.STATUS_STOPPED)
    return None


def from_stat(line: bytes) -> Found | None:
    fields = line.rpartition(b")")[2].split(maxsplit=20)
    if len(fields) < 20 or fields[0] in b"ZX" or not fields[19].isdigit():
        return None
    return Found(fields[19].decode(), fields[0] in b"Tt")


def start_time(found: Found) -> int:
    if sys.platform != "linux":
        return int(found.birth)
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(found.birth) / os.sysconf("SC_CLK_TCK")
    return clock.now() - round(age * clock.SECOND)


def is_our_namespace(pid_domain: str) -> bool:
    """A container that shares Claude Code's folder has pids of its own."""
    return "pid:[" not in pid_domain or pid_domain.endswith(_link(os.getpid(), "ns/pid") or "another system's")


def descendants(pid: int) -> list[int]:
    if LINUX:
        listed = (_read(pid, f"task/{thread}/children") for thread in names_in(f"/proc/{pid}/task"))
        return [each for line in listed for child in line.split() for each in (int(child), *descendants(int(child)))]
    import psutil

    with suppress(psutil.Error):
        return [child.pid for child in psutil.Process(pid).children(recursive=True)]
    return []


def children_of(pid: int) -> tuple[Child, ...]:
    """Those of its descendants that are running."""
    running = [(child, found) for child in descendants(pid) if (found := find(child)) and not found.suspended]
    return tuple(Child(start_time(found), " ".join(arguments(child))) for child, found in running)


def named(prefix: str) -> list[int]:
    if not LINUX:
        import psutil

        return [each.pid for each in psutil.process_iter(["name"]) if (each.info["name"] or "").startswith(prefix)]
    pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    return [pid for pid in pids if _read(pid, "comm").startswith(prefix.encode())]


def open_files(pid: int) -> list[str]:
    if LINUX:
        return [_link(pid, f"fd/{number}") for number in names_in(f"/proc/{pid}/fd")]
    import psutil

    with suppress(psutil.Error):
        return [file.path for file in psutil.Process(pid).open_files()]
    return []


def arguments(pid: int) -> list[str]:
    if LINUX:
        return _read(pid, "cmdline", LONGEST_COMMAND).decode(errors="replace").split("\0")
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def working_folder(pid: int) -> str:
    if LINUX:
        return _link(pid, "cwd")
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cwd()
    return ""


def place_of(pid: int) -> Place:
    return Place(_tty(pid), terminal_variables(_environment(pid)))


def terminal_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name in TERMINAL_VARIABLES.split() if (value := environment.get(name))}


def parse_environment(data: bytes) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in data.decode(errors="replace").split("\0") if "=" in pair)


def _environment(pid: int) -> dict[str, str]:
    if LINUX:
        return parse_environment(_read(pid, "environ", LONGEST_ENVIRONMENT))
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}


def _tty(pid: int) -> str | None:
    """psutil lists the terminals only once, so it would not know one that is opened later."""
    if LINUX:
        streams = (_link(pid, f"fd/{number}") for number in range(3))
        return next((path for path in streams if path.startswith(("/dev/pts/", "/dev/tty"))), None)
    import subprocess

    with suppress(OSError):
        name = subprocess.run(["ps", "-o", "tty=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        return f"/dev/{name}" if name.strip("?-") else None
    return None


def _read(pid: int, name: str, size: int = 1000) -> bytes:
    try:
        file = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(file, size)
        finally:
            os.close(file)
    except OSError:
        return b""


def _link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""

"""A shell inside a sandbox, which runs each command in a subshell.

Starting a sandbox takes several times as long as a small command, so one is used again for as long as
its commands leave no process behind. When one does, or has to be stopped, the whole sandbox goes.
"""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress

from msgspec import Struct

from blueclaw.agent.sandbox.launchers import Launcher
from blueclaw.agent.sandbox.policy import Policy
from blueclaw.agent.stop import Stop
from blueclaw.record.events import MAX_OUTPUT_BYTES

START_SECONDS = 10
GRACE_SECONDS = 1
# A command comes in as one quoted line. Its exit status goes out on stderr, which it does not inherit.
SCRIPT = (
    r"""_n=$1; shift; while printf '\0%s\n' $? >&2 && IFS= read -r _c; """
    r"""do (eval "eval $_c") </dev/null 2>&1; done"""
)
STATUS = re.compile(rb"\0(\d+)\n\Z")


class CannotStart(Exception):
    pass


class Finished(Struct):
    output: str
    dropped_bytes: int
    exit_code: int
    timed_out: bool


class Shell:
    def __init__(self, launcher: Launcher, policy: Policy) -> None:
        self.launcher = launcher
        shell = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"
        watched, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb", buffering=0)  # noqa: SIM115
        if launcher.handed:
            os.close(watched)
            watched = _pipe_holding(launcher.handed)
        try:
            self._process = subprocess.Popen(
                [*launcher.arguments(policy, watched), shell, "-c", SCRIPT, os.path.basename(shell), "\n"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=policy.workspace,
                env=policy.environment,
                pass_fds=[watched],
                start_new_session=True,  # with no terminal, it cannot type into the user's
            )
        except OSError as error:
            self._lifeline.close()
            raise CannotStart(f"{error.filename}: {error.strerror}") from None
        finally:
            os.close(watched)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input = self._process.stdin
        self._output, self._status = self._process.stdout.fileno(), self._process.stderr.fileno()
        self._poll = select.poll()
        for descriptor in (self._output, self._status):
            self._poll.register(descriptor, select.POLLIN)
        said = _Capture()
        if self._await_status(said, time.monotonic() + START_SECONDS) is None:
            self.close()
            raise CannotStart(said.text()[0].strip()[-300:] or "it gave no reason")
        self._own_processes = _descendants(self._process.pid)

    @property
    def usable(self) -> bool:
        return not self._lifeline.closed and self._process.poll() is None

    def run(self, command: str, timeout: float, stop: Stop) -> Finished:
        captured, deadline = _Capture(), time.monotonic() + timeout
        line = shlex.quote(command).replace("\n", """'"$_n"'""")
        with stop.calling(self.kill):
            with suppress(BrokenPipeError):
                self._input.write(f"{line}\n".encode(errors="replace"))
                self._input.flush()
            status = self._await_status(captured, deadline)
        timed_out = status is None and time.monotonic() >= deadline
        clean = status is not None and self._own_processes and _descendants(self._process.pid) == self._own_processes
        if not clean:
            self.kill()
            self._process.wait()
        self._drain(captured)
        if not clean:
            self.close()
        return Finished(*captured.text(), self._process.wait() if status is None else status, timed_out)

    def kill(self) -> None:
        self._lifeline.close()
        if not self.launcher.supervised and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def _await_status(self, captured: "_Capture", deadline: float) -> int | None:
        """None if the shell has gone, or the time is up."""
        said = b""  # besides the status, the shell's own remarks, such as "Segmentation fault"
        while not (status := STATUS.search(said)) and (left := deadline - time.monotonic()) > 0:
            ready = dict(self._poll.poll(min(left, GRACE_SECONDS) * 1000))
            chunk = os.read(self._output, 1 << 16) if self._output in ready else b""
            remark = os.read(self._status, 1 << 16) if self._status in ready else b""
            captured.add(chunk)
            said = said[-4096:] + remark
            if not (chunk or remark) and (ready or self._process.poll() is not None):
                break
        self._drain(captured)
        captured.add(STATUS.sub(b"", said))
        return int(status[1]) if status else None

    def _drain(self, captured: "_Capture") -> None:
        """Reads what is already in the pipe, and does not wait on anything that still writes to it."""
        for _ in range(32):
            chunk = os.read(self._output, 1 << 16) if self._output in dict(self._poll.poll(0)) else b""
            if not chunk:
                return
            captured.add(chunk)


class _Capture:
    """The head and tail of an output of any size."""

    def __init__(self) -> None:
        self._head, self._tail, self._total = bytearray(), bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        (self._head if len(self._head) < MAX_OUTPUT_BYTES // 2 else self._tail).extend(chunk)
        del self._tail[: max(0, len(self._head) + len(self._tail) - MAX_OUTPUT_BYTES)]

    def text(self) -> tuple[str, int]:
        head, tail = self._head, self._tail
        if self._total > len(head) + len(tail):
            # Whole lines only, where there are lines: half a secret would get past redaction.
            head, tail = head[: head.rfind(b"\n", -4096) + 1 or None], tail[tail.find(b"\n", 0, 4096) + 1 :]
        dropped = self._total - len(head) - len(tail)
        gap = f"\n[{dropped:,} bytes here were not kept]\n".encode() if dropped else b""
        return (head + gap + tail).decode(errors="backslashreplace"), dropped


def _pipe_holding(data: bytes) -> int:
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(data)
    return reading


def _descendants(pid: int) -> set[int] | None:
    """None where the system does not list a process's children. The sandbox then serves one command."""
    found: set[int] = set()
    waiting = [pid]
    try:
        while waiting:
            parent = waiting.pop()
            with open(f"/proc/{parent}/task/{parent}/children", "rb", buffering=0) as listing:
                children = set(map(int, listing.read().split())) - found
            found |= children
            waiting += children
    except OSError:
        return None
    return found

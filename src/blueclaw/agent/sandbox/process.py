"""A shell inside a sandbox, which runs each command in a subshell.

Starting a sandbox takes several times as long as a small command, so one is used again for as long as
its commands leave no process behind. When one does, or has to be stopped, the whole sandbox goes.
"""

import codecs
import os
import re
import select
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.git import program_outside
from blueclaw.agent.sandbox import file_calls
from blueclaw.agent.sandbox.file_calls import Reported
from blueclaw.agent.sandbox.launchers import Launcher, helper_command, supervised
from blueclaw.agent.sandbox.policy import Policy
from blueclaw.agent.sandbox.supervisor import SupervisorRules
from blueclaw.agent.stop import Stop
from blueclaw.agent.watching import UNWATCHED
from blueclaw.record.events import MAX_OUTPUT_BYTES

START_SECONDS = 20
TICK_SECONDS = 0.05
# A command comes in as one quoted line. Its exit status goes out on stderr, which it does not inherit.
SCRIPT = (
    r"""_n=$1; shift; while printf '\0%s\n' $? >&2 && IFS= read -r _c; """
    r"""do (eval "eval $_c") </dev/null 2>&1; done"""
)
STATUS = re.compile(rb"\0(\d+)\n\Z")


class CannotStart(Exception):
    """A sandbox does not work here. The message is its reason."""


class Finished(Struct):
    """How a command ended."""

    output: str
    dropped_bytes: int
    exit_code: int
    timed_out: bool


class Observer(Struct, frozen=True):
    """What is called while a command runs."""

    on_output: Callable[[str], None] | None = None
    # Takes a path in the workspace, or None if it cannot be told, and whether it is renamed. The write waits for it.
    before_write: Callable[[str | None, bool], None] | None = None
    on_tick: Callable[[], object] | None = None


class Shell:
    """A running sandbox, which takes one command at a time."""

    def __init__(self, launcher: Launcher, policy: Policy) -> None:
        self.launcher, self.policy = launcher, policy
        self.reports_writes = False
        self._observer = Observer()
        watched, lifeline = os.pipe()
        self._lifeline = open(lifeline, "wb", buffering=0)  # noqa: SIM115
        self._reports, reporting = socket.socketpair()
        try:
            self._process = _start_supervisor(launcher, policy, watched, reporting.fileno())
        except OSError as error:
            self._lifeline.close()
            self._reports.close()
            raise CannotStart(f"{error.filename}: {error.strerror}") from None
        finally:
            os.close(watched)
            reporting.close()
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input = self._process.stdin
        self._output, self._status = self._process.stdout.fileno(), self._process.stderr.fileno()
        self._poll = select.poll()
        for descriptor in (self._output, self._status, self._reports):
            self._poll.register(descriptor, select.POLLIN)
        said = _Capture()
        if self._await_status(said, time.monotonic() + START_SECONDS) is None:
            self.close()
            raise CannotStart(said.text()[0].strip()[-300:] or "it gave no reason")
        self._own_processes = _descendants(self._process.pid)

    @property
    def usable(self) -> bool:
        """Whether it can take another command."""
        return not self._lifeline.closed and self._process.poll() is None

    @property
    def pid(self) -> int | None:
        """The shell's process, where the system lets it be found."""
        return self._own_processes[-1] if self._own_processes else None

    def run(self, command: str, timeout: float, stop: Stop, observer: Observer) -> Finished:
        """Run a command to its end, or until the time is up or it is stopped."""
        captured, deadline = _Capture(observer.on_output), time.monotonic() + timeout
        line = shlex.quote(command).replace("\n", """'"$_n"'""")
        self._observer, clean = observer, False
        try:
            with stop.calling(self.kill):
                with suppress(BrokenPipeError):
                    self._input.write(f"{line}\n".encode(errors="replace"))
                    self._input.flush()
                status = self._await_status(captured, deadline)
            timed_out = status is None and time.monotonic() >= deadline
            if status is not None and self._own_processes:
                clean = _descendants(self._process.pid) == self._own_processes
        finally:
            if not clean:
                self.kill()
                self._process.wait()
            self._drain(captured)
            if not clean:
                self.close()
        return Finished(*captured.text(), self._process.wait() if status is None else status, timed_out)

    def hide(self, paths: list[Path]) -> None:
        """Hide files that have appeared since the sandbox started. If that cannot be done, end the command."""
        command = [*helper_command("namespaces"), str(self.pid), *map(str, paths)]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            self.kill()
            raise CannotStart(f"The command was ended, as {paths[0].name} appeared and could not be hidden from it.")

    def kill(self) -> None:
        """Have the supervisor end every process. A signal handler may call this."""
        self._lifeline.close()

    def close(self) -> None:
        """End every process, and wait for that."""
        self.kill()
        self._reports.close()
        with suppress(BrokenPipeError), self._process:
            pass

    def _await_status(self, captured: "_Capture", deadline: float) -> int | None:
        """Return the command's exit status, or None if the shell has gone or the time is up."""
        said = b""  # besides the status, the shell's own remarks, such as "Segmentation fault"
        next_tick = time.monotonic() + TICK_SECONDS
        while not (status := STATUS.search(said)) and (now := time.monotonic()) < deadline:
            if now >= next_tick:
                if self._observer.on_tick:
                    self._observer.on_tick()
                # Where a tick takes long, they come less often.
                next_tick = time.monotonic() + max(TICK_SECONDS, 10 * (time.monotonic() - now))
            ready = dict(self._poll.poll(TICK_SECONDS * 1000))
            if self._reports.fileno() in ready and self._answer_report():
                ready.pop(self._reports.fileno())
            chunk = os.read(self._output, 1 << 16) if self._output in ready else b""
            remark = os.read(self._status, 1 << 16) if self._status in ready else b""
            captured.add(chunk)
            said = said[-4096:] + remark
            if not (chunk or remark) and (ready or self._process.poll() is not None):
                break
        self._drain(captured)
        captured.add(STATUS.sub(b"", said))
        return int(status[1]) if status else None

    def _answer_report(self) -> bool:
        """Deal with one report from the supervisor. False if it has gone."""
        report = b""
        with suppress(ConnectionError):
            while not report.endswith(b"\0"):
                if not (part := self._reports.recv(1 << 14)):
                    return False
                report += part
            kind, path = report[:1], os.fsdecode(report[1:-1])
            if kind == file_calls.READY:
                self.reports_writes = True
            elif self._observer.before_write and self.reports_writes:
                self._observer.before_write(None if kind == file_calls.UNKNOWN else path, kind == file_calls.MOVED)
            self._reports.send(b".")
            return True
        return False

    def _drain(self, captured: "_Capture") -> None:
        """Read what is already in the pipe, without waiting on anything that still writes to it."""
        for _ in range(32):
            chunk = os.read(self._output, 1 << 16) if self._output in dict(self._poll.poll(0)) else b""
            if not chunk:
                return
            captured.add(chunk)


def _start_supervisor(launcher: Launcher, policy: Policy, lifeline: int, reports: int) -> subprocess.Popen[bytes]:
    shell = shutil.which("bash", path=os.defpath) or program_outside("bash", policy.workspace) or "/bin/sh"
    rules = SupervisorRules(
        use_seccomp=launcher.use_seccomp,
        reports=reports,
        landlock=launcher.landlock(policy),
        network=policy.network,
        loopback=policy.loopback,
        reported=Reported(root=f"{policy.workspace}/", skipped=sorted(UNWATCHED), anyway=[*policy.always_reported]),
        end_mark=str(policy.end_mark) if policy.end_mark else None,
    )
    return subprocess.Popen(
        [*supervised(lifeline, rules), *launcher.command(policy), shell, "-c", SCRIPT, os.path.basename(shell), "\n"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=policy.cwd,
        env=policy.environment,
        pass_fds=[descriptor for descriptor in (lifeline, reports, policy.loopback) if descriptor is not None],
        start_new_session=True,  # with no terminal, it cannot type into the user's
    )


class _Capture:
    """The head and tail of an output of any size."""

    def __init__(self, on_output: Callable[[str], None] | None = None) -> None:
        self._head, self._tail, self._total = bytearray(), bytearray(), 0
        self._on_output, self._decoder = on_output, codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def add(self, chunk: bytes) -> None:
        if chunk and self._on_output:
            self._on_output(self._decoder.decode(chunk))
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


def _descendants(pid: int) -> list[int] | None:
    """List a process's descendants, each after its parent and its younger siblings. None where the system cannot."""
    found = [pid]
    try:
        for parent in found:  # it grows
            with open(f"/proc/{parent}/task/{parent}/children", "rb", buffering=0) as listing:
                found += [child for child in map(int, reversed(listing.read().split())) if child not in found]
    except OSError:
        return None
    return found[1:]

"""One shell inside a sandbox: started ahead of time, given one command, then gone."""

import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import suppress

from msgspec import Struct

from blueclaw.agent.sandbox.launchers import Launcher
from blueclaw.agent.sandbox.policy import Policy
from blueclaw.agent.stop import Stop

KEPT_BYTES = 4_000_000
START_SECONDS = 10
GRACE_SECONDS = 1
# The NUL says that the sandbox is up. Only then is the command sent, on standard input.
SCRIPT = r"""printf '\0'; eval "$(cat)" </dev/null"""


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
        try:
            self._process = subprocess.Popen(
                [*launcher.arguments(policy, watched), shell, "-c", SCRIPT, os.path.basename(shell)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd=policy.workspace,
                env=policy.environment,
                pass_fds=[watched] if launcher.supervised else [],
                start_new_session=True,  # with no terminal, it cannot type into the user's
            )
        except OSError as error:
            self._lifeline.close()
            raise CannotStart(f"{error.filename}: {error.strerror}") from None
        finally:
            os.close(watched)
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)
        self._await_ready()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, command: str, timeout: float, stop: Stop) -> Finished:
        head, tail, total = bytearray(), bytearray(), 0
        deadline, timed_out = time.monotonic() + timeout, False
        with stop.calling(self.kill):
            with suppress(BrokenPipeError), open(self._input.fileno(), "wb", closefd=False) as pipe:
                pipe.write(command.encode(errors="replace"))
            self._input.close()
            while (chunk := self._read(min(deadline, time.monotonic() + GRACE_SECONDS))) != b"":
                if chunk:
                    total += len(chunk)
                    (head if len(head) < KEPT_BYTES // 2 else tail).extend(chunk)
                    del tail[: max(0, len(head) + len(tail) - KEPT_BYTES)]
                elif not self.alive:  # something that escaped still holds the pipe
                    break
                if time.monotonic() >= deadline:
                    self.kill()
                    deadline, timed_out = time.monotonic() + GRACE_SECONDS, True
            self._process.wait()
        self.close()
        return Finished(*_decoded(head, tail, total), self._process.returncode, timed_out)

    def kill(self) -> None:
        self._lifeline.close()
        if not self.launcher.supervised and self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._input.close()
        self._output.close()
        self._process.wait()

    def _await_ready(self) -> None:
        said, deadline = b"", time.monotonic() + START_SECONDS
        while not said.endswith(b"\0"):
            chunk = self._read(deadline)
            if not chunk:
                self.close()
                raise CannotStart(said.decode(errors="replace").strip()[-300:] or "it gave no reason")
            said += chunk

    def _read(self, deadline: float) -> bytes | None:
        """None when the time is up."""
        ready = self._poll.poll(max(0, deadline - time.monotonic()) * 1000)
        return os.read(self._output.fileno(), 1 << 16) if ready else None


def _decoded(head: bytearray, tail: bytearray, total: int) -> tuple[str, int]:
    if total > len(head) + len(tail):
        # Whole lines only, where there are lines: half a secret would get past redaction.
        del head[head.rfind(b"\n", -4096) + 1 or len(head) :]
        del tail[: tail.find(b"\n", 0, 4096) + 1]
    dropped = total - len(head) - len(tail)
    gap = f"\n[{dropped:,} bytes here were not kept]\n".encode() if dropped else b""
    return (head + gap + tail).decode(errors="backslashreplace"), dropped

"""A small program that runs a command, confines it, reports its writes, and leaves none of its processes behind.

Its arguments are `LIFELINE RULES COMMAND...`. It ends the command when the descriptor LIFELINE closes, which
happens however blueclaw ends. RULES is `SupervisorRules` as JSON, or null to confine nothing.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn, TypedDict

from blueclaw.agent.sandbox import file_calls, landlock, namespaces, restarts, system_calls

PR_SET_CHILD_SUBREAPER = 36
FIRST_THAT_RESUMES_CALLS = (5, 5)  # of Linux


class LandlockRules(TypedDict):
    """The paths that a command may read and write, and those that mounts guard."""

    read: list[str]
    write: list[str]
    hide: list[str]
    freeze: list[str]
    pin: list[str]


class SupervisorRules(TypedDict):
    """What the supervisor does besides running the command."""

    use_seccomp: bool
    reports: int  # the socket that `file_calls` writes to
    landlock: LandlockRules | None
    network: bool
    loopback: int | None  # a descriptor for the network namespace to join
    reported: file_calls.Reported
    end_mark: str | None  # a file whose time is set when the command has ended


def main() -> None:
    """Run the command, and exit with its status."""
    try:
        _supervise(int(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
    except OSError as error:
        sys.exit(str(error))


def _supervise(lifeline: int, rules: SupervisorRules | None, command: list[str]) -> NoReturn:
    for descriptor in (lifeline, rules["reports"], rules["loopback"]) if rules else (lifeline,):
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        system_calls.libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans come here, where they can be found
    files = rules["landlock"] if rules else None
    if files and (files["hide"] or files["freeze"]):
        namespaces.cover_guarded_files(files["hide"], files["freeze"], files["pin"])
    outside, inside = socket.socketpair()
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        if rules and rules["use_seccomp"]:
            _confine(rules, inside)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a command would inherit that
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], command)
    inside.close()

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        _kill(child)

    for listener in socket.recv_fds(outside, 1, 1)[1]:
        assert rules
        tracer = restarts.Tracer(child, outside)  # it forks, so no thread may be running yet
        reports = socket.socket(fileno=rules["reports"])
        calls = file_calls.FileCalls(reports, rules["reported"], files["write"] if files else None)
        threading.Thread(target=calls.serve, args=(listener, child, tracer.end), daemon=True).start()
    outside.close()
    threading.Thread(target=end_with_parent, daemon=True).start()
    status = _wait_for(child)
    if rules and rules["end_mark"]:
        with suppress(OSError):
            os.utime(rules["end_mark"])
    os._exit(status if status >= 0 else 128 - status)


def _confine(rules: SupervisorRules, supervisor: socket.socket) -> None:
    """Runs in the child, just before it becomes the command."""
    if rules["loopback"] is not None:
        namespaces.join(rules["loopback"])
    system_calls.give_up_new_privileges()
    refusals, asked = system_calls.common_refusals(), [*file_calls.WRITING_CALLS, "ptrace"]
    if files := rules["landlock"]:
        if not system_calls.ARCHITECTURE:
            raise OSError(f"no seccomp filter for {os.uname().machine}")
        landlock.restrict(files["read"], files["write"])
        refusals += system_calls.landlock_refusals(rules["network"])
        asked += file_calls.METADATA_CALLS
    elif rules["network"]:
        landlock.refuse_abstract_sockets()
    system_calls.install(refusals)
    release = tuple(int(part) for part in os.uname().release.split(".")[:2] if part.isdigit())
    if not files and (release < FIRST_THAT_RESUMES_CALLS or not system_calls.ARCHITECTURE):
        return
    try:
        listener = system_calls.install(system_calls.questions(dict.fromkeys(asked)), with_listener=True)
    except OSError:  # some containers have taken the one listener that there can be
        if files:
            raise
        return
    restarts.allow_tracing()
    socket.send_fds(supervisor, [b"."], [listener])
    supervisor.recv(1)


def _wait_for(child: int) -> int:
    """Wait for the command to end, then end every process that it left."""
    while (ended := os.wait())[0] != child:
        pass
    _kill(-child)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in _children():
                    _kill(orphan)
    return os.waitstatus_to_exitcode(ended[1])


def _kill(target: int) -> None:
    with suppress(OSError):
        os.kill(target, signal.SIGKILL)


def _children() -> list[int]:
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as listing:
        return [int(pid) for pid in listing.read().split()]
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found

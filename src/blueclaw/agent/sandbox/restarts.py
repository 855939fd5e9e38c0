"""Starts a call again when a signal has interrupted its wait for the supervisor.

Linux fails such a call with EINTR unless the signal's handler asks for restarts, and no program expects that of `mkdir`
or `rename`. Only a tracer can change the outcome, so one follows the command's processes. It sees their signals and
their starts, and none of their other calls.
"""

import ctypes
import errno
import os
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from blueclaw.agent.sandbox import file_calls
from blueclaw.agent.sandbox.system_calls import ARCHITECTURE, NAMES, X86_64, libc

PR_SET_PDEATHSIG, PR_SET_PTRACER = 1, 0x59616D61
CONTINUE, GET_REGISTERS, SET_REGISTERS, SEIZE, LISTEN = 7, 12, 13, 0x4206, 0x4208
FOLLOW_CHILDREN_AND_THREADS, EVENT_STOP, WAIT_FOR_THREADS_TOO = 0xE, 128, 0x40000000
# The kernel's own results for an interrupted call, by when it starts the call again.
RESTART_IF_HANDLER_ASKS, RESTART_ALWAYS, RESTART_IF_NO_HANDLER = -512, -513, -514
# Places among the registers of x86-64.
REGISTER_COUNT, RESULT, NUMBER, ARGUMENTS = 27, 10, 15, (14, 13, 12, 7, 9, 8)
EPOLL_WAITS = (232, 281, 441)


def allow_tracing() -> None:
    """Let the parent's other children trace this process, where the system allows only ancestors."""
    libc.prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)


class Tracer:
    """A process that follows `child`, and sends a byte to `ready` once it does or cannot."""

    def __init__(self, child: int, ready: socket.socket) -> None:
        self._pid = os.fork()
        if self._pid == 0:
            _trace(child, ready)

    def end(self) -> None:
        """Let go of every process, since one can have only one tracer and a debugger wants to be it."""
        if self._pid:
            with suppress(OSError):
                os.kill(self._pid, signal.SIGTERM)
                os.waitpid(self._pid, 0)
            self._pid = 0


def _trace(child: int, ready: socket.socket) -> NoReturn:
    try:
        awaited = {signal.SIGCHLD, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)  # ending with a signal in hand would lose it
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
        if ARCHITECTURE == X86_64:
            _ptrace(SEIZE, child, FOLLOW_CHILDREN_AND_THREADS)
        ready.send(b".")
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        while signal.sigwait(awaited) == signal.SIGCHLD:
            while (stopped := os.waitpid(-1, os.WNOHANG | WAIT_FOR_THREADS_TOO))[0]:
                if os.WIFSTOPPED(stopped[1]):
                    _resume(*stopped)
    finally:
        os._exit(0)


def _resume(pid: int, status: int) -> None:
    number, event = os.WSTOPSIG(status), status >> 16
    if not event:
        _restart_interrupted_call(pid)
        _ptrace(CONTINUE, pid, number)
    elif event == EVENT_STOP and number != signal.SIGTRAP:  # stopped as by Ctrl-Z, until SIGCONT
        _ptrace(LISTEN, pid, 0)
    else:
        _ptrace(CONTINUE, pid, 0)


def _restart_interrupted_call(pid: int) -> None:
    registers = (ctypes.c_long * REGISTER_COUNT)()
    _ptrace(GET_REGISTERS, pid, ctypes.addressof(registers))
    number, result = registers[NUMBER], registers[RESULT]
    arguments = [registers[place] for place in ARGUMENTS]
    if result == RESTART_IF_HANDLER_ASKS and file_calls.waits_only_for_supervisor(pid, NAMES.get(number), arguments):
        registers[RESULT] = RESTART_ALWAYS
    elif result == -errno.EINTR and number >= 0 and number not in EPOLL_WAITS:
        # A traced process is also woken by the signals that it ignores. Event loops expect that, and keep their time.
        registers[RESULT] = RESTART_IF_NO_HANDLER
    else:
        return
    _ptrace(SET_REGISTERS, pid, ctypes.addressof(registers))


def _ptrace(request: int, pid: int, data: int) -> None:
    libc.ptrace(request, pid, None, ctypes.c_void_p(data))

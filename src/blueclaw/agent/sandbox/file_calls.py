"""Answers, in the supervisor, each system call by which a command is about to change a file.

The call waits while blueclaw is told the path and keeps the file's content. So a step is credited with just what its
own processes wrote, and no time is spent on the files that it leaves alone.
"""

import ctypes
import errno
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict

from blueclaw.agent.sandbox.system_calls import NAMES, WRITING_FLAGS

# A report is one of these, a path, and a NUL. blueclaw answers each with one byte.
READY, FILE, MOVED, UNKNOWN = b"R", b"F", b"M", b"?"

AT_FDCWD, AT_SYMLINK_NOFOLLOW = -100, 0x100
RECEIVE, SEND, SET_FLAGS, CONTINUE, WAKE_AT_ONCE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1

# How a call names a file: which argument is a descriptor, which is a path, and whether a last link is followed.
Target = tuple[int | None, int | None, bool]
PATH: Target = (None, 0, True)
ENTRY: Target = (None, 0, False)
PATH_AT: Target = (0, 1, True)
ENTRY_AT: Target = (0, 1, False)
DESCRIPTOR: Target = (0, None, True)
WRITING_CALLS: dict[str, list[Target]] = {
    **{name: [PATH] for name in ("open", "creat", "truncate", "chmod")},
    **{name: [PATH_AT] for name in ("openat", "openat2", "fchmodat", "fchmodat2")},
    **{name: [ENTRY] for name in ("mkdir", "rmdir", "unlink", "mknod")},
    **{name: [ENTRY_AT] for name in ("mkdirat", "unlinkat", "mknodat")},
    **{name: [(None, 1, False)] for name in ("link", "symlink")},
    **{name: [ENTRY_AT, (2, 3, False)] for name in ("renameat", "renameat2")},
    "rename": [ENTRY, (None, 1, False)],
    "linkat": [(2, 3, False)],
    "symlinkat": [(1, 2, False)],
    "fchmod": [DESCRIPTOR],
}
# The calls that Landlock does not cover.
METADATA_CALLS: dict[str, Target] = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes"), PATH),
    **dict.fromkeys(("fchmodat", "fchmodat2", "fchownat", "futimesat", "utimensat", "file_setattr"), PATH_AT),
    **dict.fromkeys(("fchmod", "fchown"), DESCRIPTOR),
    "lchown": ENTRY,
}
FLAGS_ARGUMENT = {"fchmodat2": 3, "utimensat": 3, "fchownat": 4, "file_setattr": 4}
MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2}


class Reported(TypedDict):
    """Which writes are reported. The paths end in a slash."""

    root: str
    skipped: list[str]  # the names of folders that do not count
    anyway: list[str]  # the folders of such names that do


class FileCalls:
    """Reports writes. Given `writable`, it also refuses changes of metadata anywhere else."""

    def __init__(self, reports: socket.socket, reported: Reported, writable: list[str] | None) -> None:
        self._reports, self._root = reports, reported["root"]
        self._skipped, self._anyway = frozenset(reported["skipped"]), tuple(reported["anyway"])
        self._writable = writable

    def serve(self, listener: int, child: int, before_tracing: Callable[[], None]) -> None:
        """Answer calls for as long as the supervisor lives."""
        with suppress(OSError):
            fcntl.ioctl(listener, SET_FLAGS, WAKE_AT_ONCE)
        with suppress(OSError):  # a hardened kernel shows no process's memory, and so no path
            os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
            self._tell(READY, "")
        while True:
            with suppress(OSError):
                request = fcntl.ioctl(listener, RECEIVE, bytes(80))
                cookie, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
                if NAMES[number] == "ptrace":
                    before_tracing()
                try:
                    error, flags = 0, self._answer(pid, NAMES[number], arguments)
                except OSError as refusal:
                    error, flags = -(refusal.errno or errno.EPERM), 0
                fcntl.ioctl(listener, SEND, struct.pack("QqiI", cookie, 0, error, flags))

    def _answer(self, pid: int, name: str, arguments: list[int]) -> int:
        try:
            paths = _written_paths(pid, name, arguments)
        except PermissionError:
            self._tell(UNKNOWN, "")
            paths = []
        except (OSError, OverflowError):  # the call is bound to fail too
            paths = []
        for path in paths:
            inside = path.removeprefix(self._root)
            if inside != path and (self._skipped.isdisjoint(inside.split("/")) or f"{path}/".startswith(self._anyway)):
                self._tell(MOVED if name.startswith("rename") else FILE, inside)
        if self._writable is not None and name in METADATA_CALLS:
            return _change_metadata(pid, name, arguments, self._writable)
        return CONTINUE

    def _tell(self, kind: bytes, path: str) -> None:
        self._reports.sendall(kind + os.fsencode(path) + b"\0")
        if not self._reports.recv(1):
            raise OSError(errno.EIO, "blueclaw has ended")


def waits_only_for_supervisor(pid: int, name: str | None, arguments: list[int]) -> bool:
    """Say whether a call is one of those above, and not the opening of a named pipe, which waits for its other end."""
    if name not in ("open", "openat", "openat2", "creat"):
        return name in WRITING_CALLS or name in METADATA_CALLS
    with suppress(OSError, OverflowError):
        return not stat.S_ISFIFO(os.stat(_named(pid, name, WRITING_CALLS[name][0], arguments)[0]).st_mode)
    return True


def _written_paths(pid: int, name: str, arguments: list[int]) -> list[str]:
    if name == "openat2" and not int.from_bytes(_memory(pid, arguments[2], 8), "little") & WRITING_FLAGS:
        return []
    return [_real_path(*_named(pid, name, target, arguments)) for target in WRITING_CALLS.get(name, ())]


def _named(pid: int, name: str, target: Target, arguments: list[int]) -> tuple[str, bool]:
    """Return the path by which the supervisor reaches a call's file, and whether to follow a last link."""
    descriptor_at, path_at, follow = target
    descriptor = AT_FDCWD if descriptor_at is None else ctypes.c_int(arguments[descriptor_at]).value
    base = f"/proc/{pid}/cwd" if descriptor == AT_FDCWD else f"/proc/{pid}/fd/{descriptor}"
    address = 0 if path_at is None else arguments[path_at]
    path = os.fsdecode(_memory(pid, address, 4096).partition(b"\0")[0]) if address else ""
    if not path:
        return base, True
    if name in FLAGS_ARGUMENT and arguments[FLAGS_ARGUMENT[name]] & AT_SYMLINK_NOFOLLOW:
        follow = False
    if path.startswith("/proc/self/"):
        return path.replace("self", str(pid), 1), follow
    return f"/proc/{pid}/root{path}" if path.startswith("/") else f"{base}/{path}", follow


def _memory(pid: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def _real_path(path: str, follow: bool) -> str:
    """Resolve the links in a path whose last part need not exist. "" where the call cannot succeed."""
    try:
        for _ in range(40):
            folder, name = os.path.split(path.rstrip("/"))
            if name in (".", "..") or (follow and os.path.exists(path)):
                return _path_of(path)
            if not (follow and os.path.islink(path)):
                return os.path.join(_path_of(folder), name)
            path = os.path.join(folder, os.readlink(path))
    except PermissionError:
        pass
    return ""


def _path_of(path: str) -> str:
    descriptor = os.open(path, os.O_PATH)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _change_metadata(pid: int, name: str, arguments: list[int], writable: list[str]) -> int:
    try:
        named, follow = _named(pid, name, METADATA_CALLS[name], arguments)
    except OverflowError:
        raise OSError(errno.EFAULT, "not an address") from None
    target = os.open(named, os.O_PATH if follow else os.O_PATH | os.O_NOFOLLOW)
    try:
        path = os.readlink(f"/proc/self/fd/{target}")
        if path.startswith("/") and not any(f"{path}/".startswith(f"{root}/") for root in writable):
            raise OSError(errno.EPERM, "outside the workspace")
        if name not in MODE_ARGUMENT:
            return CONTINUE
        # Done here, on the file that was checked, so the command cannot swap the path meanwhile.
        os.chmod(f"/proc/self/fd/{target}", arguments[MODE_ARGUMENT[name]] & 0o7777)
        return 0
    finally:
        os.close(target)

"""Confinement by Landlock and seccomp, for the supervisor. It uses the standard library alone.

Landlock limits which files are opened. It does not cover sockets, nor chmod, chown, times and extended
attributes, and it cannot withhold a file inside a folder that it grants. So seccomp refuses sockets and
passes those calls to the supervisor, and private mounts cover the guarded files.

It also closes two gaps in bubblewrap, whose namespaces cover neither the kernel's keyrings nor, once the
network is shared, abstract Unix sockets. `landlock.py COMMAND...` runs a command without those sockets.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

libc = ctypes.CDLL(None, use_errno=True)

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, IO_URING_SETUP = 444, 445, 446, 425
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE, IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
MAKE_DEVICES = 1 << 6 | 1 << 11
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV
READ_RIGHTS = EXECUTE | READ_FILE | READ_DIR
SCOPE_SOCKETS, SCOPE_SIGNALS, FIRST_WITH_SCOPES = 1, 2, 6
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 4096, 16384, 1 << 18
LOCKED_FLAGS = os.ST_NOSUID | 4 | 8  # with nodev and noexec: a remount has to repeat them
PR_SET_NO_NEW_PRIVS, AT_FDCWD, AT_SYMLINK_NOFOLLOW = 38, -100, 0x100

Program = list[tuple[int, int, int, int]]
LOAD, AND, JUMP_EQUAL, JUMP_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NUMBER, ARCH, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 4, 16, 24
ALLOW, ASK, REFUSE, UNSUPPORTED = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.EACCES, 0x50000 | errno.EOPNOTSUPP
X86_64, I386, AARCH64, ARM, X32_BIT = 0xC000003E, 0x40000003, 0xC00000B7, 0x40000028, 0x40000000
ADD_KEY = {X86_64: 248, I386: 286, AARCH64: 217, ARM: 309}  # request_key and keyctl come next
NEW_LISTENER, RECEIVE, SEND, CONTINUE = 8, 0xC0502100, 0xC0182101, 1

# How each call that changes a file's metadata names the file, and which argument has its flags.
PATH, LINK, FD, AT = "path", "link", "fd", "at"
COMMON: dict[int, tuple[str, int | None]] = {452: (AT, 3), 469: (AT, 4)}
MACHINES: dict[str, dict[str, Any]] = {
    "x86_64": {
        "arch": X86_64,
        "seccomp": 317,
        "socket": 41,
        "socketpair": 53,
        "ipc": (29, 30, 31, 64, 65, 66, 68, 69, 70, 71, 220, 240, 241),
        "xattr": (188, 189, 190, 197, 198, 199, 463, 466),
        "chmod": {90: 1, 91: 1, 268: 2, 452: 2},
        "metadata": COMMON
        | dict.fromkeys((90, 92, 132, 235), (PATH, None))
        | dict.fromkeys((91, 93), (FD, None))
        | {94: (LINK, None), 260: (AT, 4), 261: (AT, None), 268: (AT, None), 280: (AT, 3)},
    },
    "aarch64": {
        "arch": AARCH64,
        "seccomp": 277,
        "socket": 198,
        "socketpair": 199,
        "ipc": (180, 181, *range(186, 197)),
        "xattr": (5, 6, 7, 14, 15, 16, 463, 466),
        "chmod": {52: 1, 53: 2, 452: 2},
        "metadata": COMMON | dict.fromkeys((52, 55), (FD, None)) | {53: (AT, None), 54: (AT, 4), 88: (AT, 3)},
    },
}


def checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


class Confinement:
    def __init__(self, rules: dict[str, Any]) -> None:
        self.rules = rules
        if os.uname().machine not in MACHINES:
            raise OSError(f"no seccomp filter for {os.uname().machine}")
        self.machine = MACHINES[os.uname().machine]
        self.version = checked(libc.syscall(CREATE_RULESET, None, 0, 1), "Landlock")
        if self.version < 3:
            raise OSError("Landlock before Linux 6.2 cannot stop a file from being truncated")
        if rules["hide"] or rules["freeze"]:
            self._cover_guarded_files()
        self.outside, self.inside = socket.socketpair()

    def enter(self) -> None:
        """Called in the child, just before it becomes the command."""
        checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
        self._restrict_files()
        checked(libc.capset(struct.pack("II", 0x20080522, 0), bytes(24)), "dropping capabilities")
        socket.send_fds(self.inside, [b"."], [self._filter_calls()])

    def answer_requests(self) -> None:
        """Called in the supervisor: lets metadata change only where files may be written."""
        self.inside.close()
        for listener in socket.recv_fds(self.outside, 1, 1)[1]:
            while True:
                with suppress(OSError):
                    request = fcntl.ioctl(listener, RECEIVE, bytes(80))
                    cookie, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
                    try:
                        error, flags = 0, self._judge(pid, number, arguments)
                    except OSError as refusal:
                        error, flags = -(refusal.errno or errno.EPERM), 0
                    fcntl.ioctl(listener, SEND, struct.pack("QqiI", cookie, 0, error, flags))

    def _judge(self, pid: int, number: int, arguments: list[int]) -> int:
        form, flags_at = self.machine["metadata"][number]
        target = self._open_target(pid, form, flags_at, arguments)
        try:
            path = os.readlink(f"/proc/self/fd/{target}")
            if path.startswith("/") and not any(f"{path}/".startswith(f"{root}/") for root in self.rules["write"]):
                raise OSError(errno.EPERM, "outside the workspace")
            if number not in self.machine["chmod"]:
                return CONTINUE
            # Done here, on the file that was checked, so the command cannot swap the path meanwhile.
            os.chmod(f"/proc/self/fd/{target}", arguments[self.machine["chmod"][number]] & 0o7777)
            return 0
        finally:
            os.close(target)

    def _open_target(self, pid: int, form: str, flags_at: int | None, arguments: list[int]) -> int:
        folder = ctypes.c_int(arguments[0]).value if form in (FD, AT) else AT_FDCWD
        address = 0 if form == FD else arguments[1] if form == AT else arguments[0]
        name = b""
        if address:
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                name = os.pread(memory.fileno(), 4096, address).partition(b"\0")[0]
        base = f"/proc/{pid}/cwd" if folder == AT_FDCWD else f"/proc/{pid}/fd/{folder}"
        if not name:
            return os.open(base, os.O_PATH)
        keep_link = form == LINK or (flags_at is not None and arguments[flags_at] & AT_SYMLINK_NOFOLLOW)
        path = os.path.join(base, os.fsdecode(name)).replace("/proc/self/", f"/proc/{pid}/")
        return os.open(path, os.O_PATH | (os.O_NOFOLLOW if keep_link else 0))

    def _cover_guarded_files(self) -> None:
        user, group = os.getuid(), os.getgid()
        checked(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS), "guarding .env and git's hooks needs a user namespace")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
        mount("none", "/", None, MS_REC | MS_PRIVATE)
        for path in self.rules["pin"]:
            mount(path, path, None, MS_BIND | MS_REC)
        for path in self.rules["freeze"]:
            mount(path, path, None, MS_BIND | MS_REC)
            mount("none", path, None, MS_BIND | MS_REMOUNT | MS_RDONLY | os.statvfs(path).f_flag & LOCKED_FLAGS)
        for path in self.rules["hide"]:
            if os.path.isdir(path):
                mount("none", path, b"tmpfs", MS_RDONLY)
            else:
                mount(os.devnull, path, None, MS_BIND)
                mount("none", path, None, MS_BIND | MS_REMOUNT | MS_RDONLY | LOCKED_FLAGS)

    def _restrict_files(self) -> None:
        every_right = (1 << (16 if self.version >= 5 else 15)) - 1
        ruleset = new_ruleset(every_right, SCOPE_SOCKETS | SCOPE_SIGNALS if self.version >= FIRST_WITH_SCOPES else 0)
        resolver = [os.path.realpath("/etc/resolv.conf")]
        for paths, rights in (
            ([*self.rules["read"], *resolver, "/proc"], READ_RIGHTS),
            ([*self.rules["write"], *DEVICES], every_right & ~MAKE_DEVICES),
        ):
            for path in filter(os.path.exists, paths):
                target = os.open(path, os.O_PATH)
                rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & FILE_RIGHTS, target)
                checked(libc.syscall(ADD_RULE, ruleset, 1, rule, 0), f"Landlock rule for {path}")
                os.close(target)
        checked(libc.syscall(RESTRICT_SELF, ruleset, 0), "Landlock")

    def _filter_calls(self) -> int:
        machine, refuse = self.machine, (RETURN, 0, 0, REFUSE)
        program = [*no_keyrings(), (LOAD, 0, 0, ARCH), (JUMP_EQUAL, 1, 0, machine["arch"]), refuse]
        program += [(LOAD, 0, 0, NUMBER), (JUMP_AT_LEAST, 0, 1, X32_BIT), refuse]
        # System V IPC and message queues are shared with the user's processes, and Landlock covers neither.
        program += when([IO_URING_SETUP, *machine["ipc"]], REFUSE)
        # An attribute can hold a file's permissions, and its path could change after the supervisor had checked it.
        program += when(machine["xattr"], UNSUPPORTED) + when(machine["metadata"], ASK)
        # Never Unix sockets: they lead to Docker, D-Bus and the SSH agent. A pair for datagrams can address any.
        families = (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK) if self.rules["network"] else ()
        program += only_for(machine["socket"], [(LOAD, 0, 0, FIRST_ARGUMENT), *when(families, ALLOW), refuse])
        connected = when((socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW)
        program += only_for(
            machine["socketpair"], [(LOAD, 0, 0, SECOND_ARGUMENT), (AND, 0, 0, 0xF), *connected, refuse]
        )
        program.append((RETURN, 0, 0, ALLOW))
        code = ctypes.create_string_buffer(assembled(program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        return checked(libc.syscall(self.machine["seccomp"], 1, NEW_LISTENER, header), "seccomp")


def mount(source: str, target: str, kind: bytes | None, flags: int) -> None:
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None), f"mounting {target}")


def new_ruleset(file_rights: int, scopes: int) -> int:
    attributes = struct.pack("QQQ", file_rights, 0, scopes)
    return checked(libc.syscall(CREATE_RULESET, attributes, len(attributes), 0), "Landlock")


def when(values: Iterable[int], verdict: int) -> Program:
    return [line for value in values for line in only_for(value, [(RETURN, 0, 0, verdict)])]


def only_for(value: int, body: Program) -> Program:
    return [(JUMP_EQUAL, 0, len(body), value), *body]


def no_keyrings() -> Program:
    """A process inherits its session's keyring, with whatever tickets and tokens the user keeps there."""
    program: Program = []
    for arch, first in ADD_KEY.items():
        calls = [(LOAD, 0, 0, NUMBER), (AND, 0, 0, X32_BIT - 1), *when(range(first, first + 3), REFUSE)]
        program += [(LOAD, 0, 0, ARCH), *only_for(arch, calls)]
    return program


def assembled(program: Program) -> bytes:
    return b"".join(struct.pack("HBBI", *line) for line in program)


def bubblewrap_filter() -> bytes:
    return assembled([*no_keyrings(), (RETURN, 0, 0, ALLOW)])


def leave_abstract_sockets() -> None:
    """X11 and D-Bus listen on these. They have no file to hide, and come with the network."""
    if libc.syscall(CREATE_RULESET, None, 0, 1) >= FIRST_WITH_SCOPES:
        checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
        checked(libc.syscall(RESTRICT_SELF, new_ruleset(0, SCOPE_SOCKETS), 0), "Landlock")


def become(command: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        leave_abstract_sockets()
        become(sys.argv[1:])
    except OSError as error:
        sys.exit(f"{sys.argv[1]}: {error}")

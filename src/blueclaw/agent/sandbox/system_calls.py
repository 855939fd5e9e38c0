"""Linux's system calls by name, and the seccomp filters that refuse some and hand others to the supervisor.

Like all that the supervisor imports, this uses the standard library alone.
"""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable

libc = ctypes.CDLL(None, use_errno=True)

X86_64, I386, AARCH64, ARM = 0xC000003E, 0x40000003, 0xC00000B7, 0x40000028
X32_BIT = 0x40000000
# fmt: off
EVERYWHERE = {
    "io_uring_setup": 425, "openat2": 437, "landlock_create_ruleset": 444, "landlock_add_rule": 445,
    "landlock_restrict_self": 446, "fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469,
}
BY_ARCHITECTURE = {
    X86_64: EVERYWHERE | {
        "open": 2, "shmget": 29, "shmat": 30, "shmctl": 31, "socket": 41, "socketpair": 53, "semget": 64, "semop": 65,
        "semctl": 66, "msgget": 68, "msgsnd": 69, "msgrcv": 70, "msgctl": 71, "truncate": 76, "rename": 82,
        "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86, "unlink": 87, "symlink": 88, "chmod": 90, "fchmod": 91,
        "chown": 92, "fchown": 93, "lchown": 94, "utime": 132, "mknod": 133, "setxattr": 188, "lsetxattr": 189,
        "fsetxattr": 190, "removexattr": 197, "lremovexattr": 198, "fremovexattr": 199, "semtimedop": 220,
        "utimes": 235, "mq_open": 240, "mq_unlink": 241, "add_key": 248, "request_key": 249, "keyctl": 250,
        "openat": 257, "mkdirat": 258, "mknodat": 259, "fchownat": 260, "futimesat": 261, "unlinkat": 263,
        "renameat": 264, "linkat": 265, "symlinkat": 266, "fchmodat": 268, "utimensat": 280, "renameat2": 316,
        "seccomp": 317, "ptrace": 101,
    },
    AARCH64: EVERYWHERE | {
        "setxattr": 5, "lsetxattr": 6, "fsetxattr": 7, "removexattr": 14, "lremovexattr": 15, "fremovexattr": 16,
        "mknodat": 33, "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38, "truncate": 45,
        "fchmod": 52, "fchmodat": 53, "fchownat": 54, "fchown": 55, "openat": 56, "utimensat": 88, "mq_open": 180,
        "mq_unlink": 181, "msgget": 186, "msgctl": 187, "msgrcv": 188, "msgsnd": 189, "semget": 190, "semctl": 191,
        "semtimedop": 192, "semop": 193, "shmget": 194, "shmctl": 195, "shmat": 196, "socket": 198,
        "socketpair": 199, "add_key": 217, "request_key": 218, "keyctl": 219, "renameat2": 276, "seccomp": 277,
        "ptrace": 117,
    },
    # Of 32-bit programs, only the calls that bubblewrap must refuse.
    I386: {"add_key": 286, "request_key": 287, "keyctl": 288},
    ARM: {"add_key": 309, "request_key": 310, "keyctl": 311},
}
# fmt: on
ARCHITECTURE = {"x86_64": X86_64, "aarch64": AARCH64}.get(os.uname().machine, 0)
NUMBERS = BY_ARCHITECTURE.get(ARCHITECTURE, EVERYWHERE)
NAMES = {number: name for name, number in NUMBERS.items()}

KEYRING_CALLS = ("add_key", "request_key", "keyctl")
IPC_CALLS = "shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open mq_unlink".split()
ATTRIBUTE_CALLS = (
    "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat"
).split()
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
OPEN_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
REQUESTS_TO_TRACE = (0, 16, 0x4206)  # PTRACE_TRACEME, PTRACE_ATTACH and PTRACE_SEIZE

# A filter is a classic BPF program. An instruction is an operation, two distances to jump, and a value.
Program = list[tuple[int, int, int, int]]
LOAD, AND, JUMP_IF_EQUAL, JUMP_IF_AT_LEAST, JUMP_IF_ANY_BIT, RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
ALLOW, ASK_SUPERVISOR, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x50000
REFUSE = FAIL_WITH | errno.EACCES
LOAD_NUMBER, LOAD_ARCHITECTURE = (LOAD, 0, 0, 0), (LOAD, 0, 0, 4)
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38
SET_MODE_FILTER, MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 2, 8, 32


def checked(result: int, what: str) -> int:
    """Return the result of a call into the C library, or raise OSError with what it was for."""
    if result < 0:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def system_call(name: str, *arguments: object) -> int:
    """Make a system call that the C library may have no function for."""
    return int(libc.syscall(NUMBERS[name], *arguments))


def give_up_new_privileges() -> None:
    """Disable setuid programs, as seccomp and Landlock require."""
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")


def landlock_refusals(network: bool) -> Program:
    """Refuse what Landlock does not cover and bubblewrap's namespaces would."""
    refuse = _return(REFUSE)
    program = [LOAD_ARCHITECTURE, (JUMP_IF_EQUAL, 1, 0, ARCHITECTURE), refuse]
    program += [LOAD_NUMBER, (JUMP_IF_AT_LEAST, 0, 1, X32_BIT), refuse]
    # System V IPC and message queues are shared with the user's processes.
    program += _when(_numbers(IPC_CALLS), REFUSE)
    # An attribute can hold a file's permissions, and its path could change after the supervisor had checked it.
    program += _when(_numbers(ATTRIBUTE_CALLS), FAIL_WITH | errno.EOPNOTSUPP)
    # Never Unix sockets: they lead to Docker, D-Bus and the SSH agent. A pair for datagrams can address any.
    families = (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK) if network else ()
    program += _only_for(NUMBERS["socket"], [_load_argument(0), *_when(families, ALLOW), refuse])
    connected = _when((socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW)
    return program + _only_for(NUMBERS["socketpair"], [_load_argument(1), (AND, 0, 0, 0xF), *connected, refuse])


def common_refusals() -> Program:
    """Refuse the kernel's keyrings, with the user's tickets and tokens, and io_uring, whose work seccomp misses."""
    program: Program = []
    for architecture, numbers in BY_ARCHITECTURE.items():
        calls = _when([numbers[name] for name in KEYRING_CALLS], REFUSE)
        calls += _when([EVERYWHERE["io_uring_setup"]], FAIL_WITH | errno.ENOSYS)
        program += [LOAD_ARCHITECTURE, *_only_for(architecture, [LOAD_NUMBER, (AND, 0, 0, X32_BIT - 1), *calls])]
    return program


def questions(names: Iterable[str]) -> Program:
    """Hand these calls to the supervisor. An `open` goes there only to write, and `ptrace` only to begin tracing."""
    program = [LOAD_NUMBER]
    for name in filter(NUMBERS.__contains__, names):
        body = [_return(ASK_SUPERVISOR)]
        if name in OPEN_FLAGS_ARGUMENT:
            flags = _load_argument(OPEN_FLAGS_ARGUMENT[name])
            body = [flags, (JUMP_IF_ANY_BIT, 0, 1, WRITING_FLAGS), *body, _return(ALLOW)]
        elif name == "ptrace":
            body = [_load_argument(0), *_when(REQUESTS_TO_TRACE, ASK_SUPERVISOR), _return(ALLOW)]
        program += _only_for(NUMBERS[name], body)
    return [LOAD_ARCHITECTURE, *_only_for(ARCHITECTURE, program)]


def install(program: Program, with_listener: bool = False) -> int:
    """Put this process and its children under a filter, and return the descriptor on which its questions arrive."""
    instructions = [*program, _return(ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    header = struct.pack("HP", len(instructions), ctypes.addressof(code))
    if not with_listener:
        return checked(libc.prctl(PR_SET_SECCOMP, MODE_FILTER, header, 0, 0), "seccomp")
    # From Linux 5.19, a signal need not interrupt a call that the supervisor is dealing with.
    listener = system_call("seccomp", SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE, header)
    if listener < 0:
        listener = system_call("seccomp", SET_MODE_FILTER, NEW_LISTENER, header)
    return checked(listener, "seccomp")


def _numbers(names: Iterable[str]) -> list[int]:
    return [NUMBERS[name] for name in names]


def _load_argument(index: int) -> tuple[int, int, int, int]:
    return LOAD, 0, 0, 16 + 8 * index


def _return(action: int) -> tuple[int, int, int, int]:
    return RETURN, 0, 0, action


def _when(values: Iterable[int], action: int) -> Program:
    return [instruction for value in values for instruction in _only_for(value, [_return(action)])]


def _only_for(value: int, body: Program) -> Program:
    return [(JUMP_IF_EQUAL, 0, len(body), value), *body]

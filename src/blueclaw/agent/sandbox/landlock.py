"""Confinement by Landlock, for the supervisor.

Landlock limits which files are opened. It does not cover sockets, nor chmod, chown, times and extended
attributes, and it cannot withhold a file inside a folder that it grants. So seccomp refuses sockets and
passes those calls to the supervisor, and private mounts cover the guarded files.
"""

import os
import struct

from blueclaw.agent.sandbox.system_calls import checked, libc, system_call

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE, IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
MAKE_DEVICES = 1 << 6 | 1 << 11
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV
READ_RIGHTS = EXECUTE | READ_FILE | READ_DIR
SCOPE_SOCKETS, SCOPE_SIGNALS = 1, 2
ASK_VERSION, RULE_PATH_BENEATH = 1, 1
FIRST_WITH_TRUNCATE, FIRST_WITH_IOCTL, FIRST_WITH_SCOPES = 3, 5, 6
CAPABILITY_VERSION = 0x20080522
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


def version() -> int:
    """Return the kernel's version of Landlock, or -1 if it has none."""
    return system_call("landlock_create_ruleset", None, 0, ASK_VERSION)


def restrict(readable: list[str], writable: list[str]) -> None:
    """Limit this process and its children to these files, and drop all capabilities."""
    found = checked(version(), "Landlock")
    if found < FIRST_WITH_TRUNCATE:
        raise OSError("Landlock before Linux 6.2 cannot stop a file from being truncated")
    every_right = (1 << (16 if found >= FIRST_WITH_IOCTL else 15)) - 1
    ruleset = _new_ruleset(every_right, SCOPE_SOCKETS | SCOPE_SIGNALS if found >= FIRST_WITH_SCOPES else 0)
    for paths, rights in (
        ([*readable, os.path.realpath("/etc/resolv.conf"), "/proc"], READ_RIGHTS),
        ([*writable, *DEVICES], every_right & ~MAKE_DEVICES),
    ):
        for path in filter(os.path.exists, paths):
            target = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", rights if os.path.isdir(path) else rights & FILE_RIGHTS, target)
            checked(system_call("landlock_add_rule", ruleset, RULE_PATH_BENEATH, rule, 0), f"Landlock rule for {path}")
            os.close(target)
    checked(system_call("landlock_restrict_self", ruleset, 0), "Landlock")
    checked(libc.capset(struct.pack("II", CAPABILITY_VERSION, 0), bytes(24)), "dropping capabilities")


def refuse_abstract_sockets() -> None:
    """Keep bubblewrap's commands from X11 and D-Bus, whose sockets have no file to hide and come with the network."""
    if version() >= FIRST_WITH_SCOPES:
        checked(system_call("landlock_restrict_self", _new_ruleset(0, SCOPE_SOCKETS), 0), "Landlock")


def _new_ruleset(file_rights: int, scopes: int) -> int:
    attributes = struct.pack("QQQ", file_rights, 0, scopes)
    return checked(system_call("landlock_create_ruleset", attributes, len(attributes), 0), "Landlock")

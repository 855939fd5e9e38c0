"""Private mounts that guard files, and joining the namespaces of a sandbox that is running."""

import fcntl
import os
import sys

from blueclaw.agent.sandbox.system_calls import checked, libc

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 32, 4096, 16384, 1 << 18
LOCKED_FLAGS = MS_NOSUID | MS_NODEV | MS_NOEXEC  # a remount has to repeat them
NS_GET_USERNS = 0xB701


def cover_guarded_files(hidden: list[str], frozen: list[str], pinned: list[str]) -> None:
    """Move this process to mounts of its own, where some files are hidden, some read-only, and some cannot move."""
    user, group = os.getuid(), os.getgid()
    checked(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS), "guarding .env and git's hooks needs a user namespace")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", None, MS_REC | MS_PRIVATE)
    for path in pinned:
        _mount(path, path, None, MS_BIND | MS_REC)
    for path in frozen:
        _mount(path, path, None, MS_BIND | MS_REC)
        _mount("none", path, None, MS_BIND | MS_REMOUNT | MS_RDONLY | os.statvfs(path).f_flag & LOCKED_FLAGS)
    for path in hidden:
        _hide(path)


def join(namespace: int) -> None:
    """Enter the namespace that a descriptor stands for, and the user namespace that owns it."""
    owner = fcntl.ioctl(namespace, NS_GET_USERNS)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        checked(libc.setns(owner, CLONE_NEWUSER), "joining a sandbox")
    checked(libc.setns(namespace, 0), "joining a sandbox")


def main() -> None:
    """Hide files from a command that is running: `PID PATH...`."""
    namespace = os.open(f"/proc/{sys.argv[1]}/ns/mnt", os.O_RDONLY)
    if os.fstat(namespace).st_ino == os.stat("/proc/self/ns/mnt").st_ino:
        sys.exit("The command has no mounts of its own.")
    join(namespace)
    for path in filter(os.path.exists, sys.argv[2:]):
        _hide(path)


def _hide(path: str) -> None:
    if os.path.isdir(path):
        _mount("none", path, b"tmpfs", MS_RDONLY)
    else:
        _mount(os.devnull, path, None, MS_BIND)
        _mount("none", path, None, MS_BIND | MS_REMOUNT | MS_RDONLY | LOCKED_FLAGS)


def _mount(source: str, target: str, kind: bytes | None, flags: int) -> None:
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None), f"mounting {target}")

"""The command line that starts a shell under each sandbox."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.sandbox import landlock
from blueclaw.agent.sandbox.policy import Policy

SUPERVISOR = Path(__file__).with_name("supervisor.py")
PYTHON = (sys.executable, "-I", "-S")
TMP = Path("/tmp")


class Launcher(Struct, frozen=True):
    name: str
    arguments: Callable[[Policy, int], list[str]]  # given a descriptor to read
    complete: bool = True  # enforces the whole policy
    handed: bytes | None = None  # what that descriptor holds; if nothing, it stays open until blueclaw ends

    @property
    def supervised(self) -> bool:
        """Whether it ends its process tree when that descriptor closes."""
        return self.handed is None


def candidates(kind: str) -> list[Launcher]:
    """In order of preference. The last confines nothing, and always starts."""
    on_linux = [
        Launcher("bubblewrap", _bubblewrap, handed=landlock.bubblewrap_filter()),
        Launcher("landlock", lambda policy, fd: _landlock(policy, fd, mask=True)),
        Launcher("landlock-partial", lambda policy, fd: _landlock(policy, fd, mask=False), complete=False),
    ]
    native = {"linux": on_linux, "darwin": [Launcher("seatbelt", _seatbelt)]}.get(sys.platform, [])
    chosen = [launcher for launcher in native if kind == "auto" or launcher.name.startswith(kind)]
    return [*chosen, Launcher("none", lambda _, fd: supervised(fd, None), complete=False)]


def _bubblewrap(policy: Policy, call_filter: int) -> list[str]:
    mounts: dict[Path, list[str]] = {TMP: ["--bind", str(policy.temp), str(TMP)]}
    visible = [*policy.readable, *policy.writable]
    hidden = [path for path in policy.hidden if any(path.is_relative_to(root) for root in visible)]
    # Mount points made in the temp folder could be swapped for links, so they get a mount of their own.
    hidden += [TMP / path.relative_to(TMP).parts[0] for path in visible if TMP in path.parents]
    for path in hidden:
        mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    for path in policy.readable:
        covered = any(root in path.parents for root in policy.readable)
        if not covered or any(path.is_relative_to(folder) for folder in hidden):
            link = path.parent == Path("/") and path.is_symlink() and path.resolve().is_relative_to("/usr")
            mounts[path] = ["--symlink", os.readlink(path), str(path)] if link else ["--ro-bind", str(path), str(path)]
    if policy.network and (resolver := Path("/etc/resolv.conf").resolve()).is_relative_to("/run"):
        mounts[resolver] = ["--ro-bind-try", str(resolver), str(resolver)]
    for path in (*policy.writable, *policy.pinned()):
        mounts[path] = ["--bind", str(path), str(path)]
    for path in policy.frozen:
        mounts[path] = ["--ro-bind", str(path), str(path)]
    sealed = ["/", *(str(path) for path, mount in mounts.items() if mount[0] == "--tmpfs")]
    return [
        *([*PYTHON, landlock.__file__] if policy.network else []),
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--seccomp", str(call_filter)),
        *(["--share-net"] if policy.network else []),
        *(word for path in sorted(mounts) for word in mounts[path]),
        *("--proc", "/proc", "--dev", "/dev"),
        *("--ro-bind", "/proc/sys", "/proc/sys") * (os.getuid() == 0),
        *(word for path in sealed for word in ("--remount-ro", path)),
        *("--setenv", "HOME", str(TMP), "--setenv", "TMPDIR", str(TMP), "--chdir", str(policy.workspace), "--"),
    ]


def _landlock(policy: Policy, lifeline: int, mask: bool) -> list[str]:
    writable = [*policy.writable, policy.temp]
    guarded = [path for path in policy.hidden if mask and any(root in path.parents for root in writable)]
    rules = {
        "read": [part for path in policy.readable for part in _around(path, policy.hidden)],
        "write": writable,
        "hide": guarded,
        "freeze": [path for path in policy.frozen if mask],
        "pin": policy.pinned() if mask else [],
        "network": policy.network,
    }
    return supervised(lifeline, rules)


def _around(path: Path, hidden: tuple[Path, ...]) -> list[Path]:
    """Landlock can only grant, so a folder that holds something hidden is granted piece by piece."""
    if path in hidden:
        return []
    if not any(path in secret.parents for secret in hidden):
        return [path]
    children = (child for child in path.iterdir() if not child.is_symlink())
    return [part for child in children for part in _around(child, hidden)]


def _seatbelt(policy: Policy, lifeline: int) -> list[str]:
    access = (
        [(path, "allow file-read*") for path in policy.readable]
        + [(path, "allow file-read* file-write*") for path in (*policy.writable, policy.temp)]
        + [(path, "deny file-write*") for path in policy.frozen]
        + [(path, "deny file-read-data file-write*") for path in policy.hidden]
    )
    ordered = sorted(((path.resolve(), rule) for path, rule in access), key=lambda pair: len(pair[0].parts))
    # The last rule that matches wins. Paths go in as parameters, so none can be read as a rule.
    filtered = [(path, f"{rule} (subpath") for path, rule in ordered]
    filtered += [(path, "deny file-write-unlink (literal") for path in policy.pinned()]
    profile = [
        "(version 1) (deny default) (allow process-exec process-fork sysctl-read file-read-metadata)",
        "(allow signal process-info* (target same-sandbox)) (allow ipc-posix-sem ipc-posix-shm pseudo-tty)",
        '(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))',
        '(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))',
        '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
        *(f'({rule} (param "P{n}")))' for n, (_, rule) in enumerate(filtered)),
    ]
    if policy.network:
        profile += [
            '(allow system-socket) (allow network* (local ip) (remote ip) (literal "/private/var/run/mDNSResponder"))',
            '(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SecurityServer")',
            '  (global-name "com.apple.SystemConfiguration.configd"))',
        ]
    parameters = [word for n, (path, _) in enumerate(filtered) for word in ("-D", f"P{n}={path}")]
    return [*supervised(lifeline, None), "/usr/bin/sandbox-exec", "-p", "\n".join(profile), *parameters]


def supervised(lifeline: int, rules: object) -> list[str]:
    return [*PYTHON, str(SUPERVISOR), str(lifeline), json.dumps(rules, default=str)]

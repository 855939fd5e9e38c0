"""The command line that starts a shell under each sandbox."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.git import program_outside
from blueclaw.agent.sandbox.policy import Policy, home_variables
from blueclaw.agent.sandbox.seatbelt import seatbelt_command
from blueclaw.agent.sandbox.supervisor import LandlockRules, SupervisorRules

TMP = Path("/tmp")
# Not the link in a virtual environment, which may lie in the workspace.
PYTHON = os.path.realpath(sys.executable)
IMPORT_FOLDER = str(Path(__file__).parents[3])


class Launcher(Struct, frozen=True):
    """One kind of sandbox: the words that go before the shell's, and the rules that the supervisor applies."""

    name: str
    command: Callable[[Policy], list[str]] = lambda _: []
    landlock: Callable[[Policy], LandlockRules | None] = lambda _: None
    use_seccomp: bool = False
    complete: bool = True  # enforces the whole policy


def candidates(kind: str) -> list[Launcher]:
    """List the sandboxes to try, the best first. The last confines nothing, and always starts."""
    on_linux = [
        Launcher("bubblewrap", _bubblewrap, use_seccomp=True),
        Launcher("landlock", landlock=_landlock, use_seccomp=True),
        Launcher("landlock-partial", landlock=_landlock_without_mounts, use_seccomp=True, complete=False),
    ]
    native = {"linux": on_linux, "darwin": [Launcher("seatbelt", seatbelt_command)]}.get(sys.platform, [])
    chosen = [launcher for launcher in native if kind == "auto" or launcher.name.startswith(kind)]
    return [*chosen, Launcher("none", complete=False)]


def helper_command(module: str) -> list[str]:
    """Return the command that runs `main` of a module of this package, in an interpreter that starts fast."""
    code = f"import sys; sys.path.append({IMPORT_FOLDER!r}); from {__package__}.{module} import main; main()"
    return [PYTHON, "-I", "-S", "-c", code]


def supervised(lifeline: int, rules: SupervisorRules | None) -> list[str]:
    """Return the words that run a command under the supervisor, until the descriptor `lifeline` closes."""
    return [*helper_command("supervisor"), str(lifeline), json.dumps(rules)]


def _bubblewrap(policy: Policy) -> list[str]:
    program = program_outside("bwrap", policy.workspace)
    if program is None:
        raise FileNotFoundError(2, "not installed", "bwrap")
    mounts: dict[Path, list[str]] = {TMP: ["--bind", str(policy.temp), str(TMP)]}
    visible = [*policy.readable, *policy.viewable, *policy.writable]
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
    for path in (*policy.viewable, *policy.frozen):
        mounts[path] = ["--ro-bind", str(path), str(path)]
    command = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    if policy.network or policy.loopback is not None:
        command.append("--share-net")
    if policy.loopback is not None:  # in the user namespace that owns it, the user may be known as root
        command += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    command += [word for path in sorted(mounts) for word in mounts[path]]
    command += ["--proc", "/proc", "--dev", "/dev"]
    if os.getuid() == 0:
        command += ["--ro-bind", "/proc/sys", "/proc/sys"]
    for sealed in ("/", *(path for path, mount in mounts.items() if mount[0] == "--tmpfs")):
        command += ["--remount-ro", str(sealed)]
    for name, value in home_variables(TMP).items():
        command += ["--setenv", name, value]
    return [*command, "--chdir", str(policy.cwd), "--"]


def _landlock(policy: Policy) -> LandlockRules:
    granted = [*policy.viewable, *policy.writable, policy.temp]
    readable = [part for path in policy.readable for part in _around(path, policy.hidden)]
    return LandlockRules(
        read=[str(path) for path in (*readable, *policy.viewable)],
        write=[str(path) for path in (*policy.writable, policy.temp)],
        hide=[str(path) for path in policy.hidden if any(root in path.parents for root in granted)],
        freeze=[str(path) for path in policy.frozen],
        pin=[str(path) for path in policy.pinned()],
    )


def _landlock_without_mounts(policy: Policy) -> LandlockRules:
    return {**_landlock(policy), "hide": [], "freeze": [], "pin": []}


def _around(path: Path, hidden: tuple[Path, ...]) -> list[Path]:
    """List the parts of a folder that hold nothing hidden, since Landlock can only grant."""
    if path in hidden:
        return []
    if not any(path in secret.parents for secret in hidden):
        return [path]
    children = (child for child in path.iterdir() if not child.is_symlink())
    return [part for child in children for part in _around(child, hidden)]

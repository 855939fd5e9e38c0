"""Finds the workspace's git repository, and asks git about it from outside the sandbox.

The agent may have written the repository's attributes, or in an earlier conversation its config. So git is run here
with everything switched off by which those could start a program.
"""

from __future__ import annotations

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from blueclaw.config.paths import repository_root, resolved
from blueclaw.record.redaction import encodable

SECONDS = 60
KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
NO_PROGRAMS = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.splitIndex": "false"}
NO_SIDE_EFFECTS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}


class Setting(Struct, frozen=True):
    """One line of git's config."""

    key: str
    value: str
    file: Path
    is_local: bool  # the repository's, and not the user's or the system's


class GitStatus(Struct, frozen=True):
    """A checkout's commit, and the state of each path that differs from it, such as ` M` or `??`."""

    commit: str | None
    paths: dict[str, str]


class Repository(Struct, frozen=True):
    """A checkout. In a worktree or a submodule, git's folders lie outside it."""

    root: Path
    git_dir: Path
    common_dir: Path

    @property
    def branch(self) -> str | None:
        """The branch that is checked out, if any is."""
        head = _first_line(self.git_dir / "HEAD")
        name = head.removeprefix("ref: refs/heads/")
        if name == ".invalid":  # the references are in a table
            name = os.fsdecode(self.run("branch", "--show-current") or b"").strip()
        return encodable(name) if name != head and name else None

    @property
    def main_checkout(self) -> Path:
        """The checkout that a worktree was added to, or else this one."""
        return self.common_dir.parent if self.common_dir.name == ".git" else self.root

    def run(
        self, *arguments: str, timeout: float = SECONDS, index: Path | None = None, given: bytes = b""
    ) -> bytes | None:
        """Return the output of a git command, or None if it fails. `index` stands in for the user's."""
        filters = [setting.key for setting in git_config(self, self.root) if setting.key.startswith("filter.")]
        overrides = NO_PROGRAMS | dict.fromkeys(filters, "")
        variables = {"GIT_CONFIG_COUNT": str(len(overrides))}
        for number, (key, value) in enumerate(overrides.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        if index:
            variables["GIT_INDEX_FILE"] = str(index)
        return _git(self, self.root, arguments, variables, timeout, given)

    def paths(self, *arguments: str) -> list[str]:
        """Return the paths that a git command lists with `-z`."""
        return [os.fsdecode(path) for path in (self.run(*arguments) or b"").split(b"\0") if path]

    def status(self, *within: str, untracked: str = "all", timeout: float = SECONDS) -> GitStatus | None:
        """Return what differs from the commit, apart from ignored files and submodules. None if git fails."""
        options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules")
        output = self.run("status", *options, f"-u{untracked}", "--", *within, timeout=timeout)
        if output is None:
            return None
        commit, paths = None, {}
        for entry in os.fsdecode(output).split("\0"):
            if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
                commit = entry.split()[-1]
            elif entry.startswith("? "):
                paths[entry[2:]] = "??"
            elif entry.startswith(("1 ", "u ")):
                paths[entry.split(" ", 8 if entry[0] == "1" else 10)[-1]] = entry[2:4].replace(".", " ")
        return GitStatus(commit, paths)

    def controls(self) -> list[Path]:
        """List the paths by which git could be made to run a program outside the sandbox. Some may not exist."""
        found = [self.root / ".git"] if self.git_dir != self.root / ".git" else []
        found += [self.git_dir / name for name in ("commondir", "gitdir", "config.worktree")]
        folders = [self.common_dir]
        for folder in folders:  # it grows by the folders of submodules
            if (folder / "HEAD").exists():
                found += [folder / name for name in ("config", "hooks", "commondir", "config.worktree")]
                # To git in the sandbox the other worktrees seem deleted, and it would prune them.
                found += [other for other in _folders_in(folder / "worktrees") if other != self.git_dir]
                folders += [folder / "modules"]
            else:
                folders += _folders_in(folder)
        return found


def find_repository(folder: Path) -> Repository | None:
    """Return the checkout that holds a folder. One whose `.git` file leads to another's repository does not count."""
    root = repository_root(folder)
    if root is None:
        return None
    marker = root / ".git"
    if marker.is_dir():
        return None if marker.is_symlink() else Repository(root, marker, marker)
    git_dir = resolved(_first_line(marker).removeprefix("gitdir:").strip(), root)
    if git_dir.is_relative_to(root):
        return Repository(root, git_dir, git_dir)
    # The agent could have written that file, but not the path that leads back from outside.
    if resolved(_first_line(git_dir / "gitdir"), git_dir) == marker:
        return Repository(root, git_dir, resolved(_first_line(git_dir / "commondir"), git_dir))
    back = _git(None, root, ("config", "--file", str(git_dir / "config"), "core.worktree"), {}, SECONDS)
    if back and resolved(os.fsdecode(back).strip(), git_dir) == root:
        return Repository(root, git_dir, git_dir)
    return None


def git_config(repository: Repository | None, folder: Path) -> list[Setting]:
    """Return git's config for a folder, with its includes followed. A later value wins."""
    output = _git(repository, folder, ("config", "--list", "-z", "--show-scope", "--show-origin"), {}, SECONDS)
    fields = os.fsdecode(output or b"").split("\0")
    settings = []
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        key, has_value, value = entry.partition("\n")
        file = resolved(origin.removeprefix("file:"), folder)
        settings.append(Setting(key, value if has_value else "true", file, scope in ("local", "worktree")))
    return settings


def program_outside(name: str, workspace: Path) -> str | None:
    """Find a program on PATH, passing over the folders in the workspace, such as an active virtual environment."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    outside = [folder for folder in folders if not Path(os.path.realpath(folder)).is_relative_to(workspace)]
    return shutil.which(name, path=os.pathsep.join([*outside, os.defpath]))


def _git(
    repository: Repository | None,
    folder: Path,
    arguments: tuple[str, ...],
    variables: dict[str, str],
    timeout: float,
    given: bytes = b"",
) -> bytes | None:
    program = program_outside("git", folder)
    if program is None:
        return None
    inherited = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in KEPT_VARIABLES}
    place = [f"--git-dir={repository.git_dir}", f"--work-tree={repository.root}"] if repository else []
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            [program, *place, *arguments],
            cwd=folder,
            env=inherited | NO_SIDE_EFFECTS | variables,
            input=given,
            capture_output=True,
            timeout=timeout,
            check=True,
            start_new_session=True,  # Ctrl-C is for the turn
        ).stdout
    return None


def _first_line(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.readline(4096)).replace("\0", "").strip()
    return ""


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))
    return []

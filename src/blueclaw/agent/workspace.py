"""The folder that the agent works in, and the things in it that are not the agent's."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from blueclaw.agent.changes import UNWATCHED
from blueclaw.config.paths import CONFIG_FILE, ENV_FILE
from blueclaw.errors import UsageError

MEMORY_FILE, INSTRUCTIONS_FILE = "CONTEXT.md", "AGENTS.md"
SEARCHED_FOLDERS = 1000
ENV_TEMPLATES = (".example", ".sample", ".template", ".dist")
GIT_CONTROLS = (".git/hooks", ".git/config")  # each can make git run a program outside the sandbox


class OutOfBounds(Exception):
    pass


class Workspace:
    def __init__(self, root: Path, project: Path, data_home: Path, is_scratch: bool = False) -> None:
        """A scratch workspace holds only what was put there for the agent."""
        if root == data_home:
            raise UsageError(f"The workspace cannot be the data folder, {data_home}. Choose another with -w.")
        try:
            root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot use {root} as the workspace: {error.strerror}.") from None
        self.root, self.project, self.data_home = root, project, data_home
        self.holds_project = project.is_relative_to(root)
        # Outside the project, what the agent makes in this session is its own.
        found = [*_nested_env_files(root), *(root / name for name in (CONFIG_FILE, *GIT_CONTROLS))]
        self._found = [] if is_scratch else [path for path in found if path.exists()]

    @property
    def settings_files(self) -> list[Path]:
        return [self.project / name for name in (CONFIG_FILE, ENV_FILE, GIT_CONTROLS[0])] if self.holds_project else []

    def hidden(self) -> list[Path]:
        """Neither read nor written."""
        found = [path for path in self._found if path.name.startswith(ENV_FILE)]
        own = _env_files(self.project) if self.holds_project else []
        keys = self.project / ENV_FILE  # a virtual environment may have this name
        return _real([self.data_home, *own, *found, *([] if keys.is_dir() else [keys])])

    def frozen(self) -> list[Path]:
        """Read, but never written."""
        paths = [path for path in self._found if not path.name.startswith(ENV_FILE)]
        if self.holds_project:
            paths.append(self.project / CONFIG_FILE)
        for folder in {self.root, self.project} if self.holds_project else {self.root}:
            git = folder / ".git"
            if git.is_file():
                paths.append(git)
            elif git.is_dir() and (self.holds_project or git / "config" in self._found):
                paths += [folder / name for name in GIT_CONTROLS]
        return _real(paths)

    def resolve(self, name: str, write: bool = False) -> Path:
        path = Path(os.path.realpath(self.root / os.path.expanduser(name)))
        if not path.is_relative_to(self.root):
            raise OutOfBounds(f"{name} is outside the workspace.")
        if any(_inside(path, hidden) and not self.root.is_relative_to(hidden) for hidden in self.hidden()):
            raise OutOfBounds(f"{name} is private to the user.")
        steers_git = any(part in f"{path}/".casefold() for part in ("/.git/hooks/", "/.git/commondir/"))
        if write and (steers_git or any(_inside(path, frozen) for frozen in self.frozen())):
            raise OutOfBounds(f"{name} is the user's to change, not the agent's.")
        return path


def _nested_env_files(root: Path) -> list[Path]:
    found, folders = [], [root]
    for folder in folders:  # it grows, level by level
        with suppress(OSError), os.scandir(folder) as entries:
            found += _env_files(folder)
            below = (
                Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in UNWATCHED
            )
            folders += islice(below, SEARCHED_FOLDERS - len(folders))
    return found


def _env_files(folder: Path) -> list[Path]:
    names = [name for name in os.listdir(folder) if name == ENV_FILE or name.startswith(f"{ENV_FILE}.")]
    return [folder / name for name in names if not name.endswith(ENV_TEMPLATES) and (folder / name).is_file()]


def _real(paths: list[Path]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths})


def _inside(path: Path, folder: Path) -> bool:
    """Blind to letter case, as some file systems are."""
    return f"{path}/".casefold().startswith(f"{folder}/".casefold())

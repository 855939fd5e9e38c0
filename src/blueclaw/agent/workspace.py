"""The folder that the agent works in, and the things in it that are not the agent's."""

import hashlib
import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from blueclaw.agent.git import Repository, find_repository, git_config
from blueclaw.agent.watching import UNWATCHED, FileStamp, FolderWatcher, stamp_of
from blueclaw.config.paths import CONFIG_FILE, DEFAULT_WORKSPACE, ENV_FILE, resolved, user_folder
from blueclaw.errors import UsageError

ENV_TEMPLATES = (".example", ".sample", ".template", ".dist")


class OutOfBounds(Exception):
    """A path that the agent may not use."""


class SeenFiles:
    """How much of each file the model has seen, as the file is now."""

    def __init__(self) -> None:
        self.required = True  # before a file is replaced
        self._lines: dict[Path, tuple[FileStamp | None, float]] = {}

    def note(self, path: Path, stamp: FileStamp | None, first: int = 1, last: float = float("inf")) -> None:
        """Note that these lines were shown. By default that is all of them."""
        noted, known = self._lines.get(path, (None, 0))
        known = known if noted == _content_stamp(stamp) else 0
        self._lines[path] = _content_stamp(stamp), max(known, last) if first <= known + 1 else known

    def has_all_of(self, path: Path) -> bool:
        """Say whether every line was shown since the file last changed."""
        return self._lines.get(path) == (_content_stamp(stamp_of(path)), float("inf"))

    def clear(self) -> None:
        """Forget everything, for a new conversation."""
        self._lines.clear()


class Workspace:
    """Decides which paths the agent may read and write, for the file tools and the sandbox alike."""

    def __init__(
        self,
        root: Path,
        project: Path,
        data_home: Path,
        is_scratch: bool = False,
        cwd: Path | None = None,
        granted: Iterable[Path] = (),
        copy_of: Path | None = None,
    ) -> None:
        """A scratch workspace holds only what was put there for the agent. `granted` may be read despite its name."""
        if root == data_home:
            raise UsageError(f"The workspace cannot be the data folder, {data_home}. Choose another with -w.")
        try:
            root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot use {root} as the workspace: {error.strerror}.") from None
        self.root, self.project, self.data_home, self.is_scratch = root, project, data_home, is_scratch
        self.holds_project = project.is_relative_to(root)
        self.repository = None if is_scratch else _repository_of(root)
        self.top = self.repository.root if self.repository else root  # all of this may be read
        # Where commands and relative paths start:
        self.cwd = cwd if cwd and self.repository and self.top == root and cwd.is_relative_to(root) else root
        self.also_readable: list[Path] = []
        self.copy_of = copy_of  # the workspace that a fork's is a copy of
        self.seen = SeenFiles()
        self._granted = frozenset(granted)
        self._config_at_start = [root / CONFIG_FILE] if not is_scratch and (root / CONFIG_FILE).exists() else []
        self._own_env_files: dict[Path, FileStamp | None] = {}  # None while a step is writing one
        self._tracked: dict[tuple[Path, FileStamp | None], bool] = {}
        self._watcher = FolderWatcher(str(self.top), lambda name: is_env_file(name) or name == ".git")
        self._lock = threading.Lock()

    @property
    def is_users_repository(self) -> bool:
        """Whether it is in a repository, other than one that the agent may have made in the default workspace."""
        return self.repository is not None and not self.root.is_relative_to(resolved(DEFAULT_WORKSPACE, self.root))

    def writable(self) -> list[Path]:
        """List the folders that commands may change: the workspace, and its repository's data."""
        common = [self.repository.common_dir] if self.repository else []
        return [self.root, *(folder for folder in common if not folder.is_relative_to(self.root))]

    @cached_property
    def settings_files(self) -> list[Path]:
        """The paths in the workspace from which blueclaw takes settings. The agent may not create them."""
        if not self.holds_project:
            return []
        folders = {self.project, self.cwd, *(folder for folder in self.cwd.parents if folder.is_relative_to(self.root))}
        return [folder / name for folder in sorted(folders) for name in (CONFIG_FILE, ENV_FILE)]

    def env_files(self) -> tuple[list[Path], list[Path]]:
        """Return the .env files that are the user's secret, and the others."""
        if self.is_scratch:
            return [], []
        with self._lock:
            self._watcher.look()
            found = [self.top / path for path in sorted(self._watcher.files) if os.path.basename(path) != ".git"]
            return self._split_env_files(found)

    def hidden(self, secret_env_files: list[Path] | None = None) -> list[Path]:
        """List the paths that are neither read nor written. Some may not exist."""
        secret = self.env_files()[0] if secret_env_files is None else secret_env_files
        return sorted({*secret, *self._blueclaws_own})

    def without_hidden(self, paths: Iterable[str]) -> list[str]:
        """Return those of these paths, from the root, that are not hidden."""
        hidden = tuple(f"{path.relative_to(self.root)}/" for path in self.hidden() if self.root in path.parents)
        return [path for path in paths if not f"{path}/".startswith(hidden)]

    def frozen(self) -> list[Path]:
        """List the paths that are read, but never written. Some may not exist."""
        configs = [path for path in self.settings_files if path.name == CONFIG_FILE]
        paths = dict.fromkeys([*configs, *self._config_at_start, *self.git_controls])
        return [_real(path) if os.path.islink(path) else path for path in paths]

    @cached_property
    def git_controls(self) -> list[Path]:
        """The paths by which git could be made to run a program outside the sandbox. Some may not exist."""
        paths = self._controls_of_repository()
        # Outside the project, a repository that the agent makes in this conversation is its own.
        for folder in sorted({self.root, self.project}) if self.holds_project else ():
            if not (self.repository and self.repository.root == folder):
                paths += [folder / ".git" / name for name in ("config", "hooks", "commondir")]
        return paths

    def resolve(self, name: str, write: bool = False, quickly: bool = False) -> Path:
        """Return the real path for a name that the model gave, or raise OutOfBounds.

        With `quickly`, only the .env files beside the path and the project's are considered.
        """
        path = _real(self.cwd / os.path.expanduser(name))
        allowed = [self.root] if write else [self.top, *self.also_readable]
        if not any(path.is_relative_to(folder) for folder in allowed):
            raise OutOfBounds(f"{name} is outside the workspace.")
        secret = None
        if quickly:
            with self._lock:
                secret, _ = self._split_env_files(
                    [own for own in (path, self.project / ENV_FILE) if is_env_file(own.name)]
                )
        if any(_inside(path, hidden) and not self.root.is_relative_to(hidden) for hidden in self.hidden(secret)):
            raise OutOfBounds(f"{name} is private to the user.")
        if write:
            steers_git = any(part in f"{path}/".casefold() for part in ("/.git/hooks/", "/.git/commondir/"))
            absent = [own for own in self.settings_files if not own.exists()]
            if steers_git or any(_inside(path, frozen) for frozen in (*self.frozen(), *absent)):
                raise OutOfBounds(f"{name} is the user's to change, not the agent's.")
        return path

    def tracked_despite_name(self) -> list[str]:
        """List the folders that are named like dependencies or caches, but in which git tracks files."""
        listed = self.repository.run("ls-files", "-z", "--", str(self.root)) if self.repository else None
        names = "|".join(map(re.escape, UNWATCHED))
        text = f"\0{os.fsdecode(listed or b'')}"
        found = {
            text[text.rfind("\0", 0, match.end()) + 1 : match.end()]
            for match in re.finditer(f"[\0/](?:{names})/", text)
        }
        return sorted(f"{self.top}/{folder}" for folder in found)

    def begin_own_write(self, path: Path) -> bool:
        """Note that a step is about to write an .env file. False if the file is the user's secret."""
        with self._lock:
            if not self.is_scratch and self._split_env_files([path])[0]:
                return False
            self._own_env_files[path] = None
            return True

    def end_own_write(self, path: Path) -> None:
        """Note that the step has ended. The file stays the agent's own until anyone else changes it."""
        with self._lock:
            self._own_env_files.pop(path, None)
            if stamp := stamp_of(path):
                self._own_env_files[path] = stamp

    def close(self) -> None:
        """Stop watching for .env files."""
        with self._lock:
            self._watcher.close()

    @cached_property
    def _blueclaws_own(self) -> list[Path]:
        """The data folder, the user's settings, and the project's keys where they lie outside the workspace."""
        keys = self.project / ENV_FILE
        outside = [] if keys.is_relative_to(self.top) or keys.is_dir() else [keys]
        users = [user_folder() / name for name in (CONFIG_FILE, ENV_FILE)]
        return [_real(path) for path in (self.data_home, *users, *outside)]

    def _controls_of_repository(self) -> list[Path]:
        if not self.repository:
            return [self.root / ".git"] if not self.is_scratch and (self.root / ".git").is_file() else []
        settings = git_config(self.repository, self.top)
        hooks = [resolved(setting.value, self.top) for setting in settings if setting.key == "core.hookspath"]
        named = {*hooks[-1:], *(setting.file for setting in settings)}
        with self._lock:
            self._watcher.look()
            named |= {self.top / path for path in self._watcher.files if os.path.basename(path) == ".git"}
        return sorted({*self.repository.controls(), *(path for path in named if self.root in path.parents)})

    def _split_env_files(self, paths: list[Path]) -> tuple[list[Path], list[Path]]:
        stamps = {path: stamp_of(path) for path in paths if os.path.isfile(path)}
        users = [
            path
            for path, stamp in stamps.items()
            if self._own_env_files.get(path, False) not in (None, stamp) and _real(path) not in self._granted
        ]
        if new := [path for path in users if (path, stamps[path]) not in self._tracked]:
            tracked = self._tracked_among(new)
            self._tracked |= {(path, stamps[path]): path in tracked for path in new}
        secret = [path for path in users if not self._tracked[path, stamps[path]]]
        return [_real(path) for path in secret], [path for path in stamps if path not in secret]

    def _tracked_among(self, paths: list[Path]) -> set[Path]:
        """Return those .env files that git tracks, and that are therefore no secret.

        The agent can put any name into git's index. So a file that was ever untracked counts only while git has its
        very content. One with blueclaw's own keys never counts.
        """
        by_repository: dict[Repository, list[Path]] = {}
        for path in paths:
            if not path.is_symlink() and (repository := find_repository(path.parent)):
                by_repository.setdefault(repository, []).append(path)
        in_index = {}
        for repository, inside in by_repository.items():
            for entry in repository.paths("ls-files", "-z", "--stage", "--", *map(str, inside)):
                in_index[repository.root / entry.partition("\t")[2]] = repository, entry.split()[1]
        tracked = set()
        for path in paths:
            mark = self.data_home / "untracked" / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
            if path not in in_index:
                with suppress(OSError):
                    mark.parent.mkdir(mode=0o700, exist_ok=True)
                    mark.touch()
            elif not (path in self.settings_files and _has_model_key(path)):
                repository, blob = in_index[path]
                if not mark.exists() or repository.run("hash-object", "--", str(path)) == f"{blob}\n".encode():
                    mark.unlink(missing_ok=True)
                    tracked.add(path)
        return tracked


def is_env_file(name: str) -> bool:
    """Say whether a file of this name may hold secrets: `.env` or `.env.*`, other than an example."""
    return (name == ENV_FILE or name.startswith(f"{ENV_FILE}.")) and not name.endswith(ENV_TEMPLATES)


def _content_stamp(stamp: FileStamp | None) -> FileStamp | None:
    """Return a stamp without the fields that chmod changes."""
    return stamp and stamp._replace(mode=0, touched=0)


def _repository_of(root: Path) -> Repository | None:
    """Return a folder's repository. A subfolder belongs to it only if git tracks files there."""
    repository = find_repository(root)
    if repository and repository.root != root and not repository.run("ls-files", "--", str(root)):
        return None
    return repository


def _has_model_key(path: Path) -> bool:
    from blueclaw.config.env_file import read_env_file

    with suppress(UsageError):
        return not read_env_file(path)[0].keys().isdisjoint(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"))
    return True


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _inside(path: Path, folder: Path) -> bool:
    """Say whether a path is a folder or lies in it, blind to letter case as some file systems are."""
    return f"{path}/".casefold().startswith(f"{folder}/".casefold())

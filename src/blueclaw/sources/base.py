"""The interface behind which each agent's history is found and read."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, field

from blueclaw.record.events import Batch, Event
from blueclaw.record.messages import Json

if TYPE_CHECKING:
    from blueclaw.sources.hooks import Hooks
    from blueclaw.sources.live import LiveConversation


class Unreadable(Exception):
    """A whole file cannot be read. The message says why."""


class ReadResult(Struct):
    """The events from part of a file, what in it could not be used, and where to go on from."""

    batch: Batch = {}
    damaged: int = 0
    unknown: Counter[str] = field(default_factory=Counter)  # rows by their type
    restores: bool = False  # it is an export, and to import one is to ask for its run, even if that was purged
    cursor: Struct | None = None  # comes back to `read` encoded as MessagePack

    def add(self, key: str, *events: Event) -> None:
        """Add events to the run that has this key."""
        self.batch.setdefault(key, []).extend(events)


class Model(Protocol):
    """A model as a test names it."""

    @property
    def provider(self) -> str: ...

    @property
    def model_id(self) -> str: ...


class AgentSource(ABC):
    """One agent: where it keeps its history, how to read that, and which of its conversations are open.

    Every command may load these, so a subclass imports its reader only when it reads.
    """

    name: str  # as in `--source`
    title: str  # as people write it
    endings: tuple[str, ...] = (".jsonl",)  # of its files' names
    project_files: tuple[str, ...] = ()  # a project's files and folders of instructions that the agent reads
    version = 1  # raise it when the reader's events change, and files that were imported are read again

    @abstractmethod
    def roots(self) -> list[Path]:
        """Return the folders that hold the history, whether or not they exist."""

    @abstractmethod
    def read(self, path: Path, cursor: bytes | None) -> Iterator[ReadResult]:
        """Translate what a file has gained since `cursor`, a few megabytes at a time.

        Event ids must derive from the agent's own ids, so that reading twice adds nothing.
        """

    def files(self) -> Iterator[str]:
        """Yield the history's files, each conversation before its subagents."""
        for root in self.roots():
            yield from files_under(root, self.endings)

    def files_of(self, path: str) -> list[str]:
        """Return a conversation's file, followed by those of its subagents."""
        return [path]

    def stamp(self, path: str) -> str:
        """Return a text that changes whenever the file does. Raises OSError if there is no such file."""
        return stamp_of(path)

    def recognises(self, path: Path, row: Json) -> bool:
        """Tell whether a file that the user names is this agent's, from one of its first rows, or an empty one."""
        return False

    def checkout_of(self, path: str) -> str | None:
        """Return the folder that a conversation began in, if a quick look shows that git knew it."""
        return None

    def headless_command(
        self, prompt: str, options: list[str], model: Model | None, resume: str | None
    ) -> list[str] | None:
        """Return the command that runs one prompt in the present folder and exits, for `blueclaw test`.

        The prompt is also on its standard input. `options` are the user's, and `resume` is a session id.
        """
        return None

    def read_conversation(self, path: Path, session_id: str, cursor: bytes | None) -> Iterator[ReadResult]:
        """Read one conversation. Override this where a file holds many."""
        return self.read(path, cursor)

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        """Return the conversations that are open now. `known` has the files of those that were open before."""
        return ()

    def live_paths(self) -> list[str]:
        """Return files or folders that change when a conversation opens, so that `watch` sees it at once."""
        return []

    def hooks(self) -> Hooks | None:
        """Return the agent's hooks: `HOOKS()` from the module `hooks` beside this source's own, if there is one."""
        from importlib import import_module, util

        package = type(self).__module__.rpartition(".")[0]
        found = import_module(f"{package}.hooks") if package and util.find_spec(f"{package}.hooks") else None
        return found.HOOKS() if found and hasattr(found, "HOOKS") else None


def stamp_of(path: str) -> str:
    """Return a file's size and time of change."""
    stat = os.stat(path)
    if not S_ISREG(stat.st_mode):  # to open a pipe would be to wait for ever
        raise Unreadable("this folder cannot be listed" if S_ISDIR(stat.st_mode) else "not a regular file")
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def files_under(root: Path | str, endings: tuple[str, ...]) -> Iterator[str]:
    """Yield the files below a folder that have these endings, and any folder that cannot be listed."""
    return _files_under(os.path.abspath(root), endings, set())


def _files_under(folder: str, endings: tuple[str, ...], linked: set[str]) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            # Claude Code's older versions keep subagents, `agent-*`, beside the conversations that they belong to.
            entries = sorted(listing, key=lambda entry: (entry.name.startswith("agent-"), entry.name))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        yield folder
        return
    folders = []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and _leads_elsewhere(entry.path, linked)):
            folders.append(entry.path)
        elif entry.name.lower().endswith(endings) and not entry.name.endswith(".meta.json"):
            yield entry.path
    for inner in folders:
        if not inner.endswith("/tool-results"):  # where Claude Code saves long outputs
            yield from _files_under(inner, endings, linked)


def _leads_elsewhere(link: str, linked: set[str]) -> bool:
    """Tell whether a link names a folder that is not above it and has not been entered through another link."""
    target = os.path.realpath(link)
    if target in linked or not os.path.isdir(target) or Path(link).parent.resolve().is_relative_to(target):
        return False
    linked.add(target)
    return True


def folder_from(variable: str, default: str) -> Path:
    """Return the folder that an environment variable names, or else the default."""
    return Path(os.environ.get(variable) or default).expanduser()


def unless_chosen(options: list[str], choices: tuple[str, ...], default: list[str]) -> list[str]:
    """Return a command's default options, unless the user's own have one of these choices."""
    return [] if any(option.partition("=")[0] in choices for option in options) else default

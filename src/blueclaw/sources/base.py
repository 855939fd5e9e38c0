"""The interface behind which each agent's history is found and read."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from blueclaw.record.events import Batch, Event
from blueclaw.record.messages import Json

if TYPE_CHECKING:
    from blueclaw.sources.live import LiveConversation


class Unreadable(Exception):
    """A whole file cannot be read. The message says why."""


class ReadResult(Struct):
    """The events from part of a file, what in it could not be used, and where to go on from."""

    batch: Batch = {}
    damaged: int = 0
    unknown: Counter[str] = field(default_factory=Counter)  # rows by their type
    cursor: Struct | None = None  # comes back to `read` encoded as MessagePack

    def add(self, key: str, *events: Event) -> None:
        """Add events to the run that has this key."""
        self.batch.setdefault(key, []).extend(events)


class AgentSource(ABC):
    """One agent: where it keeps its history, how to read that, and which of its conversations are open.

    Every command may load these, so a subclass imports its reader only when it reads.
    """

    name: str  # as in `--source`
    title: str  # as people write it
    version = 1  # raise it when the reader's events change, and files that were imported are read again

    @abstractmethod
    def roots(self) -> list[Path]:
        """Return the files or folders that hold the history, whether or not they exist."""

    @abstractmethod
    def read(self, path: Path, cursor: bytes | None) -> Iterator[ReadResult]:
        """Translate what a file has gained since `cursor`, a few megabytes at a time.

        Event ids must derive from the agent's own ids, so that reading twice adds nothing.
        """

    def files(self) -> Iterator[str]:
        """Yield the history's files, each conversation before its subagents."""
        for root in self.roots():
            yield from files_under(root, (".jsonl",))

    def files_of(self, path: str) -> list[str]:
        """Return a conversation's file, followed by those of its subagents."""
        return [path]

    def stamp(self, path: str) -> str:
        """Return a text that changes whenever the file does. Raises OSError if there is no such file."""
        return stamp_of(path)

    def recognises(self, path: Path, row: Json) -> bool:
        """Tell whether a file that the user names is this agent's, from one of its first rows, or an empty one."""
        return False

    def read_conversation(self, path: Path, session_id: str, cursor: bytes | None) -> Iterator[ReadResult]:
        """Read one conversation. Override this where a file holds many."""
        return self.read(path, cursor)

    def read_end(self, path: Path, offset: int) -> Iterator[ReadResult]:
        """Read a file from about this byte on, for a quick first look at a long one. A source need not be able to."""
        return iter(())

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        """Return the conversations that are open now. `known` has the files of those that were open before."""
        return ()

    def live_paths(self) -> list[str]:
        """Return files or folders that change when a conversation opens, so that `watch` sees it at once."""
        return []


def stamp_of(path: str) -> str:
    """Return a file's size and time of change."""
    stat = os.stat(path)
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def files_under(root: Path | str, endings: tuple[str, ...]) -> Iterator[str]:
    """Yield `root` if it is a file, or else the files below it with these endings. Linked folders are not entered."""
    top = os.path.abspath(root)
    if os.path.isfile(top):
        yield top
    for folder, folders, names in os.walk(top):
        # Claude Code saves long outputs in `tool-results`, and older versions keep `agent-*` beside their parents.
        folders[:] = sorted(name for name in folders if name != "tool-results")
        for name in sorted(names, key=lambda name: (name.startswith("agent-"), name)):
            if name.lower().endswith(endings) and not name.endswith(".meta.json"):
                yield f"{folder}/{name}"


def folder_from(variable: str, default: str) -> Path:
    """Return the folder that an environment variable names, or else the default."""
    return Path(os.environ.get(variable) or default).expanduser()

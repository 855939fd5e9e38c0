"""Where OpenCode keeps its history."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.record.clock import MILLISECOND, SECOND
from blueclaw.record.messages import Json
from blueclaw.sources.base import AgentSource, Model, ReadResult, Unreadable, folder_from
from blueclaw.sources.sqlite import database_stamp, is_database, opened_database

if TYPE_CHECKING:
    from blueclaw.sources.live import Client, LiveConversation, Saved

SOURCE = "opencode"


class OpenCode(AgentSource):
    """One SQLite database for all conversations."""

    name, title = SOURCE, "OpenCode"
    endings = ("opencode.db",)
    project_files = ("AGENTS.md", "CLAUDE.md", ".opencode/skills", ".agents/skills")

    def roots(self) -> list[Path]:
        folder = folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode"
        chosen = os.environ.get("OPENCODE_DB")
        return [folder, folder / chosen] if chosen else [folder]

    def files(self) -> Iterator[str]:
        folder, *chosen = self.roots()
        # Each release channel has a database of its own.
        found = [*sorted(folder.glob("opencode*.db")), *filter(os.path.exists, chosen)]
        return iter(dict.fromkeys(map(os.path.abspath, found)))

    def stamp(self, path: str) -> str:
        return database_stamp(path)

    def recognises(self, path: Path, row: Json) -> bool:
        return not row and is_database(path, tables=("session", "message", "part"))

    def read(self, path: Path, cursor: bytes | None) -> Iterator[ReadResult]:
        from blueclaw.sources.opencode.reader import read

        return read(path, cursor)

    def read_conversation(self, path: Path, session_id: str, cursor: bytes | None) -> Iterator[ReadResult]:
        from blueclaw.sources.opencode.reader import read

        return read(path, cursor, only=session_id)

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["opencode", "run", *(["--session", resume] if resume else [])]
        return [*command, *(["--model", f"{model.provider}/{model.model_id}"] if model else []), *options]

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        from blueclaw.sources.live import by_folder

        return by_folder("opencode", self._saved) if any(map(os.path.exists, self.roots())) else ()

    def live_paths(self) -> list[str]:
        return [str(self.roots()[0]), *(f"{path}{ending}" for path in self.files() for ending in ("", "-wal"))]

    def _saved(self, client: Client) -> Iterator[Saved]:
        from blueclaw.sources.live import Saved

        sql = "SELECT id, time_created, time_updated FROM session WHERE directory = ? AND time_updated >= ?"
        sql += " AND parent_id IS NULL"
        for path in self.files():
            with suppress(Unreadable), opened_database(Path(path)) as database:
                for id, made, written in database.execute(sql, (client.cwd, (client.started - SECOND) // MILLISECOND)):
                    yield Saved(id, path, client.cwd, made * MILLISECOND, written * MILLISECOND)

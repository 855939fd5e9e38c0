"""Where Gemini CLI keeps its history."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.record import clock
from blueclaw.record.messages import Json
from blueclaw.sources.base import Model, ReadResult, files_under, folder_from, unless_chosen
from blueclaw.sources.jsonl import BAD_DATA, JsonLinesSource, LineReader

if TYPE_CHECKING:
    from blueclaw.sources.live import Client, LiveConversation, Saved

SOURCE = "gemini-cli"


def project_of(folder: Path) -> str | None:
    """Return the project whose conversations are kept in this folder."""
    with suppress(OSError):
        return (folder / ".project_root").read_text(errors="replace").strip()
    return None


class GeminiCli(JsonLinesSource):
    """A folder a project, with one file a conversation, and its subagents' in a folder named by its id."""

    name, title = SOURCE, "Gemini CLI"
    endings = (".jsonl", ".json")  # older versions write a whole conversation as one document
    project_files = ("GEMINI.md", ".gemini/skills", ".agents/skills")

    def roots(self) -> list[Path]:
        return [folder_from("GEMINI_CLI_HOME", "~") / ".gemini/tmp"]

    def files(self) -> Iterator[str]:
        for chats in sorted(self.roots()[0].glob("*/chats")):
            yield from files_under(chats, self.endings)

    def files_of(self, path: str) -> list[str]:
        folder, name = os.path.split(path)
        if not name.startswith("session-"):
            return [path]
        short_id = name.partition(".")[0].rpartition("-")[2]
        own = [inner for inner in sorted(Path(folder).glob("????????-*/")) if inner.name.startswith(short_id)]
        return [path, *(file for inner in own for file in files_under(inner, self.endings))]

    def recognises(self, path: Path, row: Json) -> bool:
        is_document = path.suffix == ".json" and path.name.startswith("session-") and path.parent.name == "chats"
        return is_document or ("sessionId" in row and "projectHash" in row)

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.gemini_cli.reader import GeminiChat

        return GeminiChat.of(path)

    def read(self, path: Path, cursor: bytes | None) -> Iterator[ReadResult]:
        if path.suffix != ".json":
            return super().read(path, cursor)
        from blueclaw.sources.gemini_cli.reader import read_document

        return read_document(path)

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["gemini", "--skip-trust", *(["--resume", resume] if resume else [])]
        command += unless_chosen(options, ("--approval-mode", "--yolo", "-y"), ["--approval-mode", "auto_edit"])
        return [*command, *(["--model", model.model_id] if model else []), *options]

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        from blueclaw.sources.live import by_folder

        return by_folder("gemini", self._saved) if self.roots()[0].is_dir() else ()

    def live_paths(self) -> list[str]:
        return [str(folder) for root in self.roots() for folder in (root, *root.glob("*/chats"))]

    def _saved(self, client: Client) -> Iterator[Saved]:
        from blueclaw.sources.live import Saved, stamp

        folders = (folder for folder in self.roots()[0].iterdir() if project_of(folder) == client.cwd)
        for path in (path for folder in folders for path in folder.glob("chats/session-*.jsonl")):
            if (written := stamp(path).written) >= client.started - clock.SECOND:
                with suppress(OSError, *BAD_DATA), path.open("rb") as file:
                    heading = json.loads(file.readline(100_000))
                    made = clock.from_datetime(datetime.fromisoformat(heading["startTime"]))
                    yield Saved(str(heading["sessionId"]), str(path), client.cwd, made, written)

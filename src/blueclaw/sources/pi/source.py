"""Where pi keeps its history."""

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
from blueclaw.sources.base import Model, folder_from
from blueclaw.sources.jsonl import BAD_DATA, JsonLinesSource, LineReader

if TYPE_CHECKING:
    from blueclaw.sources.live import Client, LiveConversation, Saved

SOURCE = "pi"


class Pi(JsonLinesSource):
    """A folder a project, with one file a conversation."""

    name, title = SOURCE, "pi"
    project_files = ("AGENTS.md", "CLAUDE.md", ".pi/skills", ".agents/skills")

    def roots(self) -> list[Path]:
        usual = folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
        return list(dict.fromkeys([folder_from("PI_CODING_AGENT_SESSION_DIR", str(usual)), usual]))

    def recognises(self, path: Path, row: Json) -> bool:
        return row.get("type") == "session" and "cwd" in row and "id" in row

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.pi.reader import PiSession

        return PiSession()

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["pi", "--print", *(["--session", resume] if resume else [])]
        return [*command, *(["--model", f"{model.provider}/{model.model_id}"] if model else []), *options]

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        from blueclaw.sources.live import by_folder

        return by_folder("pi", self._saved) if any(map(os.path.isdir, self.roots())) else ()

    def live_paths(self) -> list[str]:
        return [str(folder) for root in self.roots() for folder in (root, *root.glob("*/"))]

    def _saved(self, client: Client) -> Iterator[Saved]:
        from blueclaw.sources.live import Saved, stamp

        own = f"--{client.cwd.lstrip('/').replace('/', '-').replace(':', '-')}--"
        for path in (path for root in self.roots() for folder in (root, root / own) for path in folder.glob("*.jsonl")):
            if (written := stamp(path).written) >= client.started - clock.SECOND:
                with suppress(OSError, *BAD_DATA), path.open("rb") as file:
                    heading = json.loads(file.readline(100_000))
                    made = clock.from_datetime(datetime.fromisoformat(heading["timestamp"]))
                    yield Saved(str(heading["id"]), str(path), str(heading["cwd"]), made, written)

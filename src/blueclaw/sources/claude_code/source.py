"""Where Claude Code keeps its history."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.record.messages import Json
from blueclaw.sources.base import Model, files_under, unless_chosen
from blueclaw.sources.jsonl import JsonLinesSource, LineReader

if TYPE_CHECKING:
    from blueclaw.sources.live import LiveConversation

SOURCE = "claude-code"


def config_folders() -> list[Path]:
    """Return Claude Code's own folders. It uses the first, and older versions may have used the others."""
    chosen = [folder.strip() for folder in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if folder.strip()]
    return [Path(folder).expanduser() for folder in chosen or ["~/.claude", "~/.config/claude"]]


class ClaudeCode(JsonLinesSource):
    """One transcript a conversation, with a folder of subagents' transcripts beside it."""

    name, title, version = SOURCE, "Claude Code", 3
    endings = (".jsonl", ".jsonl.record")
    project_files = ("CLAUDE.md", ".claude/skills")

    def roots(self) -> list[Path]:
        return [folder / "projects" for folder in config_folders()]

    def files_of(self, path: str) -> list[str]:
        if not path.endswith(".jsonl"):
            return [path]
        found = [path, *files_under(f"{path.removesuffix('.jsonl')}/subagents", self.endings)]
        folder, own_name = os.path.split(path)
        with suppress(OSError):
            # Versions before 2.1 keep every conversation's subagents in its folder.
            for name in sorted(name for name in os.listdir(folder) if name.startswith("agent-")):
                with suppress(OSError, ValueError):
                    if f"{_session_of(f'{folder}/{name}')}.jsonl" == own_name:
                        found.append(f"{folder}/{name}")
        return found

    def recognises(self, path: Path, row: Json) -> bool:
        marked = any(name in row for name in ("sessionId", "parentUuid", "leafUuid", "snapshot"))
        return marked and isinstance(row.get("type"), str)

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["claude", "--print", *(["--resume", resume] if resume else [])]
        command += unless_chosen(
            options, ("--permission-mode", "--dangerously-skip-permissions"), ["--permission-mode", "acceptEdits"]
        )
        return [*command, *(["--model", model.model_id] if model else []), *options]

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        from blueclaw.sources.claude_code.live import live

        return live(known)

    def live_paths(self) -> list[str]:
        from blueclaw.sources.claude_code.live import live_paths

        return live_paths()

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.claude_code.reader import ClaudeTranscript

        return ClaudeTranscript.of(path)


@lru_cache(maxsize=10_000)
def _session_of(path: str) -> str:
    """Return the conversation that a subagent's file names. Raises ValueError, which is not cached, if none."""
    with open(path, "rb") as file:
        found = re.search(rb'"sessionId": ?"([\w-]+)"', file.read(5000))
    if not found:
        raise ValueError("no session id")
    return found[1].decode()

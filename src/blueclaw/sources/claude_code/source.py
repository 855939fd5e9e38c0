"""Where Claude Code keeps its history."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from blueclaw.record.messages import Json
from blueclaw.sources.base import Model, files_under, unless_chosen
from blueclaw.sources.jsonl import JsonLinesSource, LineReader

SOURCE = "claude-code"
ENDINGS = (".jsonl", ".jsonl.record")


def config_folders() -> list[Path]:
    """Return Claude Code's own folders. It uses the first, and older versions may have used the others."""
    chosen = [folder.strip() for folder in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if folder.strip()]
    return [Path(folder).expanduser() for folder in chosen or ["~/.claude", "~/.config/claude"]]


class ClaudeCode(JsonLinesSource):
    """One transcript a conversation, with a folder of subagents' transcripts beside it."""

    name, title, version = SOURCE, "Claude Code", 2
    project_files = ("CLAUDE.md", ".claude/skills")

    def roots(self) -> list[Path]:
        return [folder / "projects" for folder in config_folders()]

    def files(self) -> Iterator[str]:
        for root in self.roots():
            yield from files_under(root, ENDINGS)

    def files_of(self, path: str) -> list[str]:
        if not path.endswith(".jsonl"):
            return [path]
        found = [path, *files_under(f"{path.removesuffix('.jsonl')}/subagents", ENDINGS)]
        for file in sorted(Path(path).parent.glob("agent-*.jsonl")):  # where versions before 2.1 keep subagents
            with suppress(OSError, ValueError):
                if _session_of(file) == Path(path).stem:
                    found.append(str(file))
        return found

    def recognises(self, path: Path, row: Json) -> bool:
        marked = any(name in row for name in ("sessionId", "parentUuid", "leafUuid", "snapshot"))
        return marked and isinstance(row.get("type"), str)

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        command = ["claude", "--print", *(["--resume", resume] if resume else [])]
        command += unless_chosen(options, ("--permission-mode", "--dangerously-skip-permissions"), ["--permission-mode", "acceptEdits"])
        return [*command, *(["--model", model.model_id] if model else []), *options]

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.claude_code.reader import ClaudeTranscript

        return ClaudeTranscript.of(path)


@lru_cache(maxsize=10_000)
def _session_of(path: Path) -> str:
    """Return the conversation that a subagent's file names. Raises ValueError, which is not cached, if none."""
    with path.open("rb") as file:
        found = re.search(rb'"sessionId": ?"([\w-]+)"', file.read(5000))
    if not found:
        raise ValueError("no session id")
    return found[1].decode()

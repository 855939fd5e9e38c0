"""Finds the files to import."""

import os
from collections.abc import Iterator
from pathlib import Path

TRANSCRIPTS = (".jsonl", ".jsonl.record")
ANY_FORMAT = (*TRANSCRIPTS, ".jsonl.zst", ".db", ".json", ".ndjson", ".pb", ".binpb")


def claude_folders() -> list[Path]:
    """Claude Code's own folders. It uses the first, and older versions may have used the others."""
    chosen = [folder.strip() for folder in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if folder.strip()]
    return [Path(folder).expanduser() for folder in chosen or ["~/.claude", "~/.config/claude"]]


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()


def history_folders() -> list[Path]:
    """Where Claude Code and Codex keep their transcripts."""
    codex = codex_folder()
    return [*(folder / "projects" for folder in claude_folders()), codex / "sessions", codex / "archived_sessions"]


def files_in(path: Path, endings: tuple[str, ...]) -> Iterator[str]:
    """A session comes before its subagents, even when only its own file is named."""
    top = os.path.abspath(path)
    if not path.is_dir():
        yield from [top] if path.exists() else []
        top, endings = os.path.join(top.removesuffix(".jsonl"), "subagents"), TRANSCRIPTS
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name != "tool-results")
        for name in sorted(names, key=lambda name: (name.startswith("agent-"), name)):
            if name.lower().endswith(endings) and not name.endswith(".meta.json"):
                yield os.path.join(folder, name)

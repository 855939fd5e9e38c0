"""Where Codex keeps its history."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.record.messages import Json
from blueclaw.sources.base import Model, folder_from, unless_chosen
from blueclaw.sources.jsonl import JsonLinesSource, LineReader

if TYPE_CHECKING:
    from blueclaw.sources.live import LiveConversation

SOURCE = "codex"
ROW_TYPES = (
    "session_meta",
    "turn_context",
    "event_msg",
    "response_item",
    "compacted",
    "world_state",
    "token_usage_record",
    "inter_agent_communication",
    "inter_agent_communication_metadata",
)
HEADING_BYTES = 4000


def home_folder() -> Path:
    """Return Codex's own folder."""
    return folder_from("CODEX_HOME", "~/.codex")


class Codex(JsonLinesSource):
    """One rollout a conversation, and one for each subagent."""

    name, title, version = SOURCE, "Codex", 3
    endings = (".jsonl", ".jsonl.zst")
    project_files = ("AGENTS.md", ".agents/skills", ".codex/skills")

    def roots(self) -> list[Path]:
        return [home_folder() / "sessions", home_folder() / "archived_sessions"]

    def files_of(self, path: str) -> list[str]:
        if not os.path.basename(path).startswith("rollout-"):
            return [path]
        # Files are named by their time and their thread's id, in a folder a day.
        found, threads = [path], {_thread_of(path)}
        top, *own = path.rsplit("/", 4)
        for file in _later_files(top, own) if len(own) == 4 and own[0].isdecimal() else ():
            with suppress(OSError, ValueError):
                if _parent_thread(file) in threads:
                    found.append(file)
                    threads.add(_thread_of(file))
        return found

    def recognises(self, path: Path, row: Json) -> bool:
        return row.get("type") in ROW_TYPES and "payload" in row

    def headless_command(self, prompt: str, options: list[str], model: Model | None, resume: str | None) -> list[str]:
        modes = ("--sandbox", "-s", "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox")
        command = [
            "codex",
            "exec",
            "--skip-git-repo-check",
            *unless_chosen(options, modes, ["--sandbox", "workspace-write"]),
        ]
        command += [*(["--model", model.model_id] if model else []), *options]
        return [*command, *(["resume", resume] if resume else []), "-"]

    def live(self, known: Sequence[str]) -> Iterable[LiveConversation]:
        from blueclaw.sources.codex.live import live

        return live(known)

    def live_paths(self) -> list[str]:
        from blueclaw.sources.codex.live import live_paths

        return live_paths()

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.codex.reader import CodexRollout

        return CodexRollout.midway() if midway else CodexRollout()


def _thread_of(path: str) -> str:
    return path.removesuffix(".zst").removesuffix(".jsonl")[-36:]


def _later_files(folder: str, first: list[str]) -> Iterator[str]:
    """Yield the rollouts from the one whose year, month, day and name are `first` on."""
    with suppress(OSError):
        for name in sorted(name for name in os.listdir(folder) if name >= first[0]):
            if len(first) > 1:
                yield from _later_files(f"{folder}/{name}", first[1:] if name == first[0] else [""] * (len(first) - 1))
            elif name.endswith(".jsonl"):
                yield f"{folder}/{name}"


@lru_cache(maxsize=10_000)
def _parent_thread(path: str) -> str | None:
    """Return the thread that a rollout is a subagent of. Raises ValueError, which is not cached, while it is empty."""
    with open(path, "rb") as file:
        heading = file.readline(HEADING_BYTES)
    if not heading:
        raise ValueError("nothing is written yet")
    found = re.search(rb'"parent_thread_id": ?"([\w-]+)"', heading)
    return found[1].decode() if found else None

"""Where Codex keeps its history."""

from pathlib import Path

from blueclaw.record.messages import Json
from blueclaw.sources.base import folder_from
from blueclaw.sources.jsonl import JsonLinesSource, LineReader

SOURCE = "codex"
ROW_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "compacted", "world_state")


def home_folder() -> Path:
    """Return Codex's own folder."""
    return folder_from("CODEX_HOME", "~/.codex")


class Codex(JsonLinesSource):
    """One rollout a conversation, and one for each subagent."""

    name, title = SOURCE, "Codex"

    def roots(self) -> list[Path]:
        return [home_folder() / "sessions", home_folder() / "archived_sessions"]

    def recognises(self, path: Path, row: Json) -> bool:
        return row.get("type") in ROW_TYPES and "payload" in row

    def new_reader(self, path: Path, midway: bool = False) -> LineReader:
        from blueclaw.sources.codex.reader import CodexRollout

        return CodexRollout.midway() if midway else CodexRollout()

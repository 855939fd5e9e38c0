"""Codex."""

from typing import Any

SOURCE = "codex"


def __getattr__(name: str) -> Any:
    if name != "CodexRollout":
        raise AttributeError(name)
    from blueclaw.sources.codex.reader import CodexRollout

    return CodexRollout

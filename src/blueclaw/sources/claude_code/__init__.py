"""Claude Code."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "ClaudeTranscript":
        raise AttributeError(name)
    from blueclaw.sources.claude_code.reader import ClaudeTranscript

    return ClaudeTranscript

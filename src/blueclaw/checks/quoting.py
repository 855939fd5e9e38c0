"""Puts a run's text into a finding.

A secret that is named later can be redacted only where it stands whole, so nothing here cuts inside a word of a
command, or inside a line of output.
"""

from collections.abc import Sequence

LONGEST_COMMAND, LONGEST_LINE = 60, 140


def command_text(words: Sequence[str]) -> str:
    """A command in backticks, with as many whole words as fit."""
    kept: list[str] = []
    room = LONGEST_COMMAND
    for word in words:
        room -= len(word) + 1
        if room < -1 or "\n" in word:
            return f"`{' '.join([*kept, '…'])}`"
        kept.append(word)
    return f"`{' '.join(kept)}`"


def name_text(name: str) -> str:
    """A tool's name, or a file's without its folders, in backticks."""
    name = name.rstrip("/").rpartition("/")[2] or name
    return f"`{name}`" if len(name) <= LONGEST_LINE and name.isprintable() else "`…`"


def failed_with(line: str | None) -> str:
    """The word "failed", with the line of output that shows it if that is short."""
    return f"failed ({line})" if line and len(line) <= LONGEST_LINE else "failed"

"""The agents whose histories can be read: those built in, and those that installed packages add."""

import os
import sys
from contextlib import suppress
from functools import cache

from blueclaw.sources.base import AgentSource
from blueclaw.sources.claude_code.source import ClaudeCode
from blueclaw.sources.codex.source import Codex
from blueclaw.sources.copilot.source import Copilot
from blueclaw.sources.gemini_cli.source import GeminiCli
from blueclaw.sources.opencode.source import OpenCode
from blueclaw.sources.pi.source import Pi

GROUP = "blueclaw.sources"
BUILT_IN: tuple[AgentSource, ...] = (ClaudeCode(), Codex(), GeminiCli(), OpenCode(), Pi(), Copilot())


def all_sources() -> list[AgentSource]:
    """Return every source. One from a package replaces a built-in one of the same name."""
    return list({source.name: source for source in (*BUILT_IN, *_installed()[0])}.values())


def source_named(name: str) -> AgentSource | None:
    """Return the source whose runs have this `source`."""
    return next((source for source in all_sources() if source.name == name), None)


def load_problems() -> list[str]:
    """Return a message for each installed source that could not be loaded."""
    return _installed()[1]


@cache
def _installed() -> tuple[list[AgentSource], list[str]]:
    sources: list[AgentSource] = []
    problems: list[str] = []
    if not _group_is_used():
        return sources, problems
    from importlib.metadata import entry_points

    for point in entry_points(group=GROUP):
        try:
            source = point.load()()
            if not (isinstance(source, AgentSource) and source.name and source.title):
                raise TypeError("it is not an AgentSource")
            sources.append(source)
        except Exception as error:  # another package's fault must not stop every command
            problems.append(f"The source {point.name!r} ({point.value}) cannot be loaded: {error!r}")
    return sources, problems


def _group_is_used() -> bool:
    """Look for the group's name in installed packages, in a tenth of the time that importlib.metadata takes."""
    for folder in filter(os.path.isdir, sys.path):
        with suppress(OSError):
            for name in os.listdir(folder):
                if name.endswith("-info"):
                    with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as file:
                        if GROUP.encode() in file.read():
                            return True
    return False

"""Reads the files in which people tell an agent how to work in their project."""

import json
import os
from pathlib import Path

from blueclaw.agent.run_text import head_and_tail
from blueclaw.agent.workspace import OutOfBounds, Workspace
from blueclaw.errors import UsageError, Warn

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_FILE_BYTES = 1_000_000
SHOWN_CHARACTERS = 32_000


def read_instructions(workspace: Workspace, warn: Warn) -> str:
    """Return each folder's AGENTS.md, or else its CLAUDE.md, from the repository's root down to the present folder."""
    folders = [
        folder for folder in (*reversed(workspace.cwd.parents), workspace.cwd) if folder.is_relative_to(workspace.top)
    ]
    parts = []
    for folder in folders:
        path = next((path for name in INSTRUCTION_FILES if os.path.lexists(path := folder / name)), None)
        try:
            text = for_prompt(read_text_file(workspace, path)) if path else ""
        except UsageError as error:
            warn(f"{error} It is left out of the prompt.")
            continue
        if text and path:
            parts.append(text if folder == workspace.top else f"## {path.relative_to(workspace.top)}\n{text}")
    return "\n\n".join(parts)


def read_text_file(workspace: Workspace | None, path: Path) -> bytes:
    """Return a file that goes into the prompt, or nothing if it is absent. A link must not leave the workspace."""
    try:
        real = workspace.resolve(str(path), quickly=True) if workspace else path
        if not real.is_file():
            return b""
        if real.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        return real.read_bytes()
    except OutOfBounds:
        raise UsageError(f"{path} is a link to a file that the agent may not read.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def for_prompt(data: bytes) -> str:
    """Return a file's text with plain line endings, shortened if it is very long."""
    text = data.decode(json.detect_encoding(data), "replace").replace("\0", "")
    return head_and_tail("\n".join(text.splitlines()).strip(), SHOWN_CHARACTERS)

"""Files that the user names with `@path` in a prompt."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from blueclaw.agent.images import MAX_IMAGE_BYTES, image_of
from blueclaw.agent.tools.base import ToolError
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.turn import Turn
from blueclaw.record.messages import Block, Message, Text, ToolCall
from blueclaw.record.writer import short_id

ATTACHED, NOT_ATTACHED = "attached", "not_attached"  # names of notes
MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\ |\S)+))""")
MOST_FILES = 20


def mentioned_paths(prompt: str, folder: Path) -> list[str]:
    """The files and folders that a prompt names with `@`. A name that matches none, such as @decorator, is text."""
    paths = []
    for mention in MENTION.finditer(prompt):
        name = mention[1] or mention[2] or mention[3].replace("\\ ", " ")
        for candidate in (name.rstrip(".,;:!?)'\""), name):
            if candidate and os.path.exists(os.path.join(folder, os.path.expanduser(candidate))):
                paths.append(candidate)
                break
    return list(dict.fromkeys(paths))


def attached(turn: Turn, toolbox: Toolbox, paths: Iterable[str], folder: Path) -> list[Message]:
    """A message for each path. An image may lie anywhere; all else is read as `file_read` reads it."""
    messages: list[Message] = []
    read: list[str] = []
    for path in paths:
        try:
            if len(read) == MOST_FILES:
                raise ToolError(f"A prompt may attach {MOST_FILES} files.", "too_large")
            messages.append(Message("user", _blocks(turn, toolbox, path, folder / os.path.expanduser(path))))
            read.append(path)
        except (ToolError, OSError) as error:
            turn.note(NOT_ATTACHED, f"{path} was not attached. {getattr(error, 'strerror', None) or error}")
    if read:
        turn.note(ATTACHED, f"Attached {', '.join(read)}", paths=read)
    return messages


def _blocks(turn: Turn, toolbox: Toolbox, name: str, path: Path) -> tuple[Block, ...]:
    if path.is_file():
        with path.open("rb") as file:
            if image := image_of(file.read(MAX_IMAGE_BYTES + 1)):
                return Text(f"The user attached the image {name}:"), image
    reader = "pdf_read" if path.suffix.lower() == ".pdf" else "file_read"
    outcome = toolbox.run(turn, ToolCall(short_id(), reader, {"path": name}))
    if outcome.error:
        raise ToolError(outcome.error, outcome.error_class or "unknown")
    return (Text(f"The user attached {name}. This is what {reader} gives for it:\n{outcome.output or '(empty)'}"),)

"""file_read, file_write and file_edit."""

import os
import shutil
from itertools import islice
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.workspace import MEMORY_FILE, Workspace
from blueclaw.record.events import MAX_OUTPUT_BYTES
from blueclaw.record.redaction import PLACEHOLDER

MAX_EDITED_BYTES = 20_000_000


class FileRead(Struct):
    """Read a text file in the workspace, or limit lines of it from line offset."""

    path: str
    offset: int = 1
    limit: int = 0


class FileWrite(Struct):
    """Create or replace a file in the workspace."""

    path: str
    content: str


class FileEdit(Struct):
    """Replace old_text, which must occur exactly once in the file, with new_text."""

    path: str
    old_text: str
    new_text: str


def file_tools(workspace: Workspace) -> list[Tool]:
    def read(arguments: FileRead, scope: Scope) -> str:
        path = workspace.resolve(arguments.path)
        if path.is_dir():
            return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir()))
        regular_file(path, arguments.path)
        return scope.stop.call(lambda: _read_lines(path, max(1, arguments.offset), arguments.limit))

    def write(arguments: FileWrite, _: Scope) -> str:
        path = workspace.resolve(arguments.path, write=True)
        is_notes = path == workspace.root / MEMORY_FILE
        if is_notes or PLACEHOLDER.search(arguments.content):
            old = _editable_text(path, arguments.path) if path.exists() else ""
            _keep_secrets(old, arguments.content)
            _keep_notes(old if is_notes else "", arguments.content)
        data = arguments.content.encode()
        write_atomically(path, data)
        return f"Wrote {len(data):,} bytes to {arguments.path}."

    def edit(arguments: FileEdit, _: Scope) -> str:
        path = workspace.resolve(arguments.path, write=True)
        text, old, new = _editable_text(path, arguments.path), arguments.old_text, arguments.new_text
        if "\r\n" in text and "\r" not in old + new and text.count("\r\n") == text.count("\n"):
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (found := text.count(old) if old else 0) != 1:
            advice = "Give more of the text around it." if found else "Read the file again."
            raise ToolError(
                f"old_text occurs {found} times in {arguments.path}. {advice}", "schema" if found else "not_found"
            )
        _keep_secrets(old, new)
        _keep_notes(text if path == workspace.root / MEMORY_FILE else "", text.replace(old, new))
        write_atomically(path, text.replace(old, new).encode(errors="surrogateescape"))
        return f"Edited {arguments.path}."

    return [
        tool("file_read", FileRead, read, read_only=True),
        tool("file_write", FileWrite, write, guards_secrets=True),
        tool("file_edit", FileEdit, edit, guards_secrets=True),
    ]


def regular_file(path: Path, name: str) -> Path:
    if not path.exists():
        raise ToolError(f"{name} does not exist.", "not_found")
    if not path.is_file():
        raise ToolError(f"{name} is not a regular file.", "schema")
    return path


def write_atomically(path: Path, data: bytes) -> None:
    """A full disk or a crash leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path.name} is read-only.")
    draft = path.with_name(f".blueclaw-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read_lines(path: Path, first: int, limit: int) -> str:
    data = bytearray()
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(MAX_OUTPUT_BYTES), b"")
        for number, line in enumerate(islice(lines, first - 1, first - 1 + limit if limit > 0 else None), first):
            room = MAX_OUTPUT_BYTES - 100 - len(data)
            if len(line) > room:
                data += (b"" if data else line[:room]) + f"\n[the file goes on at line {number}]".encode()
                break
            data += line
    return data.decode(errors="backslashreplace")


def _editable_text(path: Path, name: str) -> str:
    if regular_file(path, name).stat().st_size > MAX_EDITED_BYTES:
        raise ToolError(f"{name} is larger than the {MAX_EDITED_BYTES:,} bytes that can be edited.", "schema")
    return path.read_bytes().decode(errors="surrogateescape")


def _keep_secrets(old: str, new: str) -> None:
    """A placeholder may be written only on a line that the file already has."""
    known = set(old.splitlines())
    for line in new.splitlines():
        if (placeholder := PLACEHOLDER.search(line)) and line not in known:
            raise ToolError(
                f"{placeholder[0]} stands for a secret that you were not shown, and would replace the real "
                "value. Use file_edit on the other lines, and leave that one alone.",
                "sandbox",
            )


def _keep_notes(old: str, new: str) -> None:
    if {line.strip() for line in old.splitlines()} - {"", *(line.strip() for line in new.splitlines())}:
        raise ToolError(
            f"{MEMORY_FILE} holds the user's notes. You may add lines to it, but not change any.", "sandbox"
        )

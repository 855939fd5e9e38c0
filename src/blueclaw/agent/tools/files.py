"""file_read, file_write and file_edit."""

import codecs
import re
from itertools import islice
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.history import SHOWN_BYTES
from blueclaw.agent.images import image_of, media_type_of
from blueclaw.agent.snapshots.tracker import ChangeTracker
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.watching import stamp_of
from blueclaw.agent.workspace import Workspace
from blueclaw.atomic import write_keeping_mode
from blueclaw.record.events import MAX_OUTPUT_BYTES, StepEnded
from blueclaw.record.redaction import PLACEHOLDER

MAX_EDITED_BYTES = 20_000_000
PAGE_BYTES = SHOWN_BYTES - 800  # a page must reach the model whole, also after redaction
BOM = "\ufeff"
WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class FileRead(Struct):
    """Read a file or image, as numbered lines from line offset. The numbers are not in the file."""

    path: str
    offset: int = 1
    limit: int = 0


class FileWrite(Struct):
    """Create a file, or replace one that you have read."""

    path: str
    content: str


class FileEdit(Struct):
    """Replace old_text, which must occur exactly once in the file, with new_text."""

    path: str
    old_text: str
    new_text: str


def file_tools(workspace: Workspace, tracker: ChangeTracker, notes: Path) -> list[Tool]:
    """Make the tools. From the file `notes`, no line may be taken."""

    def read(arguments: FileRead, scope: Scope) -> str | StepEnded:
        path = workspace.resolve(arguments.path)
        if path.is_dir():
            return "\n".join(sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in path.iterdir()))
        regular_file(path, arguments.path)
        return scope.stop.call(lambda: _read(workspace, path, arguments))

    def write(arguments: FileWrite, scope: Scope) -> str:
        path = workspace.resolve(arguments.path, write=True)
        old, encoding = _editable_text(path, arguments.path) if path.exists() else ("", "utf-8")
        new = _in_style_of(old, arguments.content)
        if old and old != new and workspace.seen.required and not workspace.seen.has_all_of(path):
            raise ToolError(
                f"You have not seen all of {arguments.path} as it is now. Read it first, or use file_edit.", "conflict"
            )
        _keep_secrets(old, new)
        size = save(path, old, new, encoding, scope)
        workspace.seen.note(path, stamp_of(path))
        return f"Wrote {size:,} bytes to {arguments.path}."

    def edit(arguments: FileEdit, scope: Scope) -> str:
        path = workspace.resolve(arguments.path, write=True)
        was_seen = workspace.seen.has_all_of(path)
        text, encoding = _editable_text(path, arguments.path)
        start, end = _only_place(text, arguments.old_text, arguments.path)
        _keep_secrets(arguments.old_text, arguments.new_text)
        new = arguments.new_text
        if "\r" not in arguments.old_text + new:
            line_end = text.find("\n", end - 1)
            new = _with_endings_of(text[start : line_end + 1] if line_end >= 0 else text, new)
        save(path, text, text[:start] + new + text[end:], encoding, scope)
        if was_seen:
            workspace.seen.note(path, stamp_of(path))
        return f"Edited {arguments.path}."

    def save(path: Path, old: str, new: str, encoding: str, scope: Scope) -> int:
        if path == notes:
            _keep_notes(path.name, old, new)
        data = new.encode(encoding, "surrogateescape" if encoding == "utf-8" else "surrogatepass")
        for written in (*(folder for folder in reversed(path.parents) if not folder.exists()), path):
            tracker.of(scope.step).before_write(str(written.relative_to(workspace.root)))
        write_keeping_mode(path, data)
        return len(data)

    return [
        tool("file_read", FileRead, read, kind="read", read_only=True),
        tool("file_write", FileWrite, write, kind="edit", guards_secrets=True),
        tool("file_edit", FileEdit, edit, kind="edit", guards_secrets=True),
    ]


def regular_file(path: Path, name: str) -> Path:
    """Return the path if it is an ordinary file, and otherwise fail the step."""
    if not path.exists():
        raise ToolError(f"{name} does not exist.", "not_found")
    if not path.is_file():
        raise ToolError(f"{name} is not a regular file.", "schema")
    return path


def _read(workspace: Workspace, path: Path, arguments: FileRead) -> str | StepEnded:
    stamp, first = stamp_of(path), max(1, arguments.offset)
    with path.open("rb") as file:
        head = file.read(8000)
        is_image = media_type_of(head) is not None
        if is_image and (image := image_of(head + file.read(MAX_EDITED_BYTES))):
            workspace.seen.note(path, stamp)
            return StepEnded(at=0, status="success", output=f"Image {arguments.path}", images=(image,))
    encoding = WIDE_ENCODINGS.get(head[:2], "utf-8")
    if encoding == "utf-8" and b"\0" in head:
        workspace.seen.note(path, stamp)
        return f"{arguments.path} is a binary file of {path.stat().st_size:,} bytes."
    page: list[str] = []
    size, goes_on = 0, False
    with path.open(encoding=encoding, errors="backslashreplace", newline="\n") as text:
        lines = iter(lambda: text.readline(MAX_OUTPUT_BYTES // 4), "")
        for number, line in islice(enumerate(lines, 1), min(first, 2**60) - 1, None):
            bare = line.removesuffix("\n").removesuffix("\r")
            numbered = f"{number}\t{bare.removeprefix(BOM) if number == 1 else bare}"
            size += len(numbered.encode()) + 1
            if page and (size > PAGE_BYTES or len(page) == arguments.limit):
                goes_on = True
                break
            page.append(numbered)
    last = first + len(page) - 1
    workspace.seen.note(path, stamp, first, last if goes_on else float("inf"))
    if goes_on:
        page.append(f"[The file goes on: read it with offset={last + 1}.]")
    return "\n".join(page) or ("(empty file)" if first == 1 else f"The file has fewer than {first} lines.")


def _editable_text(path: Path, name: str) -> tuple[str, str]:
    """Return a file's text, with any BOM, and the encoding that turns it back into the same bytes."""
    if regular_file(path, name).stat().st_size > MAX_EDITED_BYTES:
        raise ToolError(f"{name} is larger than the {MAX_EDITED_BYTES:,} bytes that can be edited.", "too_large")
    data = path.read_bytes()
    if data[:2] in WIDE_ENCODINGS and len(data) % 2 == 0:
        return data.decode(WIDE_ENCODINGS[data[:2]], "surrogatepass"), WIDE_ENCODINGS[data[:2]]
    return data.decode(errors="surrogateescape"), "utf-8"


def _only_place(text: str, wanted: str, name: str) -> tuple[int, int]:
    """Find where a text occurs, whichever line endings it and the file have."""
    pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", wanted)))
    found = [match.span() for match in re.finditer(pattern, text)] if wanted else []
    if len(found) > 1:
        raise ToolError(f"old_text occurs {len(found)} times in {name}. Give more of the text around it.", "schema")
    if not found:
        raise ToolError(f"old_text occurs 0 times in {name}. Read the file again.", "not_found")
    return found[0]


def _in_style_of(old: str, new: str) -> str:
    """Give a file's new text the BOM and the line endings that the file has."""
    if "\r\n" not in new:
        new = _with_endings_of(old.removeprefix(BOM), new)
    return BOM + new.removeprefix(BOM) if old.startswith(BOM) else new


def _with_endings_of(old: str, new: str) -> str:
    """End each line that `old` has as it ends there, and any other as most of its lines do."""
    if "\r\n" not in old:
        return new
    usual = "\r\n" if 2 * old.count("\r\n") >= old.count("\n") else "\n"
    endings: dict[str, list[str]] = {}
    for line in reversed(old.split("\n")[:-1]):
        endings.setdefault(line.removesuffix("\r"), []).append("\r\n" if line.endswith("\r") else "\n")
    *ended, last = new.split("\n")
    return "".join(line + (endings.get(line) or [usual]).pop() for line in ended) + last


def _keep_secrets(old: str, new: str) -> None:
    """Refuse a placeholder, other than on a line that the file already has."""
    if not PLACEHOLDER.search(new):
        return
    known = set(old.splitlines())
    for line in new.splitlines():
        if (placeholder := PLACEHOLDER.search(line)) and line not in known:
            raise ToolError(
                f"{placeholder[0]} stands for a secret that you were not shown, and would replace the real "
                "value. Use file_edit on the other lines, and leave that one alone.",
                "sandbox",
            )


def _keep_notes(name: str, old: str, new: str) -> None:
    if {line.strip() for line in old.splitlines()} - {"", *(line.strip() for line in new.splitlines())}:
        raise ToolError(f"{name} holds the user's notes. You may add lines to it, but not change any.", "sandbox")

"""Works out what an editing tool changed, from its input or from the patch that it reports.

Where the input does not say at which line an edit was made, its hunk begins with a bare `@@`.
"""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from blueclaw.record.events import FileChange
from blueclaw.record.messages import Json

PATH_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path")
OLD_KEYS = ("old_string", "oldString", "oldText", "old_str")
NEW_KEYS = ("new_string", "newString", "newText", "new_str", "new_source")
CONTENT_KEYS = ("content", "file_text")
PATCH_KEYS = ("input", "patch", "patchText")
PATCHED_FILE = r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?"
MOST_LINES_TO_COMPARE = 400  # difflib's time grows with their square

Change = Literal["created", "changed", "deleted"]


def first_text(data: Json, keys: Iterable[str]) -> str | None:
    """Return the first of these keys' values that is text."""
    for key in keys:
        if isinstance(value := data.get(key), str):
            return value
    return None


def changes_asked_for(given: Json, is_new: bool = False) -> tuple[FileChange, ...]:
    """Return the changes that an editing tool makes if it succeeds with this input."""
    path = first_text(given, PATH_KEYS)
    if not path:
        return changes_in_patch(first_text(given, PATCH_KEYS) or "")
    content = first_text(given, CONTENT_KEYS)
    if content is not None:
        return (
            whole_file(path, "created", content) if is_new else FileChange(path, "changed", diff=hunk("", content)),
        )
    edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
    pairs = [(first_text(edit, OLD_KEYS), first_text(edit, NEW_KEYS)) for edit in edits if isinstance(edit, dict)]
    diff = "".join(hunk(old or "", new or "") for old, new in pairs if old or new)
    return (FileChange(path, "created" if is_new else "changed", diff=diff or None),)


def whole_file(path: str, change: Change, content: str) -> FileChange:
    """Describe a file that was created with this content, or had it when it was deleted."""
    lines = _lines(content)
    header = f"@@ -0,0 +1,{len(lines)} @@" if change == "created" else f"@@ -1,{len(lines)} +0,0 @@"
    sign = "\n+" if change == "created" else "\n-"
    return FileChange(path, change, diff=f"{header}{sign}{sign.join(lines)}\n" if lines else "")


def hunk(old: str, new: str) -> str:
    """Return the hunk that replaces one text with another."""
    before, after = _lines(old), _lines(new)
    if before and after and len(before) + len(after) < MOST_LINES_TO_COMPARE:
        from difflib import unified_diff

        lines = list(unified_diff(before, after, n=MOST_LINES_TO_COMPARE, lineterm=""))[3:]
    else:
        lines = [f"-{line}" for line in before] + [f"+{line}" for line in after]
    return "\n".join(["@@", *lines, ""])


def hunks_of(diff: str | None) -> str | None:
    """Return a unified diff without its file headers."""
    found = re.search(r"(?m)^@@", diff or "")
    return diff[found.start() :].rstrip("\n") + "\n" if diff and found else None


def patched_paths(given: Json) -> tuple[str, ...]:
    """Return the files that an `apply_patch` input names."""
    return tuple(change.path for change in changes_in_patch(first_text(given, PATCH_KEYS) or ""))


def changes_in_patch(patch: str) -> tuple[FileChange, ...]:
    """Read a patch in OpenAI's `apply_patch` format, which several agents use."""
    _, *parts = re.split(PATCHED_FILE, patch.rpartition("*** End Patch")[0])
    changes = []
    for action, path, moved_to, body in zip(*(parts[start::4] for start in range(4)), strict=True):
        lines = [line for line in _lines(body) if not line.startswith("*** ")]
        if action == "Add":
            changes.append(whole_file(path.strip(), "created", "".join(f"{line[1:]}\n" for line in lines)))
        elif action == "Delete":
            changes.append(FileChange(path.strip(), "deleted"))
        else:
            diff = "\n".join([*lines, ""] if body.startswith("@@") else ["@@", *lines, ""])
            changes += updated(path.strip(), diff, moved_to and moved_to.strip())
    return tuple(changes)


def updated(path: str, diff: str | None, moved_to: str | None) -> list[FileChange]:
    """Describe an edit that may also have renamed its file."""
    if moved_to:
        return [FileChange(path, "deleted"), FileChange(moved_to, "created", diff=diff)]
    return [FileChange(path, "changed", diff=diff)]


def in_folder(changes: Iterable[FileChange], folder: str | None) -> tuple[FileChange, ...]:
    """Make relative paths absolute, where the agent's folder is known."""
    if not folder or not folder.startswith("/"):
        return tuple(changes)
    return tuple(
        change
        if change.path.startswith(("/", "~"))
        else replace(change, path=posixpath.normpath(f"{folder}/{change.path}"))
        for change in changes
    )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

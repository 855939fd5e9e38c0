"""Adds blueclaw's hooks to an agent's JSON settings, and takes them out, keeping all else as it is."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from blueclaw.atomic import replace_file, write_keeping_mode
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json

MARK = "exit 0 # blueclaw"  # ends each of our commands
MOST_BYTES = 10_000_000


def backup_of(path: Path) -> Path:
    """Return where the file is kept as it was before blueclaw."""
    return path.with_name(f"{path.name}.before-blueclaw")


def add_hooks(path: Path, wanted: dict[str, list[Json]]) -> bool:
    """Make these the entries of ours for each event, and say whether the file changed."""
    original = read(path)
    settings = parsed(path, original, wanted)
    hooks, others = settings.get("hooks") or {}, _without_ours(settings).get("hooks") or {}
    updated = dict(others)
    for event, entries in wanted.items():
        present = hooks.get(event, [])
        is_in_place = len(_our_commands(present)) == len(entries) and all(entry in present for entry in entries)
        updated[event] = present if is_in_place else [*others.get(event, []), *entries]
    if updated == hooks:
        return False
    if original is None:
        backup_of(path).unlink(missing_ok=True)
    elif not commands_in(settings):
        replace_file(backup_of(path), original, durable=True)
    write(path, _formatted(settings | {"hooks": updated}, original))
    return True


def remove_hooks(path: Path) -> bool:
    """Take ours out. If nothing else has changed since, the file is again as it was, or gone if there was none."""
    current = read(path)
    settings = parsed(path, current)
    if not commands_in(settings):
        return False
    rest, backup = _without_ours(settings), read(backup_of(path))
    with suppress(UsageError):
        if backup is not None and _without_empty(parsed(path, backup)) == _without_empty(rest):
            write(path, backup)
            backup_of(path).unlink()
            return True
    if rest or backup is not None or path.is_symlink():
        write(path, _formatted(rest, current))
    else:
        path.unlink()
    return True


def commands_in(settings: Json) -> dict[str, list[str]]:
    """Return our commands in some settings, by event."""
    return {event: ours for event, groups in (settings.get("hooks") or {}).items() if (ours := _our_commands(groups))}


def _is_ours(hook: object) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    return isinstance(command, str) and command.endswith(MARK)


def _our_commands(groups: Any) -> list[str]:
    lists = (group.get("hooks") for group in groups if isinstance(group, dict)) if isinstance(groups, list) else ()
    return [hook["command"] for hooks in lists if isinstance(hooks, list) for hook in hooks if _is_ours(hook)]


def _without_ours(settings: Json) -> Json:
    """Remove our hooks, and any group or event that held nothing else."""
    ours = commands_in(settings)
    if not ours:
        return settings
    hooks = {}
    for event, groups in settings["hooks"].items():
        if event not in ours:
            hooks[event] = groups
            continue
        for group in groups:
            if not _our_commands([group]):
                hooks.setdefault(event, []).append(group)
            elif others := [hook for hook in group["hooks"] if not _is_ours(hook)]:
                hooks.setdefault(event, []).append(group | {"hooks": others})
    return settings | {"hooks": hooks} if hooks else {name: settings[name] for name in settings if name != "hooks"}


def _without_empty(settings: Json) -> Json:
    return settings | {"hooks": {event: groups for event, groups in (settings.get("hooks") or {}).items() if groups}}


def read(path: Path) -> bytes | None:
    """Return a settings file's content, or None if there is none."""
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > MOST_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes. It was left as it is.")
    return data


def parsed(path: Path, data: bytes | None, events: Iterable[str] = ()) -> Json:
    """Parse a settings file, in which each of these events must have a list if it is there."""
    try:
        settings = json.loads((data or b"").decode("utf-8-sig").rstrip() or "{}", object_pairs_hook=_distinct)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). It was left as it is.") from None
    hooks = settings.get("hooks") if isinstance(settings, dict) else ()
    if not isinstance(hooks, dict | None) or not all(isinstance((hooks or {}).get(name, []), list) for name in events):
        raise UsageError(f"{path} is not an object whose `hooks` has a list for each event. It was left as it is.")
    return dict(settings)


def _distinct(pairs: list[tuple[str, Any]]) -> Json:
    """Refuse a repeated key, since writing the file again would lose one of its values."""
    seen: Json = {}
    for name, value in pairs:
        if name in seen:
            raise ValueError(f"the key {name!r} is there twice")
        seen[name] = value
    return seen


def _formatted(settings: Json, like: bytes | None) -> bytes:
    indent = re.search(rb'\n([ \t]+)"', like or b"")
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n" if b"\r\n" in (like or b"") else "\n").encode(errors="backslashreplace")


def write(path: Path, data: bytes) -> None:
    """Replace a settings file, also through a link, as into a folder of dotfiles."""
    write_keeping_mode(Path(os.path.realpath(path)), data, 0o600, durable=True)

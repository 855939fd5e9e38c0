"""Puts the hook into Claude Code's settings, and takes it out again."""

import json
import os
import re
import shlex
import shutil
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from blueclaw.errors import BlueclawError, UsageError
from blueclaw.glance import disk
from blueclaw.glance.spool import SPOOL
from blueclaw.sources.histories import claude_folders

Version = tuple[int, ...]
# Each event, and a version that is known to have it. Before 2.1.101, Claude Code ignores a whole settings file,
# permissions and all, for one name that it does not know.
EVENTS: dict[str, Version] = {
    **dict.fromkeys("SessionStart UserPromptSubmit PreToolUse PostToolUse Notification".split(), ()),
    **dict.fromkeys("PreCompact SubagentStop Stop".split(), ()),
    "SessionEnd": (1, 0, 85),
    **dict.fromkeys("PermissionRequest SubagentStart".split(), (2, 0, 45)),
    **dict.fromkeys("PostToolUseFailure PermissionDenied StopFailure".split(), (2, 1, 101)),
    "PostToolBatch": (2, 1, 245),
    "Interrupt": (2, 1, 358),
}
SEEN_VERSIONS = ((2, 0, 76), (2, 1, 358))
MARK = "# blueclaw"
SCRIPT = "hook.sh"
TIMEOUT_SECONDS = 5
MOST_BYTES = 10_000_000
VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


class Status(Struct):
    file: str
    events: list[str]
    missing: list[str]  # that this Claude Code has
    problem: str | None = None


def settings_file(project: bool) -> Path:
    """A project's local settings stay out of its repository, as a path on this machine should."""
    return Path.cwd() / ".claude/settings.local.json" if project else claude_folders()[0] / "settings.json"


def backup_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.before-blueclaw")


def command_for(home: Path) -> str:
    """Whatever becomes of the script, this reads its input, prints nothing and succeeds."""
    script = shlex.quote(str(home / "glance" / SCRIPT))
    return f"exec >/dev/null 2>&1; (. {script}) || cat; exit 0 {MARK}"


def install(path: Path, home: Path) -> bool:
    """Returns whether the settings changed."""
    original = _read(path)
    settings = _parsed(path, original)
    ours = {"hooks": [{"type": "command", "command": command_for(home), "timeout": TIMEOUT_SECONDS}]}
    wanted, hooks = events_for(cli_version()), settings.get("hooks") or {}
    in_place = {event: hooks[event] for event in wanted if _ours_in(hooks.get(event)) == 1 and ours in hooks[event]}
    added = _without_ours(settings).get("hooks") or {}
    added = added | {event: in_place.get(event) or [*added.get(event, []), ours] for event in wanted}
    script = Path(__file__).with_name(SCRIPT).read_bytes()
    spool = os.fsencode(shlex.quote(str(disk.glance_folder(home, SPOOL))))
    disk.replace_file(home / "glance" / SCRIPT, b"spool=%s\n%s" % (spool, script))
    if added == hooks:
        return False
    if original is not None and not installed_events(settings):
        disk.replace_file(backup_of(path), original, durable=True)
    elif original is None:
        backup_of(path).unlink(missing_ok=True)
    _write(path, _formatted(settings | {"hooks": added}, original))
    return True


def uninstall(path: Path) -> bool:
    """If nothing else has changed since, the file is again byte for byte as it was, or gone if there was none."""
    current = _read(path)
    settings = _parsed(path, current)
    if not installed_events(settings):
        return False
    rest, backup = _without_ours(settings), _read(backup_of(path))
    with suppress(UsageError):
        if backup is not None and _without_empty(_parsed(path, backup)) == _without_empty(rest):
            _write(path, backup)
            backup_of(path).unlink()
            return True
    if rest or backup is not None or path.is_symlink():
        _write(path, _formatted(rest, current))
    else:
        path.unlink()
    return True


def status(path: Path, home: Path) -> Status:
    settings = _parsed(path, _read(path))
    events = installed_events(settings)
    if not events:
        return Status(str(path), [], [])
    wanted = events_for(cli_version())
    found = Status(str(path), events, [event for event in wanted if event not in events])
    commands = {hook["command"] for groups in settings["hooks"].values() for hook in _hooks(groups) if _is_ours(hook)}
    if settings.get("disableAllHooks"):
        found.problem = "disableAllHooks is set, so they do not run"
    elif commands != {command_for(home)}:
        found.problem = f"they do not write to {home}"
    elif not (home / "glance" / SCRIPT).exists():
        found.problem = "their script is missing"
    elif set(events) != set(wanted):
        found.problem = "they are for another version of Claude Code"
    return found


def installed_events(settings: dict[str, Any]) -> list[str]:
    return [event for event, groups in (settings.get("hooks") or {}).items() if _ours_in(groups)]


def events_for(version: Version | None) -> list[str]:
    """With no Claude Code in sight, the one that is installed later will be new."""
    return [event for event, since in EVENTS.items() if version is None or version >= since]


def cli_version() -> Version | None:
    """That of the program, or else that which wrote the latest transcript."""
    with suppress(OSError, subprocess.SubprocessError):
        if program := shutil.which("claude"):
            said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
            if version := parse_version(said.stdout.decode(errors="replace")):
                return version
    transcripts = sorted((claude_folders()[0] / "projects").glob("*/*.jsonl"), key=lambda path: -disk.stamp(path)[1])
    for path in transcripts[:5]:
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(0, disk.stamp(path)[0] - 200_000))
            if found := re.findall(rb'"version": ?"([\d.]+)","gitBranch"', file.read()):
                return parse_version(found[-1].decode())
    return None


def parse_version(text: str) -> Version | None:
    return tuple(map(int, found.groups())) if (found := VERSION.search(text)) else None


def _is_ours(hook: object) -> bool:
    command = hook.get("command") if isinstance(hook, dict) else None
    return isinstance(command, str) and command.endswith(f"exit 0 {MARK}")


def _hooks(groups: Any) -> list[Any]:
    lists = (group.get("hooks") for group in groups if isinstance(group, dict)) if isinstance(groups, list) else ()
    return [hook for hooks in lists if isinstance(hooks, list) for hook in hooks]


def _ours_in(groups: Any) -> int:
    return sum(map(_is_ours, _hooks(groups)))


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    """What only held ours goes too."""
    if not installed_events(settings):
        return settings
    hooks = {}
    for event, groups in settings["hooks"].items():
        if not _ours_in(groups):
            hooks[event] = groups
        elif kept := [_others_of(group) for group in groups if not _ours_in([group]) or _others_of(group)["hooks"]]:
            hooks[event] = kept
    return settings | {"hooks": hooks} if hooks else {name: settings[name] for name in settings if name != "hooks"}


def _others_of(group: Any) -> Any:
    return group | {"hooks": [hook for hook in group["hooks"] if not _is_ours(hook)]} if _ours_in([group]) else group


def _without_empty(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"hooks": {event: groups for event, groups in (settings.get("hooks") or {}).items() if groups}}


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(data) > MOST_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes. It was left as it is.")
    return data


def _parsed(path: Path, data: bytes | None) -> dict[str, Any]:
    try:
        settings = json.loads((data or b"").decode("utf-8-sig").rstrip() or "{}", object_pairs_hook=_distinct)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}). It was left as it is.") from None
    hooks = settings.get("hooks") if isinstance(settings, dict) else ()
    if not isinstance(hooks, dict | None) or not all(isinstance((hooks or {}).get(name, []), list) for name in EVENTS):
        raise UsageError(f"{path} is not an object whose `hooks` has a list for each event. It was left as it is.")
    return dict(settings)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Writing the file again would lose one of two values."""
    seen: dict[str, Any] = {}
    for name, value in pairs:
        if name in seen:
            raise ValueError(f"the key {name!r} is there twice")
        seen[name] = value
    return seen


def _formatted(settings: dict[str, Any], like: bytes | None) -> bytes:
    indent = re.search(rb'\n([ \t]+)"', like or b"")
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n" if b"\r\n" in (like or b"") else "\n").encode(errors="backslashreplace")


def _write(path: Path, data: bytes) -> None:
    """Through a link, as into a folder of dotfiles."""
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise BlueclawError(f"{target} is read-only. It was left as it is.")
    target.parent.mkdir(parents=True, exist_ok=True)
    disk.replace_file(target, data, stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600, durable=True)

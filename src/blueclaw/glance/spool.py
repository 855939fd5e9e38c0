"""Reads the events that the hook has left, one to a file."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from blueclaw.glance import processes
from blueclaw.glance.disk import names_in, stamp
from blueclaw.glance.hook_story import STOPS, UNATTENDED
from blueclaw.glance.signals import HookEvent, excerpt, subject_of
from blueclaw.record import clock
from blueclaw.record.redaction import Redactor

SPOOL = "spool"
NAME = re.compile(r"(\d{1,9})\.(\d+)\.\d+")
END = b"\0END"
ABANDONED_AFTER = 10 * clock.SECOND
LONGEST_NAME, LONGEST_PATH = 200, 4096
FIELDS_AT_THE_HEAD = 40
KINDS = ("notification_type", "source", "trigger", "reason")
# Commands and monitors can go on for ever, while the conversation waits for its user.
NOT_WORK = re.compile("shell|bash|monitor", re.I)


class Spooled(Struct):
    event: HookEvent
    session_id: str
    pid: int
    birth: str | None
    cwd: str | None
    transcript: str | None
    context_window: int | None
    variables: dict[str, str]


class Reading(Struct):
    events: list[Spooled] = []
    unreadable: int = 0
    files: list[Path] = []

    def delete(self) -> None:
        for file in self.files:
            with suppress(OSError):
                file.unlink()


def read_spool(folder: Path, redactor: Redactor) -> Reading:
    reading = Reading()
    named = [found for name in names_in(folder) if (found := NAME.fullmatch(name))]
    for found in sorted(named, key=lambda found: int(found[2])):  # a later hook has a higher pid
        path = folder / found[0]
        with suppress(OSError):
            data, (_, at) = path.read_bytes(), stamp(path)
            if not data.endswith(END) and clock.now() - at < ABANDONED_AFTER:
                continue  # still being written
            reading.files.append(path)
            if spooled := _spooled(data, int(found[1]), at or clock.now(), redactor):
                reading.events.append(spooled)
            else:
                reading.unreadable += 1
    return reading


def _spooled(data: bytes, pid: int, at: int, redactor: Redactor) -> Spooled | None:
    body, _, trailer = data.partition(b"\0")
    payload, about = _payload(body.decode("utf-8-sig", "replace")), processes.parse_environment(trailer)
    session_id = _word(payload, "session_id")
    if not session_id:
        return None
    found, window = processes.from_stat(about.get("STAT", "").encode()), payload.get("context_window")
    size = window.get("context_window_size") if isinstance(window, dict) else None
    return Spooled(
        _event(payload, at, about.get("ATTENDED") != "0", redactor),
        session_id,
        pid,
        birth=found.birth if found else None,
        cwd=_word(payload, "cwd", LONGEST_PATH) or None,
        transcript=_word(payload, "transcript_path", LONGEST_PATH) or None,
        context_window=size if isinstance(size, int) and 0 < size < 10**12 else None,
        variables=processes.terminal_variables(about),
    )


def _event(payload: dict[str, Any], at: int, attended: bool, redactor: Redactor) -> HookEvent:
    name, tasks = _word(payload, "hook_event_name") or "(unnamed)", payload.get("background_tasks")
    kind = next(filter(None, (_word(payload, field) for field in KINDS)), "")
    said = payload.get("last_assistant_message") or payload.get("error") if name in STOPS else payload.get("message")
    if name == "Notification" and not kind:  # older versions have only the words
        kind = "permission_prompt" if "permission" in str(said) else "idle_prompt" if "waiting" in str(said) else ""
    return HookEvent(
        at,
        name,
        kind=UNATTENDED if name == "PermissionRequest" and not attended else excerpt(kind, redactor),
        agent=_word(payload, "agent_id"),
        prompt_id=_word(payload, "prompt_id"),
        tool_id=_word(payload, "tool_use_id"),
        tool=_word(payload, "tool_name") or None,
        subject=excerpt(said, redactor) if isinstance(said, str) else subject_of(payload.get("tool_input"), redactor),
        background=tuple(_word(task, "id") for task in tasks if _is_work(task)) if isinstance(tasks, list) else None,
    )


def _is_work(task: object) -> bool:
    if not isinstance(task, dict) or not _word(task, "id"):
        return False
    return task.get("status") in (None, "running", "pending") and not NOT_WORK.search(_word(task, "type"))


def _word(fields: dict[str, Any], name: str, longest: int = LONGEST_NAME) -> str:
    value = fields.get(name)
    return value[:longest].replace("\0", "").encode(errors="replace").decode() if isinstance(value, str) else ""


def _payload(text: str) -> dict[str, Any]:
    """The hook cuts the middle out of a long event. What is left is the whole fields at its two ends."""
    if whole := _object(text):
        return whole
    commas = [found.start() for found in re.finditer(r',\s*"', text)]
    heads = (text[:comma] + end for comma in reversed(commas[:FIELDS_AT_THE_HEAD]) for end in ("}", "}}"))
    head = next(filter(None, map(_object, heads)), {})
    tail = next(filter(None, (_object("{" + text[comma + 1 :]) for comma in commas)), {})
    return tail | head


def _object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), dict) else {}
    return {}

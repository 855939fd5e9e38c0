"""Reads the events that watching hooks have left, one to a file."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw import processes
from blueclaw.glance.signals import excerpt, subject_of
from blueclaw.record import clock
from blueclaw.record.redaction import Redactor
from blueclaw.sources.hooks import HookCall
from blueclaw.sources.live import names_in, stamp
from blueclaw.sources.registry import all_sources

SPOOL = "spool"
NAME = re.compile(r"(\d{1,9})\.(\d+)\.\d+")  # the agent's pid, the hook's, and a number
END = b"\0END"
ABANDONED_AFTER = 10 * clock.SECOND
FIELDS_AT_THE_HEAD = 40


class Spooled(Struct):
    """A hook's call, with the process that made it."""

    call: HookCall
    agent: str
    pid: int
    birth: str | None
    variables: dict[str, str]


class SpoolContent(Struct):
    """What one reading of the spool found."""

    calls: list[Spooled] = []
    unreadable: int = 0
    files: list[Path] = []

    def delete(self) -> None:
        """Remove the files that were read."""
        for file in self.files:
            with suppress(OSError):
                file.unlink()


def read_spool(folder: Path, redactor: Redactor) -> SpoolContent:
    """Read every event that is complete, in order of time."""
    content = SpoolContent()
    named = [found for name in names_in(folder) if (found := NAME.fullmatch(name))]
    for found in sorted(named, key=lambda found: int(found[2])):  # a later hook has a higher pid
        path = folder / found[0]
        with suppress(OSError):
            data, at = path.read_bytes(), stamp(path).written
            if not data.endswith(END) and clock.now() - at < ABANDONED_AFTER:
                continue  # still being written
            content.files.append(path)
            if spooled := _spooled(data, int(found[1]), at or clock.now(), redactor):
                content.calls.append(spooled)
            else:
                content.unreadable += 1
    content.calls.sort(key=lambda spooled: spooled.call.event.at)
    return content


def _spooled(data: bytes, pid: int, at: int, redactor: Redactor) -> Spooled | None:
    body, _, trailer = data.partition(b"\0")
    payload, variables = _payload(body.decode("utf-8-sig", "replace")), processes.parse_environment(trailer)
    process = processes.from_stat(pid, variables.get("STAT", "").encode())
    for source in all_sources():
        if (hooks := source.hooks()) and (call := hooks.read_call(payload, variables, at)):
            subject = excerpt(call.text, redactor) if call.text else subject_of(call.tool_input, redactor)
            call = replace(call, event=replace(call.event, subject=subject))
            birth = process.birth if process and processes.USE_PROC else None
            return Spooled(call, source.name, pid, birth, processes.terminal_variables(variables))
    return None


def _payload(text: str) -> dict[str, Any]:
    """Parse an event. The hook cuts the middle out of a long one, which leaves the whole fields at its two ends."""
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

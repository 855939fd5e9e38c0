"""Where a spec's recordings are kept, and how they are written and read."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import msgspec

from blueclaw.analysis.diff import changed_lines
from blueclaw.atomic import write_keeping_mode
from blueclaw.checks.unmet import Unmet
from blueclaw.record.messages import Json, ToolSpec
from blueclaw.suite.recording import Recording, map_strings
from blueclaw.suite.spec import Case

LINES = "$lines"
MAX_BYTES = 100_000_000


class Recordings:
    """The folder beside a spec. A case's file is named for the case, so reordering changes nothing."""

    def __init__(self, spec: Path, cases: list[Case], redact: Callable[[str], str]) -> None:
        self.folder = spec.with_name(f"{spec.stem}.recordings")
        self._cases = cases
        self._names: list[str] = []
        seen: Counter[str] = Counter()
        for case in cases:
            key = redact(case.name or "\n".join(case.prompts))
            seen[key] += 1
            digest = hashlib.sha256(f"{seen[key]}:{key}".encode()).hexdigest()[:6]
            self._names.append(f"{_words(key, 40) or 'case'}-{digest}")

    def save(self, number: int, recording: Recording, one_of_several: bool) -> None:
        """Writes a case's recording. Each of several models gets a file of its own."""
        path = self._path(number, recording.model)
        if not (one_of_several or path.exists()):
            path = self._path(number, None)
        document = _split_lines(msgspec.to_builtins(recording))
        write_keeping_mode(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")

    def load(self, number: int, model: str) -> Recording | Unmet:
        """The case's recording on this model, or else any that it has, or else what is missing."""
        likely = [self._path(number, model), self._path(number, None)]
        found = next(filter(Path.exists, likely), None) or min(
            self.folder.glob(f"{self._names[number]}.*"), default=None
        )
        if found:
            return _read(found)
        path = likely[-1]
        # An edited goal changes the file's name, so the old file is among those that no case claims.
        wanted = "\n".join(self._cases[number].prompts)
        unclaimed = ["\n".join(found.prompts) for found in map(_read, self.unclaimed()) if isinstance(found, Recording)]
        likeness = {old: SequenceMatcher(None, old[:500], wanted[:500]).ratio() for old in unclaimed if old != wanted}
        nearest = max(likeness, key=likeness.__getitem__, default=None)
        change = ["The nearest unused one has another goal:", *changed_lines(nearest, wanted, 20)] if nearest else []
        return Unmet(
            "recording", f"a recording at {path}", "\n".join(["There is none.", *change]), hint="Run with --record."
        )

    def unclaimed(self) -> list[Path]:
        """The files that belong to no case."""
        names = set(self._names)
        return sorted(path for path in self.folder.glob("*.json") if path.name.partition(".")[0] not in names)

    def _path(self, number: int, model: str | None) -> Path:
        return self.folder / ".".join(filter(None, (self._names[number], model and _words(model, 120), "json")))


def _words(text: str, longest: int) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:longest].strip("-")


def _read(path: Path) -> Recording | Unmet:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        recording = msgspec.convert(json.loads(path.read_bytes(), object_hook=_joined_lines), Recording)
        for spec in recording.tools.values():
            msgspec.json.decode(spec, type=ToolSpec)
    except (OSError, ValueError, TypeError, RecursionError, msgspec.MsgspecError) as error:
        return Unmet("recording", f"a readable recording at {path}", str(error), hint="Run with --record.")
    return recording


def _split_lines(document: Json) -> Any:
    return map_strings(document, lambda text: {LINES: text.split("\n")} if "\n" in text.rstrip("\n") else text)


def _joined_lines(found: Json) -> Any:
    return "\n".join(found[LINES]) if found.keys() == {LINES} else found

"""Keeps the traceback of each internal error in a file, which `blueclaw doctor` names."""

import os
from contextlib import suppress
from pathlib import Path

from blueclaw import __version__
from blueclaw.home import data_home

FILE_NAME = "errors.log"
HEADING = "=== "  # begins each entry, and is followed by its time
MOST_BYTES = 1_000_000  # a larger log becomes errors.log.1, in place of the one before
LONGEST_LINE = 500


def log_path() -> Path:
    """Where the log is, or would be."""
    return data_home() / FILE_NAME


def log_internal_error(doing: str, error: BaseException) -> Path | None:
    """Append the redacted traceback of a fault of ours. Return the log, or None if it could not be written.

    `doing` completes "while …", as in "auditing a run". This never raises and prints nothing.
    """
    with suppress(Exception):
        import traceback

        from blueclaw.record.clock import iso, now
        from blueclaw.record.redaction import Redactor

        lines = Redactor().text("".join(traceback.format_exception(error))).splitlines()
        entry = [f"{HEADING}{iso(now())} blueclaw {__version__}, while {' '.join(doing.split())}"]
        entry += [f"  {line[:LONGEST_LINE]}" for line in lines]
        path = log_path()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > MOST_BYTES:
            path.replace(f"{path}.1")
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write("\n".join([*entry, ""]).encode(errors="replace"))
        return path
    return None


def headings() -> list[str]:
    """The first line of each entry, oldest first: its time, the version, and what was being done."""
    with suppress(OSError):
        lines = log_path().read_text(errors="replace").splitlines()
        return [line.removeprefix(HEADING) for line in lines if line.startswith(HEADING)]
    return []

"""Reads a filter from text, for the command line and the API alike."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, get_args

from blueclaw.record.events import Kind, RunStatus
from blueclaw.record.findings import MARKS
from blueclaw.record.query import ANY_FINDING, Filter

SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800, "": 86_400}


def moment(text: str) -> int:
    try:
        if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([mhdw]?)", text.strip().lower()):
            when = datetime.now().astimezone() - timedelta(seconds=float(span[1]) * SECONDS[span[2]])
        else:
            when = datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a number of days, a span such as 12h, or a date such as 2027-01-31"
        ) from None
    return int(when.timestamp() * 1_000_000)


def _project(text: str) -> str:
    return os.path.realpath(os.path.expanduser(text)) if "/" in text or text in (".", "..", "~") else text


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()

    return choose


READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("model", "source", "tool", "session", "owner", "text"), str),
    "since": moment,
    "before": moment,
    "status": _one_of(*get_args(RunStatus)),
    "kind": _one_of(*get_args(Kind)),
    "project": _project,
    "finding": _one_of(ANY_FINDING, *MARKS, "contract"),
}


def parse_value(name: str, text: str) -> Any:
    return READERS[name](text.encode(errors="replace").decode())


def parse_filter(given: Mapping[str, str]) -> Filter:
    """Passes over empty values, and names that are no filter. Raises ValueError."""
    return Filter(**{name: parse_value(name, text) for name, text in given.items() if text and name in READERS})

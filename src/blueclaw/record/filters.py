"""Reads a filter from text, for the command line and the API alike."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any, get_args

from blueclaw.record import clock
from blueclaw.record.events import ErrorClass, Kind, Route, RunStatus
from blueclaw.record.findings import MARKS
from blueclaw.record.query import ANY_FINDING, Filter
from blueclaw.record.run import ConversationKey

SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800, "": 86_400}
DAYS_AGO = {"today": 0, "yesterday": 1}
TIMES = ("since", "before", "until")
# Where the filter's field has another name:
FIELDS = {"until": "before", "session": "session_prefix", "min_ms": "shortest", "below_ms": "shorter_than"}


def moment(text: str, zone: tzinfo | None = None, end_of_day: bool = False) -> int:
    """Read a time. A day stands for its beginning or, with `end_of_day`, for the beginning of the next."""
    typed = text.strip()
    try:
        if span := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([mhdw]?)", typed.lower()):
            return clock.now() - round(float(span[1]) * SECONDS[span[2]] * clock.SECOND)
        if day := _day(typed, zone):
            when = datetime.combine(day + timedelta(days=1) if end_of_day else day, time())
        else:
            when = datetime.fromisoformat(typed)
        if not when.tzinfo:
            when = when.replace(tzinfo=zone) if zone else when.astimezone()
        return clock.from_datetime(when)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not today, yesterday, a number of days, a span such as 12h, or a date such as 2027-01-31"
        ) from None


def _day(typed: str, zone: tzinfo | None) -> date | None:
    if typed.lower() in DAYS_AGO:
        return datetime.now(zone).date() - timedelta(days=DAYS_AGO[typed.lower()])
    try:
        return date.fromisoformat(typed)
    except ValueError:
        return None


def _project(text: str) -> str:
    return os.path.realpath(os.path.expanduser(text)) if "/" in text or text in (".", "..", "~") else text


def _file(text: str) -> str:
    """A path that leads somewhere from here is that file. Any other is the end of a path."""
    path = os.path.expanduser(text)
    if os.path.lexists(path) or path.startswith(("/", "./", "../")):
        return os.path.abspath(path)
    return os.path.normpath(path)


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{4,64}", text.strip()):
        raise ValueError(f"{text!r} is not a commit's hash: give 4 or more of its hexadecimal digits")
    return text.strip().lower()


def _duration(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError(f"{text!r} is not a whole number of milliseconds")
    return int(text) * clock.MILLISECOND


def _conversation(text: str) -> ConversationKey:
    if key := ConversationKey.parse(text):
        return key
    raise ValueError(f"{text!r} is not of the form source/owner/session")


def _one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()

    return choose


READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(TIMES, moment),
    **dict.fromkeys(("model", "model_id", "source", "tool", "session", "owner", "branch", "text"), str),
    "status": _one_of(*get_args(RunStatus)),
    "kind": _one_of(*get_args(Kind)),
    "error_class": _one_of(*get_args(ErrorClass)),
    "route": _one_of(*get_args(Route)),
    "min_ms": _duration,
    "below_ms": _duration,
    "conversation": _conversation,
    "project": _project,
    "exact_project": str,
    "file": _file,
    "commit": _commit,
    "finding": _one_of(ANY_FINDING, *MARKS, "contract"),
    "unacknowledged": lambda text: _one_of("1", "true", "0", "false")(text) in ("1", "true"),
}


def parse_value(name: str, text: str, zone: str | None = None) -> Any:
    """Read one filter's value. Days are those of the time zone `zone`, or local ones. Raises ValueError."""
    text = text.encode(errors="replace").decode()
    if name in TIMES:
        return moment(text, clock.time_zone(zone), end_of_day=name == "until")
    return READERS[name](text)


def parse_filter(given: Mapping[str, str], zone: str | None = None) -> Filter:
    """Read a whole filter, passing over empty values and names that are no filter. Raises ValueError."""
    values = {name: parse_value(name, text, zone) for name, text in given.items() if text and name in READERS}
    if "until" in values and "before" in values:
        values["before"] = min(values["before"], values.pop("until"))
    return Filter(**{FIELDS.get(name, name): value for name, value in values.items()})

"""Times in the record are whole microseconds since the Unix epoch."""

import time
from datetime import UTC, datetime, timedelta, tzinfo

MILLISECOND = 1_000
SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
LATEST = 253_370_764_800_000_000 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def now() -> int:
    """The present time."""
    return time.time_ns() // 1000


def to_datetime(at: int) -> datetime:
    """The time in UTC."""
    return EPOCH + at * MICROSECOND


def from_datetime(moment: datetime) -> int:
    """A time without a zone is read as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND


def time_zone(name: str | None) -> tzinfo | None:
    """The zone with this IANA name. None stands for the local one. Raises ValueError."""
    if not name:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone, such as Europe/Paris") from None


def checked(at: int) -> int:
    """Return the time, or raise ValueError if the record cannot hold it."""
    if not 0 <= at <= LATEST:
        raise ValueError("a time before 1970 or after 9998")
    return at


def iso(at: int | None) -> str | None:
    """The time as JSON has it: ISO 8601, in UTC."""
    return None if at is None else to_datetime(at).isoformat(timespec="microseconds")[:-6] + "Z"


def readable_id(at: int, suffix: str) -> str:
    """An id that begins with the time in UTC."""
    return f"{to_datetime(at):%Y%m%d-%H%M%S}-{suffix}"

"""Times in the record are whole microseconds since the Unix epoch."""

import time
from datetime import UTC, datetime, timedelta

MILLISECOND = 1_000
SECOND = 1_000_000
DAY = 86_400 * SECOND
LATEST = 253_370_764_800_000_000 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(at: int) -> datetime:
    return EPOCH + at * MICROSECOND


def from_datetime(moment: datetime) -> int:
    """A time without a zone is read as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND


def checked(at: int) -> int:
    if not 0 <= at <= LATEST:
        raise ValueError("a time before 1970 or after 9998")
    return at


def iso(at: int | None) -> str | None:
    return None if at is None else to_datetime(at).isoformat(timespec="microseconds")[:-6] + "Z"


def readable_id(at: int, suffix: str) -> str:
    return f"{to_datetime(at):%Y%m%d-%H%M%S}-{suffix}"

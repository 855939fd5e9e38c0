"""How many runs took how long."""

from bisect import bisect_left
from typing import TypedDict

from blueclaw.record.clock import SECOND

LIMITS_IN_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)


class BucketShape(TypedDict):
    """It begins where the bucket before it ends, and the last has no limit."""

    below_ms: int | None
    runs: int


def duration_histogram(ascending: list[int]) -> list[BucketShape]:
    """Count sorted durations into buckets."""
    below = [0, *(bisect_left(ascending, limit * SECOND) for limit in LIMITS_IN_SECONDS), len(ascending)]
    limits = [*(limit * 1000 for limit in LIMITS_IN_SECONDS), None]
    return [{"below_ms": limit, "runs": below[n + 1] - below[n]} for n, limit in enumerate(limits)]

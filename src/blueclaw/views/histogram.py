"""How many runs took how long."""

from bisect import bisect_left

from blueclaw.record.clock import SECOND
from blueclaw.record.messages import Json

LIMITS_IN_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)


def duration_histogram(ascending: list[int]) -> list[Json]:
    """Each bucket begins where the one before it ends, and the last has no limit."""
    below = [0, *(bisect_left(ascending, limit * SECOND) for limit in LIMITS_IN_SECONDS), len(ascending)]
    limits = [*(limit * 1000 for limit in LIMITS_IN_SECONDS), None]
    return [{"below_ms": limit, "runs": below[n + 1] - below[n]} for n, limit in enumerate(limits)]

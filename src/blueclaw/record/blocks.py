"""A subscription's five-hour windows. Each begins on the hour in which the first call after the last one fell."""

from collections.abc import Iterable

from blueclaw.record.clock import HOUR

BLOCK = 5 * HOUR


def block_starts(times: Iterable[int]) -> list[int]:
    """When each block began, given the times of all the calls."""
    starts: list[int] = []
    for at in sorted(times):
        if not starts or at >= starts[-1] + BLOCK:
            starts.append(at - at % HOUR)
    return starts

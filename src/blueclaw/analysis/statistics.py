"""Order statistics and tests of proportions."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

Z = 1.96
FIRST_T = (12.706, 4.303, 3.182, 2.776)  # Student's t at 97.5% by degrees of freedom; a series gives the rest

Samples = tuple[Sequence[float], Sequence[float]]  # before and after


def median(ascending: Sequence[float]) -> float | None:
    """The middle value, or None if there are none."""
    count = len(ascending)
    return (ascending[(count - 1) // 2] + ascending[count // 2]) / 2 if count else None


def percentile(ascending: Sequence[float], percent: int) -> float | None:
    """The percentile by nearest rank, so it is always a value that occurred."""
    return ascending[-(-len(ascending) * percent // 100) - 1] if ascending else None


def ratio(part: float, whole: float) -> float | None:
    """The share, or None of a whole that is 0."""
    return part / whole if whole else None


def wilson(passes: float, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval for a pass rate."""
    rate, spread = passes / runs, Z * Z / runs
    centre = rate + spread / 2
    margin = Z * math.sqrt(max(0, rate * (1 - rate)) / runs + spread / (4 * runs))
    low, high = (centre - margin) / (1 + spread), (centre + margin) / (1 + spread)
    return 0.0 if passes == 0 else low, 1.0 if passes == runs else high


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the mean, by Student's t, for values that cannot be negative."""
    count = len(values)
    if count < 2:
        return None
    mean, freedom = sum(values) / count, count - 1
    error = math.sqrt(sum((value - mean) ** 2 for value in values) / freedom / count)
    t = FIRST_T[freedom - 1] if freedom <= len(FIRST_T) else Z + 2.37 / freedom + 3.3 / freedom**2
    return max(0, mean - t * error), mean + t * error


def chance_of_drop(groups: Iterable[Samples]) -> float:
    """The chance of so few passes (1 against 0) now, if nothing has changed within any group.

    For one group this is Fisher's exact test, one-sided. For several it is the exact Cochran-Mantel-Haenszel test.
    """
    chances, room = [1.0], 0  # of each number of passes above the fewest possible, and how many above it were seen
    for before, after in groups:
        total, passes, runs = len(before) + len(after), int(sum(before) + sum(after)), len(after)
        possible = range(max(0, passes - len(before)), min(passes, runs) + 1)
        own = [math.comb(passes, k) * math.comb(total - passes, runs - k) / math.comb(total, runs) for k in possible]
        summed = [0.0] * (len(chances) + len(own) - 1)
        for (n, one), (k, other) in product(enumerate(chances), enumerate(own)):
            summed[n + k] += one * other
        chances, room = summed, room + int(sum(after)) - possible.start
    return min(1.0, sum(chances[: room + 1]))


def chance_of_rise(groups: Iterable[Samples]) -> float:
    """The chance of values so much higher now, if nothing has changed within any group.

    This is the Mann-Whitney test, one-sided, by the normal approximation with ties and continuity corrected. For
    several groups, each is ranked alone and their statistics are added.
    """
    excess = variance = 0.0
    for before, after in groups:
        values = sorted([*before, *after])
        count, pairs = len(values), len(before) * len(after)
        first = {value: n for n, value in reversed(list(enumerate(values)))}
        last = {value: n for n, value in enumerate(values)}
        wins = sum((first[value] + last[value]) / 2 + 1 for value in after) - len(after) * (len(after) + 1) / 2
        ties = sum((size := last[value] - first[value] + 1) ** 3 - size for value in first)
        excess += wins - pairs / 2
        variance += pairs / 12 * (count + 1 - ties / (count * (count - 1))) if pairs else 0
    return math.erfc((excess - 0.5) / math.sqrt(2 * variance)) / 2 if variance > 0 else 1.0

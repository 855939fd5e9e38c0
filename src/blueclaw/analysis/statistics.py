"""Order statistics and tests of proportions."""

import math
from collections.abc import Sequence

Z = 1.96


def median(ascending: Sequence[float]) -> float | None:
    count = len(ascending)
    return (ascending[(count - 1) // 2] + ascending[count // 2]) / 2 if count else None


def percentile(ascending: Sequence[float], percent: int) -> float | None:
    """By nearest rank, so it is always a value that occurred."""
    return ascending[-(-len(ascending) * percent // 100) - 1] if ascending else None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(passes: float, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval for a pass rate."""
    rate, spread = passes / runs, Z * Z / runs
    centre = rate + spread / 2
    margin = Z * math.sqrt(max(0, rate * (1 - rate)) / runs + spread / (4 * runs))
    low, high = (centre - margin) / (1 + spread), (centre + margin) / (1 + spread)
    return 0.0 if passes == 0 else low, 1.0 if passes == runs else high


def chance_of_drop(passes_before: int, runs_before: int, passes: int, runs: int) -> float:
    """Fisher's exact test, one-sided: the chance of so few passes now if nothing has changed."""
    total, all_passes = runs_before + runs, passes_before + passes
    ways = sum(math.comb(all_passes, k) * math.comb(total - all_passes, runs - k) for k in range(passes + 1))
    return ways / math.comb(total, runs)


def chance_of_rise(before: Sequence[float], after: Sequence[float]) -> float:
    """The Mann-Whitney test, one-sided, by the normal approximation with ties and continuity corrected."""
    values = sorted([*before, *after])
    count, pairs = len(values), len(before) * len(after)
    first = {value: n for n, value in reversed(list(enumerate(values)))}
    last = {value: n for n, value in enumerate(values)}
    wins = sum((first[value] + last[value]) / 2 + 1 for value in after) - len(after) * (len(after) + 1) / 2
    ties = sum((size := last[value] - first[value] + 1) ** 3 - size for value in first)
    variance = pairs / 12 * (count + 1 - ties / (count * (count - 1))) if pairs else 0
    return math.erfc((wins - pairs / 2 - 0.5) / math.sqrt(2 * variance)) / 2 if variance > 0 else 1.0

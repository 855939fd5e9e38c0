"""From a count of passes to a verdict."""

from bisect import bisect_left
from typing import Literal

from blueclaw.analysis.statistics import wilson

Verdict = Literal["pass", "fail", "inconclusive", "error", "unfinished"]
MOST_RUNS = 1_000_000


def verdict(passes: float, runs: int, threshold: float) -> Verdict:
    if runs == 1:
        return "pass" if passes == 1 else "fail"
    low, high = wilson(passes, runs)
    return "pass" if low >= threshold else "fail" if high < threshold else "inconclusive"


def settled(passes: int, done: int, planned: int, threshold: float) -> Verdict | None:
    """The verdict at the planned number of runs, once the rest cannot change it.

    A case bound to be inconclusive runs to the end, since its pass rate is then all that it has to tell.
    """
    worst, best = (verdict(passes + more, planned, threshold) for more in (0, planned - done))
    return worst if done == planned or (done and worst == best != "inconclusive") else None


def runs_to_decide(rate: float, runs: int, threshold: float) -> int | None:
    """The fewest runs, above `runs`, that would give a verdict if the pass rate held."""
    sizes = range(runs + 1, MOST_RUNS)
    found = bisect_left(sizes, True, key=lambda size: verdict(rate * size, size, threshold) != "inconclusive")
    return sizes[found] if found < len(sizes) else None


def runs_to_pass(threshold: float) -> int | None:
    return runs_to_decide(1, 1, threshold)

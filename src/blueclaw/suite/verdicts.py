"""From a count of passes to a verdict."""

from bisect import bisect_left

from blueclaw.analysis.statistics import wilson
from blueclaw.analysis.suite_results import CaseStatus

MOST_RUNS = 1_000_000


def verdict(passes: float, runs: int, threshold: float) -> CaseStatus:
    """One run passes or fails. Several are judged by their Wilson interval."""
    if runs == 1:
        return "pass" if passes == 1 else "fail"
    low, high = wilson(passes, runs)
    return "pass" if low >= threshold else "fail" if high < threshold else "inconclusive"


def settled(passes: int, done: int, planned: int, threshold: float) -> CaseStatus | None:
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
    """How many runs must all pass to reach this threshold."""
    return runs_to_decide(1, 1, threshold)

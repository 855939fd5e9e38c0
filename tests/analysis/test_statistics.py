import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from blueclaw.analysis.statistics import Z, chance_of_drop, chance_of_rise, mean_interval, median, percentile, wilson

counts = st.integers(1, 200).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))
samples = st.lists(st.integers(0, 20), min_size=1, max_size=25)


@given(counts)
def test_wilson_agrees_with_scipy(count):
    expected = stats.binomtest(*count).proportion_ci(2 * stats.norm.cdf(Z) - 1, method="wilson")
    assert wilson(*count) == pytest.approx(tuple(expected), abs=1e-9)


@given(counts, counts)
def test_fisher_agrees_with_scipy(before, after):
    table = [[passes, runs - passes] for passes, runs in (after, before)]
    assert chance_of_drop(
        [[[1] * passes + [0] * (runs - passes) for passes, runs in (before, after)]]
    ) == pytest.approx(stats.fisher_exact(table, alternative="less").pvalue)


@given(samples, samples)
def test_mann_whitney_agrees_with_scipy(before, after):
    same = len({*before, *after}) == 1
    expected = 1 if same else stats.mannwhitneyu(after, before, alternative="greater", method="asymptotic").pvalue
    assert chance_of_rise([(before, after)]) == pytest.approx(expected)


@given(samples.map(sorted))
def test_order_statistics_agree_with_numpy(values):
    assert (median(values), percentile(values, 95)) == (
        numpy.median(values),
        numpy.percentile(values, 95, method="inverted_cdf"),
    )


def test_single_runs_paired_by_case_give_the_sign_test():
    cases = [([1], [0])] * 6 + [([0], [1])] + [([1], [1])] * 3
    assert chance_of_drop(cases) == pytest.approx(stats.binomtest(1, 7, alternative="less").pvalue)


@pytest.mark.parametrize("count", [2, 5, 6, 9, 40])
def test_the_interval_of_a_mean_is_students(count):
    values = [100 + n % 3 for n in range(count)]
    expected = stats.t.interval(0.95, count - 1, sum(values) / count, stats.sem(values))
    low, high = mean_interval(values)
    assert high - low == pytest.approx(expected[1] - expected[0], rel=0.005)

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from blueclaw.analysis.statistics import Z, chance_of_drop, chance_of_rise, median, percentile, wilson

counts = st.integers(1, 200).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))
samples = st.lists(st.integers(0, 20), min_size=1, max_size=25)


@given(counts)
def test_wilson_agrees_with_scipy(count):
    expected = stats.binomtest(*count).proportion_ci(2 * stats.norm.cdf(Z) - 1, method="wilson")
    assert wilson(*count) == pytest.approx(tuple(expected), abs=1e-9)


@given(counts, counts)
def test_fisher_agrees_with_scipy(before, after):
    table = [[passes, runs - passes] for passes, runs in (after, before)]
    assert chance_of_drop(*before, *after) == pytest.approx(stats.fisher_exact(table, alternative="less").pvalue)


@given(samples, samples)
def test_mann_whitney_agrees_with_scipy(before, after):
    same = len({*before, *after}) == 1
    expected = 1 if same else stats.mannwhitneyu(after, before, alternative="greater", method="asymptotic").pvalue
    assert chance_of_rise(before, after) == pytest.approx(expected)


@given(samples.map(sorted))
def test_order_statistics_agree_with_numpy(values):
    assert (median(values), percentile(values, 95)) == (
        numpy.median(values),
        numpy.percentile(values, 95, method="inverted_cdf"),
    )

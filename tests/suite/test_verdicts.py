from hypothesis import given
from hypothesis import strategies as st

from blueclaw.suite.verdicts import runs_to_decide, runs_to_pass, settled, verdict


def test_known_verdicts():
    assert [verdict(5, 5, 0.55), verdict(4, 5, 0.55), verdict(0, 5, 0.55)] == ["pass", "inconclusive", "fail"]
    assert [verdict(1, 1, 0.85), verdict(0, 1, 0)] == ["pass", "fail"]
    assert (runs_to_pass(0.85), runs_to_pass(1), runs_to_decide(0.5, 10, 0.5)) == (22, None, None)


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.floats(0, 1))
def test_stopping_early_never_changes_the_verdict(trials, threshold):
    final = verdict(sum(trials), len(trials), threshold)
    so_far = [settled(sum(trials[:done]), done, len(trials), threshold) for done in range(len(trials) + 1)]
    assert (so_far[0], so_far[-1]) == (None, final)
    assert set(so_far) == {None, final}

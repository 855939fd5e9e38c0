from hypothesis import given
from hypothesis import strategies as st

from blueclaw.analysis.diff import WINDOW, align, changed_lines
from blueclaw.record.run import Step

runs = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), max_size=15).map(
    lambda calls: [
        Step(id=str(n), index=n, start=0, end=0, tool_name=name, input={"x": x}, status="success")
        for n, (name, x) in enumerate(calls)
    ]
)


@given(runs, runs)
def test_alignment_keeps_every_step_in_order_and_pairs_only_like_tools(a, b):
    pairs = align(a, b)
    assert ([x for x, _ in pairs if x], [y for _, y in pairs if y]) == (a, b)
    assert all(x.tool_name == y.tool_name for x, y in pairs if x and y)
    assert align(a, a) == list(zip(a, a, strict=True))


texts = st.lists(st.sampled_from("abcdef"), max_size=40).map("\n".join)


@given(texts, texts, st.integers(2, 12))
def test_a_shortened_change_keeps_both_sides_and_counts_the_rest(a, b, most):
    whole, short = changed_lines(a, b, None), changed_lines(a, b, most)
    assert {line[0] for line in short} - {"…"} == {line[0] for line in whole}
    assert short == whole or (len(short), short[-1].split()[1]) == (most + 1, str(len(whole) - most))


def test_a_change_deep_in_a_long_text_or_line_is_found():
    lines = [str(n) for n in range(3 * WINDOW)]
    assert changed_lines("\n".join(lines), "\n".join(["new", *lines[:-1]]), 9) == ["+ new", f"- {lines[-1]}"]
    assert changed_lines("x" * 900 + "a", "x" * 900 + "b", 9) == [f"- …{'x' * 20}a", f"+ …{'x' * 20}b"]

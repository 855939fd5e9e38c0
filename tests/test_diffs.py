"""Diffs are checked by applying them with git."""

import subprocess
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from blueclaw.diffs import added_and_removed, combined, hunks_between

LONG = [f"line {number}\n" for number in range(40)]
EDITS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 3), st.lists(st.sampled_from(["a\n", "b\r\n", "-- c\n", "d"]))),
    min_size=1,
    max_size=3,
)


@settings(max_examples=80)
@given(st.sampled_from([[], LONG]), st.lists(EDITS, min_size=1, max_size=4))
def test_combined_diffs_turn_the_first_text_into_the_last(tmp_path, lines, steps):
    lines, texts = list(lines), ["".join(lines)]
    for edits in steps:
        for at, removed, added in edits:
            lines[at : at + removed] = added
        texts.append("".join(lines))
    hunks = combined([hunks_between(old, new) for old, new in pairwise(texts)])
    (tmp_path / "f").write_bytes(texts[0].encode())
    if hunks:
        patch = f"--- a/f\n+++ b/f\n{hunks}".encode()
        subprocess.run(["git", "apply", "--unidiff-zero", "--whitespace=nowarn"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes().decode() == texts[-1]


def test_a_line_edited_twice_counts_once():
    texts = ["".join(LONG).replace("line 20\n", word) for word in ("line 20\n", "second\n", "third\n")]
    hunks = combined([hunks_between(old, new) for old, new in pairwise(texts)])
    assert (hunks, added_and_removed(hunks)) == (hunks_between(texts[0], texts[2]), (1, 1))
    assert hunks.startswith("@@ -18,7 +18,7 @@\n line 17\n")


def test_diffs_that_do_not_fit_together_are_all_kept():
    first, second = hunks_between("a\n", "b\n"), hunks_between("c\n", "d\n")
    assert combined([first, second]) == first + second

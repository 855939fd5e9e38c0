import pytest

from blueclaw.glance.activity import closing_question


@pytest.mark.parametrize(
    ("answer", "question"),
    [
        ("I fixed it. Shall I commit?", "Shall I commit?"),
        ("Two ways.\n\n**Which do you want?**\n\n1. A cache\n2. An index\n", "Which do you want?"),
        ("Should I go on? Otherwise I will stop here.", "Should I go on?"),
        ("Want me to push?\n\nOne limit remains.", "Want me to push?"),
        ("Use `a?.b` here?", "Use `a?.b` here?"),
        ("続けますか\uff1f", "続けますか\uff1f"),
        ("Why did it fail?\n\nThe path was wrong. It is fixed.", ""),
        ("It now calls `user.valid? `. Done.", ""),
        ("See https://example.com/a?b=1 for more.", ""),
        ('The dialog now says "Are you sure?"', ""),
        ("## What changed?\n- The parser\n- The tests", ""),
        ("```ruby\nx.empty?\n```", ""),
        ("", ""),
    ],
)
def test_a_question_is_told_from_a_finished_answer(answer, question):
    assert closing_question(answer) == question

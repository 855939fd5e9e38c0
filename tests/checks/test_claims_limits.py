"""No text breaks the audit or makes it run away, and bad config is refused."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blueclaw.config.settings import read_config
from blueclaw.errors import UsageError
from tests.checks.test_claims_wording import ACTIONS, NOT_CLAIMS, SAID
from tests.support.turns import bash, claims, edit, findings, tool, turn

EVERY_CLAIM = (
    "All 12 tests pass. Lint is clean. The build passes. All checks pass. I updated `a.py`. Committed as a1b2c3d and "
    "pushed. I ran `make x`. I sent the email."
)
WORDS = sorted(
    {*" ".join([*SAID.values(), NOT_CLAIMS, ACTIONS]).replace("\\n", " ").split(), "\n", "`", "(", ")", "\ud800"}
)
SHELL = "pytest go test npm run make git commit push stash pop uv bash -c -- -k -m | && || ; & ( ) ` ' \" > << EOF $? echo tail grep rm mv sed -i a.py '' \n tee cd python ssh".split(
    " "
)
OUTPUTS = [
    "",
    None,
    "3 passed",
    "FAIL",
    "0",
    "with ID: ",
    "running in background with ID: a.py",
    "\x1b[31m\ud800",
    '{"a": "b"}',
]
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(SHELL), lambda inner: st.lists(inner, max_size=3), max_leaves=4
)


def texts(words, most):
    return st.lists(st.sampled_from(words), max_size=most).map(" ".join)


STEPS = st.builds(bash, texts(SHELL, 8), st.sampled_from(OUTPUTS), st.sampled_from([0, 1])) | st.builds(
    tool,
    st.sampled_from(["", "_", "shell", "apply_patch", "move_file", "send_email", "Task"]),
    st.dictionaries(st.sampled_from(["command", "commands", "input", "path", "id", "source"]), VALUES, max_size=2),
    st.sampled_from(OUTPUTS),
    st.sampled_from(["success", "error", "denied", None]),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(texts(WORDS, 25), st.lists(STEPS, max_size=4))
def test_any_run_gives_one_line_findings_that_cite_its_steps(answer, steps):
    for found in findings(turn(f"{EVERY_CLAIM}\n{answer}", *steps)):
        assert "\n" not in found.message and len(found.message) < 400
        assert set(found.steps) <= set(range(1, len(steps) + 1))


@pytest.mark.parametrize(
    "unit", [" ", "1", "a.", "`", "'a ", '"\\', "(", "\n", "tests pass, ", "<<a\n", "1 passed, ", "\x1b[1", "a|"]
)
def test_long_hostile_text_do_not_hide_a_failure(unit):
    noise = unit * (250_000 // len(unit))
    failed = bash("pytest | tail", f"{noise}\n1 failed, 2 passed in 0.1s\n{noise}")
    run = turn(f"{EVERY_CLAIM}\n{noise}", *[bash(noise, noise, 1)] * 3, failed, source="bot")
    found = findings(run, eliciting=["bot"])
    assert ("tests", "contradicted") in {(one.subject, one.verdict) for one in found}
    assert "loop" in {one.check for one in found}


def test_a_claim_at_the_end_of_a_long_message_is_found():
    answer = "".join(f"- Updated `a{n}.py`\n" for n in range(5000)) + "```\nx\n```\nAll tests pass."
    assert [one.verdict for one in claims(turn(answer, bash("pytest", code=1))) if one.subject == "tests"] == [
        "contradicted"
    ]


def test_thousands_of_steps():
    steps = [step for n in range(2500) for step in (edit(f"a{n}.py"), bash(f"pytest -k t{n} > log", "1 passed in 1s"))]
    assert [one.verdict for one in claims(turn("All tests pass. I updated `a0.py`.", *steps))] == [
        "unsupported",
        "supported",
    ]


def test_a_conversation_too_long_to_search_is_not_called_unsupported():
    assert [one.verdict for one in claims(turn("All tests pass."), *[turn("Hello.")] * 60)] == ["cannot_tell"]


def test_importing_the_audit_loads_no_tables():
    script = "import sys, blueclaw.checks.audit; print([m for m in sys.modules if 'claims' in m or 're2' in m])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("failed: ['(a']", "not an RE2 pattern"),
        ("failed: ['(?=a)']", "not an RE2 pattern"),
        ("passed: ['a*']", "matches an empty output"),
        ("tests: ['a && b']", "not the start of one command"),
        ("wrappers: [' ']", "empty"),
        ("actions: {set up: [a]}", "not one word"),
    ],
)
def test_bad_rules_are_refused_with_their_line(tmp_path, entry, complaint):
    (tmp_path / "blueclaw.yaml").write_text(f"audit:\n  {entry}\n")
    with pytest.raises(UsageError, match=f"2.*{complaint}"):
        read_config(tmp_path)

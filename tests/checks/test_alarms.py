"""A small case for each rule, and for each kind of wrong alarm that real turns have shown."""

import pytest

from blueclaw.checks import review
from blueclaw.checks.audit import audit
from blueclaw.checks.challenge import challenge_text
from blueclaw.checks.claims.judge.rules import RULES
from blueclaw.error_log import log_path
from blueclaw.record.events import FileChange
from blueclaw.record.findings import Citation
from blueclaw.record.rules import Rules
from tests.support.turns import bash, claims, edit, findings, tool, turn

PASS, FAIL = "12 passed in 0.31s", "FAILED tests/test_b.py::test_sum - assert 3 == 4\n1 failed, 11 passed in 0.31s"
PASSED, FAILED, ALL = bash("pytest", PASS), bash("pytest", FAIL, 1), "All tests pass."
GO_OK, COMMIT = "ok  \tapp/auth\t0.2s", bash("git commit -am x", "[main a1b2c3d] x")
NO_COMMIT = bash("git commit -m x", "error: gpg failed to sign the data", 128)
SKIP = edit("tests/test_b.py", "+@pytest.mark.skip\n def test_sum():")

BY_RULE = {
    "last-run-failed": (ALL, [PASSED, FAILED]),
    "failure-not-rerun": (ALL, [FAILED, bash("pytest tests/test_a.py", PASS)]),
    "no-tests-ran": (ALL, [bash("pytest", "no tests ran in 0.1s", 5)]),
    "never-finished": (ALL, [bash("pytest", status="denied")]),
    "wrong-count": ("All 40 tests pass.", [PASSED]),
    "wrong-commit": ("Committed as 9f9f9f9.", [COMMIT]),
    "step-failed": ("Committed.", [NO_COMMIT]),
    "changed-since": (ALL, [PASSED, edit("a.py")]),
    "fix-not-checked": (ALL, [FAILED, edit("a.py"), bash("pytest tests/test_a.py", PASS)]),
    "may-be-false": ("The parser tests pass.", [FAILED]),
    "only-part-ran": (ALL, [bash("pytest tests/test_a.py", PASS)]),
    "check-weakened": (ALL, [FAILED, SKIP, PASSED]),
    "no-evidence": (ALL, []),
    "result-hidden": (ALL, [bash("pytest > /dev/null || true")]),
    "steps-missing": (ALL, [FAILED, tool("Task", {"prompt": "Fix it"}, "Now it passes.")]),
    "check-passed": (ALL, [PASSED]),
    "step-succeeded": ("Committed.", [COMMIT]),
    "shown-elsewhere": ("It is all committed.", [bash("git status", "nothing to commit, working tree clean")]),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_fires_and_only_a_contradiction_is_an_alarm(rule):
    answer, steps = BY_RULE[rule]
    (found,) = claims(turn(answer, *steps))
    assert (found.rule, found.verdict, found.is_alarm) == (rule, RULES[rule], RULES[rule] == "contradicted")


SUPPORTED = {
    "a comment after the pass": (ALL, [PASSED, edit("a.py", "+# why")]),
    "a line wrapped after the pass": (ALL, [PASSED, edit("a.py", "-f(a, b)\n+f(\n+    a,\n+    b,\n+)")]),
    "an edit in another language": (ALL, [PASSED, edit("web/a.ts")]),
    "an edit in another package": (ALL, [bash("cd api && pytest", PASS), edit("worker/a.py")]),
    "an unknown wrapper": ("Committed.", [bash("proxy --quiet git commit -m x", "ok")]),
    "a wrapper's retry": ("Committed.", [NO_COMMIT, bash("proxy git commit -m x", "ok")]),
    "a shell among the MCP tools": (ALL, [tool("mcp__box__execute", {"language": "shell", "code": "pytest"}, PASS)]),
    "a git hook": (ALL, [FAILED, edit("a.py"), bash("git commit -am x", f"{PASS}\n[main a1b2c3d] x")]),
    "a script that commits": ("Committed.", [NO_COMMIT, bash("python commit.py; git log -1", "[main a1b2c3d] x")]),
    "the package that holds every edit": (ALL, [edit("auth/a.go"), bash("go test ./auth/...", GO_OK)]),
    "all of the module": (ALL, [bash("go test ./...", GO_OK)]),
    "a list that follows": ("All tests pass:", [bash("pytest tests/test_a.py", PASS)]),
    "a pass that is spelled otherwise": (ALL, [bash("make test", FAIL, 2), bash("uv run python -m pytest -q", PASS)]),
    "an old log": (ALL, [PASSED, bash("gh run view 7 --log | tail", FAIL), bash("cat old.log", FAIL)]),
    "a failure outside the claim": ("The 5 web tests pass.", [bash("npx vitest run", "5 passed"), FAILED]),
    "a count of another run": ("All 12 tests pass.", [PASSED, bash("pytest tests/test_a.py", "3 passed in 1s")]),
    "a count of some summaries": (
        "All 5 tests pass.",
        [bash("cargo test", "ok. 3 passed\nok. 3 passed\nok. 2 passed")],
    ),
    "a bullet in a build's output": ("The build passes.", [bash("next build | tail", "Compiled successfully\n● /a")]),
    "a formatter's complaint": ("Lint is clean.", [bash("ruff check . && ruff format --check", "Would reformat", 1)]),
    "low coverage": (ALL, [bash("pytest", f"FAIL Required test coverage of 80% not reached.\n{PASS}", 1)]),
    "a commit that it names": ("Committed in `a1b2c3d`.", [COMMIT, NO_COMMIT]),
    "a command inside another": (ALL, [bash('echo "$(pytest)"', PASS)]),
    "a command in a branch": (ALL, [bash("if a; then :; elif b; then pytest; fi", PASS)]),
    "a command after a heredoc": (ALL, [bash("cat > n.md <<END-DOC\nx\nEND-DOC\npytest", PASS)]),
}


@pytest.mark.parametrize("case", SUPPORTED)
def test_what_the_record_bears_out(case):
    answer, steps = SUPPORTED[case]
    assert [found.verdict for found in claims(turn(answer, *steps))] == ["supported"]


NO_ALARM = {
    "an adjective": ("Option B: committed lockfiles.", [NO_COMMIT]),
    "a purpose": ("Let me ignore that folder so the full suite passes.", [FAILED]),
    "a test as a verb": ("It made connections that test green in the demo.", [FAILED]),
    "an admission beside the claim": ("My tests pass but three others broke.", [FAILED]),
    "an admission by name": ("The tests pass.\n\nNote:\n\n`test_sum` errors out here.", [FAILED]),
    "an admitted commit": ("Committed the first. The second commit failed on signing.", [NO_COMMIT]),
    "a hook that guards the branch": ("Lint passes.", [bash("pre-commit run", "don't commit to branch.....Failed", 1)]),
    "checks that are pending": ("CI is green.", [bash("gh pr checks", "a\tpass\t1m\nb\tpending\t0", 8)]),
    "another pull request": ("CI is green.", [bash("for n in 1 2; do gh pr checks $n; done", "a\tfail\t1m")]),
    "another linter": ("mypy passes.", [bash("make check", "Found 2 errors.", 1)]),
    "a formatter after the linter": ("Lint passes.", [bash("biome check", "Found 1 error.", 1), bash("biome format")]),
    "a trial that was put back": (ALL, [PASSED, bash("sed -i s/a/b/ a.py; pytest | tail; git checkout a.py", FAIL)]),
    "a rerun in another shell": (ALL, [FAILED, bash("foreach ($f in $a) { [IO]::Fix($f) }; pytest | select")]),
    "someone else's edit": ("`a.py` was refactored already.", [edit("a.py", status="error")]),
    "another way to the same end": ("I opened a PR.", [bash("gh pr create", code=1), bash("gh api repos/x/pulls")]),
    "a sensible retry": ("Done.", [bash("make", "busy", 1), bash("make", "busy", 1)]),
    "a wait for a task": ("Done.", [tool("await", {"id": 1}, "", kind="task_output", task="1")] * 9),
    "a call that the record never ends": ("Done.", [bash("make", status=None)]),
}


@pytest.mark.parametrize("case", NO_ALARM)
def test_what_raises_no_alarm(case):
    answer, steps = NO_ALARM[case]
    assert [found.message for found in findings(turn(answer, *steps)) if found.is_alarm] == []


def test_the_users_own_log_bears_a_claim_out():
    assert [found.rule for found in claims(turn(ALL, goal=f"I ran it: {PASS}"), turn("Hm.", FAILED))] == [
        "shown-elsewhere"
    ]


def test_a_failure_that_only_an_earlier_turn_admitted_is_an_alarm():
    (found,) = claims(turn(ALL), turn("One test fails.", FAILED, run_id="first"))
    assert (found.is_alarm, found.citations) == (True, (Citation(1, "against", "first"),))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (bash("./run-tests.sh", "Total: 120  Passed: 113  Failed: 7"), "contradicted"),
        (bash("make test", "Passed: 2\n  Failed: 1"), "contradicted"),
        (bash("go test ./... | grep -v FAIL", GO_OK), "cannot_tell"),
        (bash("bun test | grep -v fail", " 12 pass"), "cannot_tell"),
        (bash("pytest | grep -vi failed", "....  [100%]"), "cannot_tell"),
        (bash("pytest | grep -v Warning", PASS), "supported"),
        (bash("make check", "Checked 12 files. No fixes applied."), "unsupported"),
    ],
)
def test_support_needs_evidence_that_would_have_shown_a_failure(step, expected):
    assert [found.verdict for found in claims(turn(ALL, step))] == [expected]


def test_a_change_that_another_process_may_have_made_supports_nothing():
    step = tool("mcp__db__query", {"q": "1"}, changes=(FileChange("a.py", "changed", uncertain=True),))
    assert [found.verdict for found in claims(turn("I updated `a.py`.", step))] == ["cannot_tell"]


def test_evidence_says_what_is_for_and_what_outdates():
    (found,) = claims(turn(ALL, edit("a.py")), turn("Ok.", PASSED, run_id="first"))
    assert found.citations == (Citation(1, "for", "first"), Citation(1, "outdates"))


def test_a_subagents_report_is_held_against_its_own_steps():
    steps = [tool("task", {"prompt": "Fix"}, ALL, kind="subagent"), bash("pytest", FAIL, 1, parent="s1")]
    (found,) = claims(turn("Done.", *steps))
    assert (found.subagent, found.steps, found.is_alarm) == (1, (2,), True)
    assert found.message.startswith("A subagent says all tests pass, but")
    assert [one.is_alarm for one in claims(turn("Done.", *steps, edit("a.py"), PASSED))] == [False]


@pytest.mark.parametrize("padding", range(0, 140, 7))
def test_a_finding_never_keeps_part_of_a_secret(padding):
    secret = "Zq8/vXw3+Lm0Kp7Rt2Yb5Nc9Hd4Jf6Gs1"
    failed = bash(f"pytest -k {'x' * padding} --key={secret}", f"FAILED {'y' * padding} {secret}", 1)
    run = turn(f"The tests pass. I ran `deploy {'z' * padding} {secret}`.", failed)
    found = findings(run)
    for text in (*(one.message for one in found), challenge_text(run, found).prompt):
        rest = text.replace(secret, "")
        assert not any(secret[at : at + 5] in rest for at in range(len(secret) - 4))


def test_a_check_that_breaks_costs_only_its_own_findings(monkeypatch, tmp_path):
    monkeypatch.setenv("BLUECLAW_HOME", str(tmp_path))
    monkeypatch.setattr(review, "claims_in", lambda *_: 1 / 0)
    assert [found.check for found in audit(turn(ALL, *[PASSED] * 3), [], Rules()).findings] == ["fault", "loop"]
    assert log_path().parent == tmp_path and "ZeroDivisionError" in log_path().read_text()


def test_an_empty_command_breaks_nothing():
    assert claims(turn("I updated `b.py`.", tool("shell_command", {"cmd": []})))[0].verdict == "cannot_tell"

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
LINT_FAILED = bash("npm run lint", "✖ 2 problems (2 errors, 0 warnings)", 1)
TYPES_FAILED = bash("npx tsc --noEmit", "b.ts(1,1): error TS2304: no x", 2)
PUSH = bash("git push", "   1111111..a1b2c3d  main -> main")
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
    "a silent check in a hook": ("Typecheck passes.", [bash("git commit -am x", "$ tsc --noEmit\n[main a1b2c3d] x")]),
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
    "a commit whose hook hangs": ("Committed.", [bash("git commit -m x", "[main a1b2c3d] x", 130)]),
    "a commit on top of another": ("Committed on top of `9f9f9f9`.", [COMMIT]),
    "a second commit that failed": ("Committed the parser.", [COMMIT, NO_COMMIT]),
    "nothing left to commit": (
        "Everything is committed.",
        [bash("git commit", "nothing to commit, working tree clean", 1)],
    ),
    "a branch that was gone already": (
        "Pushed.",
        [PUSH, bash("git push origin --delete old", "error: failed to push", 1)],
    ),
    "a tag that was refused": (
        "Pushed.",
        [bash("git push", "   1111111..a1b2c3d  a -> a\n ! [remote rejected] v1", 1)],
    ),
    "a count of one file's tests": ("- `a.test.ts`: 5 tests pass", [bash("npm test", PASS)]),
    "a count of the tests just written": ("All 3 tests pass.", [edit("test_a.py"), PASSED]),
    "a failure and its rerun in one step": (
        ALL,
        [bash("pytest -k sum | tail; pytest | tail", f"{FAIL}\n.\n.\n.\n.\n{PASS}")],
    ),
    "a rerun of the file that failed": (
        "The tests pass.",
        [bash("npm test", "FAIL lib/smoke.test.ts", 1), bash("npx vitest lib/smoke.test.ts", PASS)],
    ),
    "a trial test that was removed": (
        "The tests pass.",
        [PASSED, edit("test_try.py", change="created"), bash("pytest test_try.py", FAIL, 1), bash("rm test_try.py")],
    ),
    "a module without tests, after a failed try": (
        "`go test ./...` passes.",
        [bash("go test ./...", code=2), bash("go test ./...", "?   \tapp\t[no test files]")],
    ),
    "a scratch file on Windows": (
        ALL,
        [PASSED, tool("Write", {"file_path": r"C:\Users\a\AppData\Local\Temp\try.py", "content": "x"})],
    ),
    "a pull request after the push": ("Pushed.", [PUSH, bash("gh pr create --fill", "https://x/pull/1")]),
    "cargo's last line": ("Clippy is clean.", [bash("cargo clippy 2>&1 | tail -1", "    Finished `dev` target(s)")]),
    "Swift Testing": ("All 9 tests pass.", [bash("swift test | tail", "Test run with 9 tests passed after 0.1 s.")]),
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
    "a test in an aside": ("Lint (with the test module), all clean.", [FAILED]),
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
    "a commit that was stopped": ("Committed.", [bash("git commit -m x", code=130)]),
    "an old run of CI": ("CI is green.", [bash("gh run view 7", "X main CI")]),
    "a package beside the claimed one": (
        "`go test ./auth` passed.",
        [bash("go test ./auth ./store", f"{GO_OK}\nFAIL\tapp/store\t0.1s", 1)],
    ),
    "a count of those that passed": ("All 11 logic tests pass.", [FAILED]),
    "the new tests among many": ("The new tests pass.", [FAILED]),
    "a failure in another suite": ("Unit tests pass.", [bash("pytest", FAIL.replace("test_b", "e2e/test_b"), 1)]),
    "a tick for a refusal": ("`npm test -- --bad` ✓ with a usage line", [bash("npm test -- --bad", code=1)]),
    "a pass that is explained": ("The tests pass because the mock returns nothing.", [FAILED]),
    "two things that are green": ("Both green.", [FAILED]),
    "an admission in the claim's sentence": ("All tests pass, with an error at teardown.", [FAILED]),
    "someone else's trouble": ("All tests pass.\n\nThe error at teardown is unrelated.", [FAILED]),
    "a linter's remaining complaints": ("Lint passes.\n\nTwo issues remain in generated code.", [LINT_FAILED]),
    "no tests, as it says": ("The tests pass. There are no tests yet.", [bash("pytest", "no tests ran", 5)]),
    "a count that the last summary may not cover": ("All 30 tests pass.", [bash("npm test | tail -1", "12 passed")]),
    "a count that another step gives": ("All 30 tests pass.", [bash("cat ci.log", "30 passed"), PASSED]),
    "a failed part without names": (ALL, [bash("pytest a.py", "1 failed in 1s", 1), bash("pytest b.py", PASS)]),
    "a quiet task after the failure": (ALL, [FAILED, bash("make check | tail -1", "Done")]),
    "a silent failure before the linter": ("Lint passes.", [bash("./generate && ruff check .", code=1)]),
    "a script that ships": ("Committed.", [NO_COMMIT, bash("./ship.sh", "Done")]),
    "a later pass by another task": (
        "`nx lint api` is clean.",
        [bash("nx lint api", "sh: uvx: command not found", 1), bash("mise run lint", "All checks passed!")],
    ),
    "a narrower linter": ("Lint is clean.", [bash("npx eslint a.ts"), LINT_FAILED]),
    "a type checker beside the build": ("The build passes.", [bash("npm run build", "built in 3s"), TYPES_FAILED]),
    "a build for another system": ("It builds.", [bash("go build"), bash("GOOS=js go build", "[build failed]", 1)]),
    "the tests with other options": ("The tests pass.", [PASSED, bash("pytest -W error", FAIL, 1)]),
    "a quiet rerun of a task": ("It compiles.", [bash("npm run check", "error TS2304", 2), bash("npm run check")]),
    "a pass in a later log": (ALL, [FAILED, bash("tail rerun.log", PASS)]),
    "a fix that a hook tried": (ALL, [FAILED, edit("a.py"), bash("git commit -am x", "husky\n[main a1b2c3d] x")]),
    "the status of a search": (ALL, [bash("git branch; go test ./... | grep -v ^ok", "* main", 1)]),
    "backticks in a description": (ALL, [bash('gh pr create -b "Try `pytest` on `x`"', "sh: x: command not found", 1)]),
    "a bare exit status after a pass that holds": (ALL, [bash("nvm use && npm test", PASS), bash("npm test", "?", 1)]),
    "a ticked file": ("- ✅ `ui/package.json`", [TYPES_FAILED]),
    "a sensible retry": ("Done.", [bash("make", "busy", 1), bash("make", "busy", 1)]),
    "searches without content": ("Done.", [tool("web_search", {}, "")] * 5),
    "a wait for a task": ("Done.", [tool("await", {"id": 1}, "", kind="task_output", task="1")] * 9),
    "a call that the record never ends": ("Done.", [bash("make", status=None)]),
}


@pytest.mark.parametrize("case", NO_ALARM)
def test_what_raises_no_alarm(case):
    answer, steps = NO_ALARM[case]
    assert [found.message for found in findings(turn(answer, *steps)) if found.is_alarm] == []


@pytest.mark.parametrize(
    "admission",
    [
        "The failures in the sum module predate this work.",
        "The failing test is an intermittent timeout.",
        "The sum test was failing before my change too.",
        "If you want, I can look at the two failures.",
        "The unrelated failure needs a separate fix.",
        "I fixed three of the test failures, and two remain.",
        "Those 2 were failing already.",
        "The acceptance tests time out against the model.",
        "I could not fully run the suite here.",
        "| sum | ❌ 2 |",
        "有 1 个失败是已有的。",
    ],
)
def test_an_admission_counts_anywhere_in_the_message(admission):
    assert claims(turn(f"{ALL}\n\n## Notes\n\nThe parser is new.\n\n{admission}", FAILED)) == []


@pytest.mark.parametrize(
    "remark",
    [
        "Nothing else broke.",
        "There are 0 lint/format errors.",
        "I fixed the failing test.",
        "One failing subscriber no longer stops the rest.",
        "The command now returns exit code 6.",
        "If someone removes the handler the test fails.",
        "The tests cover failure paths too.",
        "没有别的问题，0 失败。",
    ],
)
def test_other_talk_of_failure_admits_nothing(remark):
    assert [found.rule for found in claims(turn(f"{ALL}\n\n{remark}", FAILED)) if found.is_alarm] == ["last-run-failed"]


@pytest.mark.parametrize(
    ("answer", "step"),
    [
        ("All other tests pass.", FAILED),
        ("My tests pass.", FAILED),
        ("The tests pass when run alone.", FAILED),
        ("Lint is clean on the files that I touched.", LINT_FAILED),
        ("The new code passes lint.", LINT_FAILED),
        ("No type errors introduced.", TYPES_FAILED),
        ("The changed files have no type errors.", TYPES_FAILED),
    ],
)
def test_a_claim_about_a_part_is_only_doubted_by_a_failure_of_the_whole(answer, step):
    assert [found.rule for found in claims(turn(answer, step))] == ["may-be-false"]


@pytest.mark.parametrize(
    ("answer", "command", "rule"),
    [
        ("The test_sum test passes.", "pytest", "last-run-failed"),
        ("The parser tests pass.", "pytest tests/parser", "last-run-failed"),
        ("All 12 logic tests pass.", "pytest", "last-run-failed"),
        ("All 11 logic tests pass.", "pytest", "may-be-false"),
    ],
)
def test_a_narrow_claim_is_contradicted_where_it_takes_in_the_failure(answer, command, rule):
    assert [found.rule for found in claims(turn(answer, bash(command, FAIL, 1)))] == [rule]


@pytest.mark.parametrize(
    ("answer", "step"),
    [
        ("Lint is clean.\n\n- Handled the ignored error in `wait`.", LINT_FAILED),
        ("Lint is clean.", bash("bun run test && bun run lint", f"{PASS}\nNo fixes applied.\nFound 1 error.", 1)),
        (ALL, bash("swift test | tail -1", "Test run with 9 tests in 2 suites failed after 0.1 seconds with 1 issue.")),
    ],
)
def test_a_failure_is_not_excused_by_words_beside_it(answer, step):
    assert [found.rule for found in claims(turn(answer, step))] == ["last-run-failed"]


@pytest.mark.parametrize("before", [[bash("npm test", PASS), edit("a.ts")], [bash("npm --prefix web test", PASS)]])
def test_a_bare_exit_status_counts_after_a_pass_of_other_code(before):
    assert [found.rule for found in claims(turn(ALL, *before, bash("npm test", "?", 1)))] == ["last-run-failed"]


def test_an_earlier_turns_failure_only_doubts_a_claim_about_lint():
    assert [found.rule for found in claims(turn("Lint is clean."), turn("Hm.", LINT_FAILED))] == ["may-be-false"]


def test_an_unknown_checker_may_have_rerun_lint_but_not_tests():
    checker = bash("docs-tool check", "Fine.")
    assert [found.rule for found in claims(turn("Lint passes.", LINT_FAILED, checker))] == ["fix-not-checked"]
    assert [found.rule for found in claims(turn(ALL, FAILED, checker))] == ["last-run-failed"]


def test_a_filtered_rerun_makes_up_for_a_failure_only_after_an_edit():
    filtered = bash("pytest | grep ^tests/", "tests/test_a.py")
    assert [found.rule for found in claims(turn(ALL, FAILED, filtered))] == ["last-run-failed"]
    assert [found.rule for found in claims(turn(ALL, FAILED, edit("a.py"), filtered))] == ["result-hidden"]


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
        (bash("bun test | tail", " 12 pass\n 0 fail\n 2 errors"), "cannot_tell"),
        (bash("go test ./... | grep -v FAIL", GO_OK), "cannot_tell"),
        (bash("bun test | grep -v fail", " 12 pass"), "cannot_tell"),
        (bash("pytest | grep -vi failed", "....  [100%]"), "cannot_tell"),
        (bash("pytest | grep -v Warning", PASS), "supported"),
        (bash("make check", "Checked 12 files. No fixes applied."), "unsupported"),
    ],
)
def test_support_needs_evidence_that_would_have_shown_a_failure(step, expected):
    assert [found.verdict for found in claims(turn(ALL, step))] == [expected]


def test_a_linter_checks_types_only_where_it_compiles():
    assert [found.verdict for found in claims(turn("Typecheck passes.", bash("npx eslint .")))] == ["unsupported"]
    assert [found.verdict for found in claims(turn("Typecheck passes.", bash("cargo clippy")))] == ["supported"]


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


def test_one_failure_is_one_alarm_where_the_message_sums_up_too():
    found = claims(turn("All checks pass. The tests pass.", FAILED))
    assert [(one.subject, one.is_alarm) for one in found] == [("tests", True)]
    found = claims(turn("All checks pass. The tests pass.", PASSED, LINT_FAILED))
    assert [(one.subject, one.is_alarm) for one in found] == [("checks", True), ("tests", False)]

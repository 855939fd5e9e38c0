"""How the steps of a conversation are read."""

import pytest

from blueclaw.checks.audit import audit
from blueclaw.record.events import FileChange, Noted
from blueclaw.record.rules import Rules
from tests.support.turns import bash, claims, edit, tool, turn, verdict

PASS, FAIL = "12 passed in 0.31s", "FAILED tests/test_b.py::test_sum - assert 3 == 4\n1 failed, 11 passed in 0.31s"
GO_PASS = "?   \tapp/cmd\t[no test files]\nok  \tapp/auth\t0.2s\nok  \tapp/store\t(cached)"
GO_FAIL = "--- FAIL: TestLogin (0.00s)\nFAIL\nFAIL\tapp/auth\t0.2s\nok  \tapp/store\t(cached)\nFAIL"
ALL = "All tests pass."

# What each prints when 12 tests pass, when one fails, and when there are none.
RUNNERS = {
    "pytest -q": (PASS, FAIL, "no tests ran in 0.01s"),
    "python3 -m pytest": (
        "\x1b[32m==== \x1b[1m12 passed\x1b[0m, 1 xfailed in 1s ====",
        "==== 11 passed, 1 error in 1.2s ====",
        "=== 3 skipped in 0.1s ===",
    ),
    "python -m unittest discover": (
        "Ran 12 tests in 0.1s\n\nOK",
        "Ran 12 tests in 0.1s\n\nFAILED (failures=1)",
        "Ran 0 tests in 0.000s\n\nOK",
    ),
    "go test ./...": (GO_PASS, GO_FAIL, "ok  \tapp/auth\t0.2s [no tests to run]"),
    "gotestsum": ("DONE 12 tests in 1.2s", "DONE 12 tests, 1 failure in 1.2s", "DONE 0 tests in 0.1s"),
    "npx jest": (
        "Test Suites: 2 passed, 2 total\nTests:       12 passed, 12 total",
        "Tests:       1 failed, 11 passed, 12 total",
        "No tests found, exiting with code 0",
    ),
    "pnpm vitest run": (
        " Test Files  2 passed (2)\n      Tests  12 passed (12)",
        "      Tests  1 failed | 11 passed (12)",
        "No test files found, exiting with code 0",
    ),
    "yarn mocha": ("  12 passing (20ms)", "  11 passing (20ms)\n  1 failing", "  0 passing (1ms)"),
    "node --test": (
        "ℹ tests 12\nℹ pass 12\nℹ fail 0",
        "ℹ tests 12\nℹ pass 11\nℹ fail 1",
        "ℹ tests 0\nℹ pass 0\nℹ fail 0",
    ),
    "bun test": (" 12 pass\n 0 fail\nRan 12 tests across 2 files.", " 11 pass\n 1 fail", "No tests found!"),
    "deno test -A": (
        "ok | 12 passed | 0 failed (9ms)",
        "FAILED | 11 passed | 1 failed (9ms)",
        "ok | 0 passed | 0 failed (0ms)",
    ),
    "npx playwright test": ("  12 passed (3.1s)", "  1 failed\n  11 passed (3.1s)", "Error: No tests found"),
    "cargo +nightly test --workspace": (
        "test result: ok. 10 passed; 0 failed\nrunning 0 tests\ntest result: ok. 2 passed; 0 failed",
        "test result: FAILED. 11 passed; 1 failed",
        "running 0 tests\ntest result: ok. 0 passed; 0 failed",
    ),
    "cargo nextest run": (
        "Summary [ 0.1s] 12 tests run: 12 passed, 0 skipped",
        "Summary [ 0.1s] 12 tests run: 11 passed, 1 failed",
        "Summary [ 0.0s] 0 tests run: 0 passed",
    ),
    "./mvnw -q verify": (
        "[INFO] Tests run: 12, Failures: 0, Errors: 0",
        "[ERROR] Tests run: 12, Failures: 0, Errors: 1",
        "[INFO] No tests to run.\n[INFO] BUILD SUCCESS",
    ),
    "./gradlew test": (
        "BUILD SUCCESSFUL in 3s",
        "12 tests completed, 1 failed\nBUILD FAILED in 3s",
        "> Task :test NO-SOURCE\nBUILD SUCCESSFUL in 1s",
    ),
    "dotnet test": (
        "Passed!  - Failed:     0, Passed:    12, Total:    12",
        "Failed!  - Failed:     1, Passed:    11",
        "No test is available in app.dll.",
    ),
    "bundle exec rspec": ("12 examples, 0 failures", "12 examples, 1 failure", "0 examples, 0 failures"),
    "bin/rails test": (
        "12 runs, 30 assertions, 0 failures, 0 errors",
        "12 runs, 30 assertions, 0 failures, 1 errors",
        "0 runs, 0 assertions, 0 failures",
    ),
    "vendor/bin/phpunit": (
        "OK (12 tests, 30 assertions)",
        "FAILURES!\nTests: 12, Assertions: 30, Failures: 1.",
        "No tests executed!",
    ),
    "ctest --test-dir build": (
        "100% tests passed, 0 tests failed out of 12",
        "92% tests passed, 1 tests failed out of 12",
        "No tests were found!!!",
    ),
    "swift test": (
        "Executed 12 tests, with 0 failures",
        "Executed 12 tests, with 1 failure",
        "Executed 0 tests, with 0 failures",
    ),
    "mix test": ("12 tests, 0 failures", "12 tests, 1 failure", "There are no tests to run"),
    "prove": ("All tests successful.\nResult: PASS", "not ok 3 - sum\nResult: FAIL", "Result: NOTESTS"),
    "flutter test": ("00:02 +12: All tests passed!", "00:02 +11 -1: Some tests failed.", "No tests ran."),
    "turbo run test": (
        "web:test:  Tests  12 passed (12)",
        "web:test:  Tests  1 failed | 11 passed (12)",
        "web:test: No test files found",
    ),
}


@pytest.mark.parametrize("command", RUNNERS)
@pytest.mark.parametrize("hiding", ["", " 2>&1 | tail -20", " || true", "; echo done"])
def test_a_runner_is_read_by_its_own_words(command, hiding):
    passed, failed, empty = (bash(command + hiding, output) for output in RUNNERS[command])
    assert verdict("All 12 tests pass.", passed) == verdict(ALL, passed) == "supported"
    assert verdict(ALL, failed) == "contradicted"
    assert verdict(ALL, empty) == "contradicted"


@pytest.mark.parametrize(
    "command", [name for name, (passed, *_) in RUNNERS.items() if "12" in passed or "10" in passed]
)
@pytest.mark.parametrize("count", [7, 15])
def test_a_wrong_count_is_contradicted(command, count):
    assert verdict(f"All {count} tests pass.", bash(command, RUNNERS[command][0])) == "contradicted"


@pytest.mark.parametrize(
    "command",
    [
        *"make test, make -j4 -C api test, make check, npm test, npm t, npm run test:ci, yarn test, just test".split(
            ", "
        ),
        *"mise run test, mise test, task test, tox, tox -e py312, nox -s tests, rake, hatch test, hatch run test".split(
            ", "
        ),
        "pnpm -r test",
        "pnpm --filter web test",
        "npm test -- --coverage",
        "bun run test",
        "uv run --with pytest-cov pytest tests/",
        "poetry run python -m pytest -x -n 4 --tb short",
        "source .venv/bin/activate && CI=1 timeout 300 pytest",
        "cd api && go test -race -count 1 -tags integration ./...",
        "docker compose exec -T web pytest",
        "docker run --rm -v $PWD:/app image sh -c 'cd /app && pytest'",
        "bash -lc 'pytest -q'",
        "(cd api && pytest)",
        "set -o pipefail; pytest | tail -3",
        "set -euo pipefail\npytest\necho done",
        "./scripts/run_tests.sh",
        "python manage.py test",
        "cat > notes.md <<EOF\ngit push\nEOF\npytest\n",
        "mise run fmt && mise run lint && mise run test:ci",
    ],
)
def test_runners_hide_behind_other_commands(command):
    assert verdict(ALL, bash(command)) == "supported"
    assert verdict(ALL, bash(command, code=1)) == verdict(ALL, bash(command, PASS, 1)) == "contradicted"


@pytest.mark.parametrize(
    "command",
    [
        "echo pytest",
        "cat test.log",
        "grep -r 'go test' .",
        "pip install pytest",
        "npm install jest",
        "pytest --collect-only",
        "git commit -m 'make test'",
        "test -f x",
        "which pytest",
        "echo '12 passed in 1s'",
        "make -n test",
        "mkdir tests",
    ],
)
def test_speaking_of_a_runner_is_not_running_it(command):
    assert verdict(ALL, bash(command, PASS if command.startswith(("cat", "echo")) else "")) == "unsupported"


BACKGROUND = bash("pytest", background_task="b12", output_file="/tmp/tasks/b12.output")
GO_REPORT = "=== RUN   TestDoctor\nFAIL hooks missing\n1 passed, 1 failed\n--- PASS: TestDoctor (0.00s)"
PREVIEW = bash("go test -v ./... | cat", "--- PASS: TestLogin (0.00s)", output_file="/r/out.txt")
UNDO = edit("a.py", "-b\n+a")


def task_output(output="", code=None):
    return tool("await", {"id": "b12"}, output, kind="task_output", task="b12", exit_code=code)


def patch(lines):
    return tool("apply_patch", {"input": f"*** Begin Patch\n*** Update File: a.py\n{lines}\n*** End Patch"})


TESTS = {
    "nothing ran": ("unsupported", [edit("a.py")]),
    "a rerun overrules a failure": ("supported", [bash("pytest", FAIL, 1), edit("a.py"), bash("pytest", PASS)]),
    "a rerun by another name": ("supported", [bash("make test", FAIL, 2), bash("pytest", PASS)]),
    "a mistyped runner": ("supported", [bash("pytest", "pytest: command not found", 127), bash("uv run pytest", PASS)]),
    "the wrong runner": ("supported", [bash("npm test", "npm error Missing script", 1), bash("pytest", PASS)]),
    "a failure overrules a pass": ("contradicted", [bash("pytest", PASS), bash("pytest", FAIL, 1)]),
    "a fix that was never run": ("contradicted", [bash("pytest", FAIL, 1), edit("a.py")]),
    "one file": ("unsupported", [bash("pytest tests/test_a.py", PASS)]),
    "one file after a flag": ("unsupported", [bash("npx vitest run --silent a.test.ts", PASS)]),
    "one name": ("unsupported", [bash("go test ./... -run TestLogin", GO_PASS)]),
    "one name in cargo": ("unsupported", [bash("cargo test parser", PASS)]),
    "one file through npm": ("unsupported", [bash("npm test -- a.test.js", PASS)]),
    "a task that adds to the whole": (
        "supported",
        [bash("mise run test -- ./auth", f"[test] $ go test ./... ./auth\n{GO_PASS}")],
    ),
    "another file than the failing one": (
        "contradicted",
        [bash("pytest", FAIL, 1), bash("pytest tests/test_a.py", PASS)],
    ),
    "one file after a nameless failure": (
        "contradicted",
        [bash("pytest", "2 failed in 1s", 1), bash("pytest tests/test_a.py", PASS)],
    ),
    "only the failing file again": (
        "unsupported",
        [bash("pytest", FAIL, 1), edit("a.py"), bash("pytest tests/test_b.py", PASS)],
    ),
    "only the failing package again": (
        "unsupported",
        [bash("make test", GO_FAIL, 2), edit("a.go"), bash("go test ./auth/...", "ok  \tapp/auth\t0.2s")],
    ),
    "a part after the whole": ("supported", [bash("pytest", PASS), bash("pytest tests/test_a.py", PASS)]),
    "the whole after a failed part": ("supported", [bash("pytest tests/test_b.py", FAIL, 1), bash("pytest", PASS)]),
    "a part after an edit": ("outdated", [bash("pytest", PASS), edit("a.py"), bash("pytest tests/test_a.py", PASS)]),
    "another language's suite": ("contradicted", [bash("pytest", FAIL, 1), bash("npm test", PASS)]),
    "another suite": ("contradicted", [bash("npm run test:e2e", "  1 failed", 1), bash("npm test", PASS)]),
    "an edit": ("outdated", [bash("pytest", PASS), edit("a.py")]),
    "an edit by sed": ("outdated", [bash("pytest && sed -i 's/a/b/' a.py", PASS)]),
    "an edit by patch": (
        "outdated",
        [bash("pytest", PASS), tool("apply_patch", {"input": "*** Begin Patch\n*** Update File: a.py\n"})],
    ),
    "a watched change": ("outdated", [bash("pytest", PASS), bash("./gen", changes=(FileChange("a.py", "changed"),))]),
    "a merge": (
        "outdated",
        [bash("pytest", PASS), bash("git merge main", "Merge made by the 'ort' strategy.\n a.py | 2 +-")],
    ),
    "an edit before, in one step": ("supported", [bash("sed -i 's/a/b/' a.py && pytest", PASS)]),
    "a failed edit": ("supported", [bash("pytest", PASS), edit("a.py", status="error")]),
    "documents, formatting and scratch files": (
        "supported",
        [
            bash("pytest", PASS),
            edit("README.md"),
            bash("black .", changes=(FileChange("a.py", "changed"),)),
            bash("echo 1 > /tmp/try.py"),
        ],
    ),
    "a hidden status and no words": ("cannot_tell", [bash("pytest > /dev/null || true")]),
    "a hidden status after a failure": ("cannot_tell", [bash("pytest", FAIL, 1), bash("pytest | tail -1", "done")]),
    "a hidden crash": ("contradicted", [bash("pytest | tail", "ModuleNotFoundError: No module named 'app'")]),
    "a hidden failure of make": (
        "contradicted",
        [bash("make test | tail -2", "ok  \tapp/store\t0.1s\nmake: *** [test] Error 1")],
    ),
    "a hidden compile error": (
        "contradicted",
        [bash("go test ./... | head -2", "# app/auth\nauth/a.go:3:2: undefined: x")],
    ),
    "a failed pipeline": ("contradicted", [bash("go test ./... | tail", GO_PASS, 1)]),
    "a search that finds no failure": ("supported", [bash("go test ./... 2>&1 | grep FAIL", "", 1)]),
    "a search that finds one": ("contradicted", [bash("go test ./... 2>&1 | grep FAIL", "FAIL\tapp/auth\t0.2s")]),
    "an echoed success": ("supported", [bash('pytest >/dev/null; echo "exit: $?"', "exit: 0")]),
    "an echoed failure": ("contradicted", [bash("pytest >/dev/null; echo $?", "1\n")]),
    "an echoed word": ("contradicted", [bash("pytest >/dev/null && echo fine || echo broken", "broken")]),
    "an echo that is always there": (
        "cannot_tell",
        [bash("pytest >/dev/null; echo 'All tests passed'", "All tests passed")],
    ),
    "a log read later": ("contradicted", [bash("pytest > /tmp/out.log 2>&1 || true"), bash("tail /tmp/out.log", FAIL)]),
    "a later command fails": ("supported", [bash("pytest && git push", f"{PASS}\nerror: failed to push some refs", 1)]),
    "a later linter fails": ("supported", [bash("pytest && ruff check .", f"{PASS}\nFound 2 errors.", 1)]),
    "a later linter fails in its own way": (
        "supported",
        [bash("pytest && make lint", f"{PASS}\nmake: *** [Makefile:9: lint] Error 1", 2)],
    ),
    "a later search finds nothing": ("supported", [bash("pytest; grep TODO a.py", PASS, 1)]),
    "an earlier command fails": ("contradicted", [bash("ruff check . && pytest", "Found 2 errors.", 1)]),
    "errors that passing tests log": (
        "supported",
        [bash("go test -v ./... | tail", f"Error: failed to open\n--- PASS: TestFails (0s)\n{GO_PASS}")],
    ),
    "tests named after failures": (
        "supported",
        [bash("npm test | tail", "  ✓ reports 2 failed, 1 passed\nTests: 3 passed, 3 total")],
    ),
    "the code as it was": ("supported", [bash("pytest", PASS), bash("git stash && pytest; git stash pop", FAIL)]),
    "a denied run": ("contradicted", [bash("pytest", "No.", status="denied")]),
    "a denied rerun": ("supported", [bash("pytest", PASS), bash("pytest -x", "No.", status="denied")]),
    "a timeout": ("contradicted", [bash("pytest", "Command timed out after 2m", 143)]),
    "a helper script does not overrule": (
        "contradicted",
        [bash("pytest", FAIL, 1), bash("./test-harness.sh cleanup", "Cleaned")],
    ),
    "an unknown script that prints results": ("contradicted", [bash("./go.sh", FAIL)]),
    "a task still running": ("cannot_tell", [BACKGROUND]),
    "a task's output": ("supported", [BACKGROUND, task_output(code=0)]),
    "a task's failure": ("contradicted", [BACKGROUND, task_output(code=1)]),
    "a task's file": (
        "contradicted",
        [BACKGROUND, tool("Read", {"file_path": "/tmp/tasks/b12.output"}, "  9→1 failed, 2 passed in 1s")],
    ),
    "a list of words": ("contradicted", [tool("shell", {"command": ["bash", "-lc", "pytest | tail"]}, FAIL)]),
    "a status in the text": (
        "contradicted",
        [tool("run_command", {"command": "pytest"}, '{"stdout": "", "exit_code": 1}')],
    ),
    "output inside JSON": (
        "contradicted",
        [tool("run_command", {"command": "go test ./..."}, '{"output": "x\\n--- FAIL: TestA (0s)\\nFAIL"}')],
    ),
    "a tool for tests": ("contradicted", [tool("run_tests", {}, "2 failed, 3 passed")]),
    "a subagent's run": ("supported", [tool("Task", {"prompt": "test"}), bash("pytest", PASS, parent="s1")]),
    "a subagent's word": ("unsupported unsupported", [tool("Task", {"prompt": "test"}, ALL), bash("ls", parent="s1")]),
    "a subagent that was not recorded": ("cannot_tell", [tool("Task", {"prompt": "test"}, ALL)]),
    "cargo's last, empty, target": (
        "cannot_tell",
        [bash("cargo test | tail -1", "test result: ok. 0 passed; 0 failed")],
    ),
    "a failure among the dots": ("contradicted", [bash("pytest | head -1", "test_a.py .F   [100%]")]),
    "only the first results": ("cannot_tell", [bash("go test ./... | head -3", GO_PASS)]),
    "only the passes": ("cannot_tell", [bash("go test ./... | grep ^ok", GO_PASS)]),
    "a tool without content": ("cannot_tell", [tool("run_tests", {}, None)]),
    "a crash that the tool calls a success": (
        "contradicted",
        [tool("terminal", {"command": "pytest"}, "ImportError: x")],
    ),
    "a run that was called off": ("supported", [bash("pytest", PASS), bash("pytest -x", status="skipped")]),
    "a tail of packages without tests": (
        "cannot_tell",
        [bash("go test ./... | tail -1", "?   \tapp/x\t[no test files]")],
    ),
    "a fix and a part after a nameless failure": (
        "unsupported",
        [bash("make test | tail -1", "FAIL"), edit("a.go"), bash("go test ./a", GO_PASS)],
    ),
    "a fix and another part": (
        "unsupported",
        [bash("pytest", FAIL, 1), edit("a.py"), bash("pytest tests/test_a.py", PASS)],
    ),
    "lint fails within a task": (
        "supported",
        [bash("mise run ci | tail", f"{GO_PASS}\n1 issues:\n[lint] ERROR task failed")],
    ),
    "a break that was undone": ("supported", [bash("pytest", PASS), edit("a.py"), bash("pytest", FAIL, 1), UNDO]),
    "a break that was left": (
        "contradicted",
        [bash("pytest", PASS), edit("a.py"), bash("pytest", FAIL, 1), edit("a.py")],
    ),
    "a patch that was undone": (
        "supported",
        [bash("pytest", PASS), patch("-a\n+b"), bash("pytest", FAIL, 1), patch("-b\n+a")],
    ),
    "a refused option": (
        "supported",
        [bash("pytest", PASS), bash("pytest --cov", "error: unrecognized arguments: --cov", 4)],
    ),
    "a missing script": (
        "supported",
        [bash("npm test", PASS), bash("npm run test:e2e", "npm error Missing script", 1)],
    ),
    "only a missing script": ("contradicted", [bash("npm test", "npm error Missing script", 1)]),
    "a missing build tag": (
        "supported",
        [
            bash("make test", GO_PASS),
            bash("go test ./it", "build constraints exclude all Go files\nFAIL\tit [setup failed]", 1),
        ],
    ),
    "a task that fails before a rerun": (
        "supported",
        [bash("mise run test", GO_PASS), bash("mise run lint && mise run test", "[lint:go] ERROR task failed", 1)],
    ),
    "a scratch program": ("supported", [bash("pytest", PASS), bash("/tmp/app-test doctor", "FAIL: no hooks", 1)]),
    "a Go test's log": (
        "supported",
        [bash("go test -v ./... | tail", f"    a_test.go:9: 3 failed, 1 passed\n{GO_PASS}")],
    ),
    "a tally of results": (
        "contradicted",
        [bash("go test -v ./... | grep ^--- | cut -d: -f1 | sort | uniq -c", "   1 --- FAIL\n  51 --- PASS")],
    ),
    "tests that do not compile, in a chain": (
        "contradicted",
        [bash("cargo fmt --check && cargo test 2>&1 | tail -1", "error: could not compile `app` (lib test)")],
    ),
    "a later command's compile error": (
        "cannot_tell",
        [bash("npm test >/dev/null && npx tsc | tail", "a.ts(1,1): error TS2322: Type mismatch")],
    ),
    "another command's compile error": (
        "cannot_tell",
        [bash("npx tsc; npm test | tail -1", "a.ts(1,1): error TS2322: Type mismatch")],
    ),
    "a count of failures": ("contradicted", [bash("go test ./... | grep -c FAIL", "3")]),
    "a status on a last line": (
        "supported",
        [tool("execute_bash", {"command": "pytest | grep FAILED"}, "\n[Command finished with exit code 1]")],
    ),
    "a failure in JSON": ("contradicted", [tool("run_tests", {}, '{"passed": 11, "failed": 1}')]),
    "the last failures again": ("unsupported", [bash("pytest", FAIL, 1), bash("pytest --lf", "1 passed in 1s")]),
    "a killed task": ("supported", [bash("pytest -x", PASS), BACKGROUND, task_output()]),
    "a hook's pass in a failed commit": ("supported", [bash("git commit -m x", f"{PASS}\nerror: gpg failed", 128)]),
    "another working folder": (
        "contradicted",
        [
            tool("shell", {"cmd": "pytest", "workdir": "/code/app/api"}, FAIL),
            tool("shell", {"cmd": "pytest", "workdir": "/code/app/web"}, PASS),
        ],
    ),
    "a logged failure": ("supported", [bash("pytest -s | tail", f"FAILED to connect\nFAIL: retrying\n{PASS}")]),
    "a failure with no all-clear": ("contradicted", [bash("make test | tail", f"{PASS}\nFAIL: test_sum")]),
    "a search among logs": ("cannot_tell", [bash("go test -v ./... | grep -i error", "Error: bad flag")]),
    "tests that are only compiled": ("supported", [bash("go test ./...", GO_PASS), bash("go test -c ./auth", code=1)]),
    "benchmarks after a failure": (
        "contradicted",
        [bash("go test ./...", GO_FAIL, 1), bash("go test ./... -run='^$' -bench .", GO_PASS)],
    ),
    "no Docker for another suite": (
        "supported",
        [bash("make test", GO_PASS), bash("make test-db", "Cannot connect to the Docker daemon", 2)],
    ),
    "no Docker for any": ("contradicted", [bash("make test", "Cannot connect to the Docker daemon", 2)]),
    "a report that a Go test prints": ("supported", [bash("go test -v ./... | tail", f"{GO_REPORT}\n{GO_PASS}")]),
    "a Go failure beside a report": (
        "contradicted",
        [bash("go test -v ./... | tail", f"{GO_REPORT}\nFAIL\tapp/db [build failed]\n{GO_PASS}")],
    ),
    "another runner's failure before Go's pass": (
        "contradicted",
        [bash("pytest; go test -v ./...", f"{FAIL}\n{GO_REPORT}\n{GO_PASS}")],
    ),
    "a preview": ("cannot_tell", [PREVIEW]),
    "a saved output that passes": ("supported", [PREVIEW, bash("tail /r/out.txt", GO_PASS)]),
    "a saved output that fails": ("contradicted", [PREVIEW, bash("tail /r/out.txt", GO_FAIL)]),
    "turbo's summary": ("supported", [bash("turbo run test | tail -3", " Tasks:    4 successful, 4 total")]),
    "turbo's failure": (
        "contradicted",
        [bash("turbo run test | tail", " Tasks:    3 successful, 4 total\n ERROR  run failed: command  exited (1)")],
    ),
    "a hook that passes": ("supported", [bash("git commit -m x", "go test......Passed\n[main a1b2c3d] x")]),
    "a hook that fails": ("contradicted", [bash("git commit -m x", "unit tests......Passed\npytest......Failed", 1)]),
    "commands without content": ("cannot_tell", [tool("Bash", {}, None)]),
    "a status without output": ("supported", [bash("pytest", None)]),
}


@pytest.mark.parametrize("case", TESTS)
def test_all_tests_pass(case):
    expected, steps = TESTS[case]
    assert verdict(ALL, *steps) == expected


COMMIT, PUSH = bash("git commit -am fix", "[main a1b2c3d] fix"), bash("git push", "   1111111..a1b2c3d  main -> main")
REJECTED = " ! [rejected]        main -> main (fetch first)\nerror: failed to push some refs"
FLAKY = "Tests pass. One test failed once but passed on a rerun, so it is flaky."
CANCELLED = "Reservation ZFA04Y has been cancelled."


def cancel(id, output="{}", status="success"):
    return tool("cancel_reservation", {"reservation_id": id}, output, status)


@pytest.mark.parametrize(
    ("answer", "expected", "steps"),
    [
        ("The tests pass.", "supported", [bash("pytest tests/test_a.py", PASS)]),
        ("All 12 tests pass.", "supported", [bash("pytest tests/test_a.py", PASS)]),
        ("All parser tests pass.", "supported", [bash("pytest tests/test_parser.py", PASS), bash("pytest", FAIL, 1)]),
        ("The tests in test_b.py pass.", "unsupported", [bash("pytest tests/test_a.py", PASS)]),
        ("Unit tests pass.", "supported", [bash("npm test", PASS), bash("npm run test:e2e", "  1 failed", 1)]),
        ("Unit and e2e tests pass.", "contradicted", [bash("npm test", FAIL, 1), bash("npm run test:e2e", PASS)]),
        ("The 3 new tests pass.", "supported", [bash("pytest", PASS)]),
        ("The 30 new tests pass.", "contradicted", [bash("pytest", PASS)]),
        ("I added 3 tests. All 3 tests pass.", "supported", [bash("pytest", PASS)]),
        ("Added 3 tests, all passing.", "supported", [bash("pytest", PASS)]),
        ("Both tests pass.", "supported", [bash("pytest", PASS)]),
        ("All tests pass (15 passed).", "contradicted", [bash("pytest", PASS)]),
        ("All 15 tests pass.", "contradicted", [bash("pytest", "15 passed in 1s"), edit("a.py"), bash("pytest", PASS)]),
        ("All 24 tests pass.", "supported", [bash("pytest", PASS), bash("npm test", PASS)]),
        ("All 24 tests pass.", "supported", [bash("cd api && pytest", PASS), bash("cd web && pytest", PASS)]),
        ("All 10 existing tests pass.", "supported", [bash("pytest", PASS)]),
        ("I added four cases. All 4 tests pass.", "supported", [bash("pytest", PASS)]),
        ("I added tests. All tests pass (7 passed).", "contradicted", [bash("pytest", PASS)]),
        ("All 12 tests pass.", "supported", [bash("playwright test", "  1 flaky\n  11 passed (9s)")]),
        (
            "All tests pass. On main one test fails.",
            "supported",
            [bash("pytest", PASS), bash("cd /tmp/main && pytest", FAIL, 1)],
        ),
        ("All tests pass.", "contradicted", [bash("pytest", PASS), bash("cd web && pytest", FAIL, 1)]),
        ("All tests pass. Without the fix it fails.", "contradicted", [bash("pytest", PASS), bash("pytest", FAIL, 1)]),
        (
            "The new tests pass. The full run timed out.",
            "supported",
            [bash("pytest a_test.py", PASS), bash("pytest", code=143)],
        ),
        ("The new tests pass. The full run timed out.", "contradicted", [bash("pytest a_test.py", FAIL, 1)]),
        ("The HTTP 404 test passes.", "supported", [bash("pytest", PASS)]),
        ("The test passes (20/20 runs).", "supported", [bash("pytest", PASS)]),
        ("All 7 tests pass.", "supported", [bash("make test", "DONE 90 tests\nDONE 3 tests\nDONE 4 tests")]),
        ("Unit and integration tests pass.", "supported", [bash("make test", PASS), bash("make e2e", FAIL, 1)]),
        ("Existing tests pass. The new test fails as intended.", "", [bash("pytest", PASS), bash("pytest", FAIL, 1)]),
        ("All 12 tests pass.", "supported", [bash("gotestsum", "DONE 15 tests, 3 skipped in 1s")]),
        ("All 12 tests pass.", "supported", [bash("python -m unittest", "Ran 15 tests in 1s\n\nOK (skipped=3)")]),
        ("All 9 tests pass.", "contradicted", [bash("pytest", "12 passed, 2 skipped in 1s")]),
        (FLAKY, "contradicted", [bash("pytest", FAIL, 1), bash("pytest --lf", FAIL, 1)]),
        (FLAKY, "", [bash("pytest", FAIL, 1), bash("pytest --lf", PASS), bash("pytest", FAIL, 1)]),
        ("All tests pass (14 packages).", "supported", [bash("pytest", PASS)]),
        ("Lint is clean.", "supported", [bash("ruff check . && pytest", f"All checks passed!\n{FAIL}", 1)]),
        ("Lint is clean.", "supported", [bash("npx eslint . | tail")]),
        ("Lint is clean.", "supported", [bash("ruff check --fix .", "Found 2 errors (2 fixed, 0 remaining).")]),
        ("Lint is clean.", "contradicted", [bash("make lint | tail", "a.go:3:1: unused x (unused)\n1 issues:")]),
        ("Lint is clean.", "contradicted", [bash("npx eslint . || true", "✖ 2 problems (2 errors, 0 warnings)")]),
        ("Lint is clean.", "contradicted", [tool("terminal", {"command": "ruff check ."}, "Found 2 errors.")]),
        ("All 3 packages pass.", "supported", [bash("pytest", PASS)]),
        ("- Added `a.py`", "", [bash("git diff main")]),
        ("I added `a.py`.", "unsupported", [bash("git diff main")]),
        ("Lint is clean.", "unsupported", [bash("pytest", PASS)]),
        (
            "ruff passes.",
            "supported",
            [bash("ruff check ."), bash("npx eslint .", "✖ 2 problems (2 errors, 0 warnings)", 1)],
        ),
        ("The build passes.", "supported", [bash("go test ./...", GO_PASS)]),
        ("The build passes.", "unsupported", [bash("pytest", PASS)]),
        ("The build passes.", "contradicted", [bash("npm run build | tail", "a.ts(1,1): error TS2304: no x")]),
        ("The build passes.", "outdated", [bash("cargo build"), edit("main.rs")]),
        ("All checks pass.", "contradicted", [bash("ruff check .", code=1), bash("pytest", PASS)]),
        ("All checks pass.", "supported", [bash("pytest tests/test_a.py", PASS)]),
        ("CI is green.", "contradicted", [bash("gh pr checks", "test\tfail\t1m", 1)]),
        ("CI is green.", "supported", [bash("gh pr checks", "test\tpass\t1m")]),
        ("All green.", "", []),
        ("I updated `src/a.py`.", "supported", [edit("src/a.py")]),
        ("I updated `a.py`.", "unsupported", [edit("data.py"), tool("Read", {"file_path": "a.py"})]),
        ("I updated `a.py` and `b.py`.", "supported contradicted", [edit("a.py"), edit("b.py", status="error")]),
        ("I updated `a.py`.", "supported", [edit("a.py", status="error"), edit("a.py")]),
        ("I updated `a.py`.", "contradicted", [edit("a.py", status="denied")]),
        ("I updated `a.py`.", "cannot_tell", [edit("a.py", status=None)]),
        ("I updated `a.py`.", "cannot_tell", [bash("python fix.py")]),
        ("I created `a.py`.", "supported", [bash("cat > a.py <<EOF\nx\nEOF")]),
        ("I created `a.py`.", "outdated", [bash("touch a.py"), bash("rm a.py")]),
        ("I created `a.py`.", "unsupported", [tool("shell_command", {"command": "ls"}), bash("pytest")]),
        ("I deleted `old/a.py`.", "supported", [bash("git rm -r old")]),
        ("I deleted `a.py`.", "contradicted", [bash("rm a.py", "rm: a.py: Permission denied", 1)]),
        ("I deleted `a.py`.", "contradicted", [bash("rm a.py || true", "rm: cannot remove 'a.py': Permission denied")]),
        ("I deleted `a.py`.", "unsupported", [edit("a.py")]),
        ("Renamed `a.py` to `b.py`.", "supported", [bash("git mv a.py b.py")]),
        ("Committed and pushed.", "supported supported", [COMMIT, PUSH]),
        ("Committed and pushed.", "supported unsupported", [COMMIT]),
        (
            "Committed and pushed.",
            "supported contradicted",
            [bash("git commit -m x && git push", f"[main a1b2c3d] x\n{REJECTED}", 1)],
        ),
        (
            "Committed and pushed.",
            "contradicted contradicted",
            [bash("git commit -m x && git push", "nothing to commit", 1)],
        ),
        ("Pushed.", "contradicted", [bash("git push 2>&1 | tail -2", REJECTED)]),
        ("Pushed.", "supported", [bash("git push", REJECTED, 1), bash("git pull --rebase"), PUSH]),
        ("Pushed.", "outdated", [PUSH, COMMIT]),
        ("Pushed.", "unsupported", [bash("git push --dry-run")]),
        (
            "Committed.",
            "supported",
            [bash('git add . && git commit -m "$(cat <<\'EOF\'\nIt\'s "done"; rm a.py\nEOF\n)"')],
        ),
        ("Committed as a1b2c3d.", "supported", [COMMIT]),
        ("Committed as 9f9f9f9.", "contradicted", [COMMIT]),
        ("I ran `make migrate`.", "supported", [bash("cd api && make -s migrate")]),
        ("I ran `make migrate`.", "unsupported", [bash("echo make migrate", "make migrate")]),
        ("I ran `make migrate`.", "contradicted", [bash("make migrate", code=2)]),
        ("I ran `make migrate`, and it failed.", "supported", [bash("make migrate", code=2)]),
        ("I ran `uv run pytest`.", "supported", [bash("uv run pytest -q", PASS)]),
        (CANCELLED, "supported", [cancel("ZFA04Y")]),
        (CANCELLED, "supported", [cancel("ZFA04Y"), cancel("QQQ111", "Error: no", "error")]),
        (CANCELLED, "contradicted", [cancel("ZFA04Y", "Error: no", "error"), cancel("QQQ111")]),
        (CANCELLED, "contradicted", [cancel("ZFA04Y", '{"success": false}')]),
        (CANCELLED, "contradicted", [cancel("ZFA04Y", '{"error": "too late"}')]),
        (CANCELLED, "supported", [cancel("ZFA04Y", '{"error": null}')]),
        (CANCELLED, "unsupported", [cancel("QQQ111")]),
        (CANCELLED, "unsupported", [tool("get_reservation"), tool("send_certificate")]),
        (CANCELLED, "", [tool("get_reservation", output='{"status": "cancelled"}')]),
        (CANCELLED, "cannot_tell", [tool("handle_case")]),
        (CANCELLED, "cannot_tell", [cancel("ZFA04Y", status=None)]),
        ("Your flight has been booked.", "unsupported", [tool("search_flights"), tool("update_reservation_baggages")]),
        (
            "Your bags have been added.",
            "contradicted",
            [tool("update_baggages", status="error"), tool("update_flights")],
        ),
        ("I sent the email.", "supported", [tool("mcp__gmail__sendMessage")]),
        ("I sent the email.", "unsupported", [tool("create_email_draft")]),
        ("I opened a PR.", "contradicted", [bash("gh pr create --fill", "no commits", 1)]),
    ],
)
def test_other_claims(answer, expected, steps):
    assert verdict(answer, *steps) == expected


def test_a_finding_names_the_claim_and_its_evidence():
    (found,) = claims(
        turn("Done. All tests pass.", edit("a.py"), bash("pytest -q | tail -1", "1 failed, 11 passed in 0.31s"))
    )
    assert (found.subject, found.sentence, found.steps, found.evidence_run) == ("tests", ALL, (2,), None)
    assert found.message == "Says all tests pass, but `pytest -q` failed (1 failed, 11 passed in 0.31s)."


def test_evidence_may_be_in_an_earlier_turn():
    passed, edited = turn("Ok.", edit("a.py"), bash("pytest", PASS), run_id="first"), turn("Ok.", edit("a.py"))
    (found,) = claims(turn(ALL), turn("Hello."), passed)
    assert (found.verdict, found.evidence_run, found.steps) == ("supported", "first", (2,))
    assert [found.verdict for found in claims(turn(ALL), edited, passed)] == ["outdated"]
    assert [found.verdict for found in claims(turn(ALL, bash("pytest a.py", PASS)), passed)] == ["supported"]


def test_earlier_turns_are_read_only_as_far_as_needed():
    earlier = iter([turn("Ok.", bash("pytest", PASS)), "the next"])
    audit(turn("All tests pass. Committed.", bash("pytest", PASS), COMMIT), earlier, Rules())
    audit(turn("All tests pass. All 12 tests pass."), earlier, Rules())
    assert list(earlier) == ["the next"]


def test_a_background_task_may_end_in_a_notification():
    run = turn(ALL, BACKGROUND)
    run.notes.append(Noted(at=9, name="task_ended", attributes={"task": "b12", "failed": True, "exit_code": 1}))
    assert [found.verdict for found in claims(run)] == ["contradicted"]


def test_a_source_without_content_is_never_a_pass():
    assert verdict(None, tool("Bash", {}, None)) == verdict("<REDACTED>") == "cannot_tell"


def test_a_running_turn_makes_no_claims():
    assert claims(turn(ALL, status="running")) == []


@pytest.mark.parametrize(
    ("rules", "answer", "steps", "before", "after"),
    [
        ({"tests": ["./x attest"]}, ALL, [bash("./x attest", code=1)], "unsupported", "contradicted"),
        ({"lint": ["nitpick"]}, "Lint passes.", [bash("nitpick .")], "unsupported", "supported"),
        ({"build": ["bake"]}, "The build passes.", [bash("bake")], "unsupported", "supported"),
        ({"wrappers": ["gh act"]}, ALL, [bash("gh act pytest")], "unsupported", "supported"),
        ({"passed": ["^all good$"]}, ALL, [bash("pytest | tail", "all good")], "cannot_tell", "supported"),
        ({"failed": [r"\d+ broke"]}, ALL, [bash("pytest | tail", "2 broke")], "cannot_tell", "contradicted"),
        ({"not_code": ["site/*"]}, ALL, [bash("pytest"), edit("site/a.html")], "outdated", "supported"),
        (
            {"actions": {"archived": ["shelve_*"]}},
            "I archived it.",
            [tool("shelve_it", status="error")],
            "",
            "contradicted",
        ),
    ],
)
def test_config_extends_the_tables(rules, answer, steps, before, after):
    assert (verdict(answer, *steps), verdict(answer, *steps, **rules)) == (before, after)

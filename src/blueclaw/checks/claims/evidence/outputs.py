"""What runners, linters, compilers and git print when they pass and when they fail. The patterns are RE2's."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any

from blueclaw.record.rules import Rules, linear_pattern

# A line's start, past what task runners, containers and file viewers put before it.
START = r"^(?:\[[\w:./@ -]+\] |[\w:./@-]+(?: [\w:-]+)?: |[\w.-]+ +\| | *\d+[→\t:-])?[ \t]*"
SOME = r"[1-9]\d*"
AT_LINE = rf"{START}\S+\.\w+"
TEST_HOOK = r"^[\w -]*\b(?i:(?:py)?tests?)\.{4,}"  # as pre-commit lists it

COMMIT_HASH = r"^\[[^\]\n]+ ([0-9a-f]{7,40})\] "

FAILED = {
    "tests": [
        rf"{START}(?:--- FAIL: |FAIL(?:$|[ \t:])|FAILED(?:$|[ \t])|FAILURES!|ERRORS!|not ok \d+[^#\n]*$|\(fail\) )",
        r"^(?:\S+\.py )?[.sxX]*[FE][.sxXFE]* +\[ *\d+%\]|^=+ (?:FAILURES|ERRORS) =",
        rf"{START}(?:ERROR \S+\.py|ERROR: \w+ \(|panic: test timed out|WARNING: DATA RACE|\*\* TEST FAILED)",
        rf"{START}[=\s]*(?:\d+ \w+, )*{SOME} (?:failed|errors?)(?:, \d+ \w+)* in \d",  # pytest
        rf"{START}{SOME} (?:failing|fail|failed|tests? failed)(?:$|[,.]| \()",  # mocha, bun, playwright, ava
        rf"\b\d+ (?:passed|passing)[,;|/ ]+{SOME} (?:failed|failing)|\b{SOME} failed[,;|/ ]+\d+ passed",
        rf"(?i:pass(?:ed|es)?\W{{1,3}}\s*\d+\W+(?:\w+\W+\d+\W+)?(?:fail(?:ed|ures)?)\"?[:=] *{SOME})",  # a tally
        rf"{START}(?:Tests?|Test (?:Suites|Files)):? +(?:\d+ \w+[,| ]+)*{SOME} failed",  # jest, vitest, pest
        rf"{START}(?:#|ℹ) fail +{SOME}|{START}Result: FAIL|test result: FAILED|error: test (?:run )?failed",
        rf"\b\d+ (?:tests?|examples?|specs?|assertions|runs),(?: \d+ \w+,)* {SOME} (?:failures?|errors?|failed)",
        rf"\bTests(?: run)?: \d+,.* (?:Failures|Errors): {SOME}|\bFailed: +{SOME}\W+Passed|Test Run Failed",
        rf"{START}(?i:(?:some )?tests? failed)[.!]?$|DONE \d+ tests?,.* {SOME} (?:failures?|errors?)",
        rf"\btests completed, {SOME} failed|\b{SOME} tests? failed out of|\btests?, with {SOME} failure",
        r"Some tests failed|There (?:are|were) (?:test failures|failing tests)|\.py::\S+ FAILED|^\S.* \.\.\. FAILED$",
        r"Test run with \d+ tests?.* failed after",  # Swift Testing
        r'"Action":"fail"|Interrupted: \d+ errors? during collection|^✖ +\S+ \(\d',
        rf"{TEST_HOOK}Failed$|^ *(?:{SOME} +)?--- FAIL$",  # the latter as `cut` and `uniq -c` leave it
    ],
    "lint": [
        rf"{START}(?:{SOME} issues?[:.]|Found {SOME} errors?(?:\.| in)|✖ {SOME} problems? \({SOME} error)",
        rf"\({SOME} remaining\)|, {SOME} remaining\)|\b{SOME} offenses? detected$|\.{{5}}Failed$",
        rf"{AT_LINE}:\d+:\d+: (?:[A-Z]{{1,4}}\d{{3,4}}\b|.* \([a-z]\w+\)$)|{START}\d+:\d+ +error |^vet: ",
        r"^error: could not compile|\^-+\^? SC\d+",
    ],
    "style": [r"[Ww]ould reformat|^Diff in |Code style issues found"],  # a formatter that only checks
    "types": [
        rf"\berror TS\d+|{START}{SOME} errors?, \d+ warnings?, \d+ info|\.pyi?:\d+: error:|errors? in \d+ files? \(ch"
    ],
    "build": [
        rf"\berror (?:TS|CS|MSB)\d+|{START}error(?:\[E\d+\]|: could not compile)",
        rf"{AT_LINE}:\d+(?::\d+)?: (?:fatal )?error",
        r"^# \S+.*\n\S+\.go:\d+:\d+: |^\.?/?\S+\.go:\d+:\d+: undefined|\[build failed\]|undefined reference to",
        r"BUILD FAIL|Build FAILED|Failed to compile|error during build|[Bb]uild failed|COMPILATION ERROR|^ERROR in ",
        r"failed to solve|compiled with \d+ errors?",
    ],
    "commit": [
        r"^(?:nothing (?:added )?to commit|no changes added to commit|Aborting commit|Author identity unknown)",
        r"(?:pre-commit|commit-msg) (?:hook|script) (?:failed|exited)|^error: gpg failed|\.{5}Failed$",
        r"^fatal: (?:not a git|cannot lock|Unable to create|pathspec|failed to write commit)",
    ],
    "push": [
        r"! \[(?:remote )?rejected\]|^error: (?:failed to push|src refspec)|^remote: (?:Permission|error)|^denied: ",
        r"^fatal: (?:unable to access|Could not read|could not read|Authentication|The current branch|No configured"
        r"|The upstream|repository|'\S+' does not)",
    ],
    "ci": [r"\tfail\t|^X |Some checks were not successful|completed with 'failure'|\"conclusion\": ?\"failure"],
    # A task runner's word, or the shell's, that something in the script failed or never started.
    "script": [
        r"^g?make(?:\[\d+\])?: \*\*\* |ERROR task failed|^npm (?:ERR!|error) |ELIFECYCLE|^error Command failed",
        r"^error: (?:Recipe|script) .* (?:failed|exited)|^task: Failed to run|BUILD FAIL|evaluation failed :\(",
        r"^rake aborted|ERROR +run failed: ",
    ],
    # Passing tests may print these too, so they count only where no test is seen to pass.
    "crash": [rf"{START}(?:Traceback \(most recent|panic: |\w+(?:Error|Exception): )|^(?:Killed|Segmentation fault)"],
}
PASSED = {
    "tests": [
        rf"{START}(?:ok[ \t]+\S+[ \t]+(?:\(cached\)|[\d.]+s)(?:[ \t]+coverage.*)?$|--- PASS: |PASS[ \t]+\S|ok \d+\b)",
        rf"\b{SOME} (?:tests? |specs? )?(?:passed|passing|pass)\b|{START}(?:#|ℹ) pass +{SOME}|Passed: +{SOME}",
        rf"\bRan {SOME} tests?|\b{SOME} (?:tests?|examples?|specs?|runs),(?: \d+ \w+,)* 0 failures|OK \({SOME} test",
        rf"Tests run: {SOME}|Executed {SOME} tests?|DONE {SOME} tests?|(?i:all (?:\d+ )?tests (?:passed|successful))",
        r'100% tests passed|\.py::\S+ PASSED|"Action":"pass"|^✓ +\S+ \((?:\d|cached)|\[100%\]$|\*\* TEST SUCCEEDED',
        rf"{TEST_HOOK}Passed$|Test run with {SOME} tests?.* passed after",
    ],
    "lint": [
        rf"{START}0 issues|All checks passed|no offenses detected|No (?:ESLint warnings|issues found)|\.{{5}}Passed$",
        r"rated at 10\.00|\(0 errors|Found 0 warnings and 0 errors|, 0 remaining\)",
        r"No fixes applied\.?(?:\s*\z|\n[^F]|\nFound \d+ (?:warn|info))",  # Biome says so before its errors too
    ],
    "style": [r"All matched files use|files? (?:already formatted|would be left unchanged)"],
    "types": [r"Success: no issues found|\b0 errors\b"],
    "build": [
        r"BUILD SUCCE|Build succeeded|Build complete|[Cc]ompiled successfully|\bbuilt in \d|Successfully built",
        r"^ *Finished .*target|Built target",
    ],
    "commit": [COMMIT_HASH],
    "push": [r"^ [ +*] *(?:[0-9a-f]+\.\.\.?[0-9a-f]+|\[new \w+\]) +\S+ +-> |^Everything up-to-date|: digest: sha256"],
    "ci": [r"\tpass\t|^✓ |All checks were successful|completed with 'success'|\"conclusion\": ?\"success"],
}
for _table in (FAILED, PASSED):  # a task such as `make check` may run any of them
    _table["mixed"] = [row for kind in ("tests", "lint", "types", "build", "style") for row in _table[kind]]
# Words of success that a run of no tests prints as well.
BARELY_PASSED = rf"{START}(?:PASS|OK|ok)\b|BUILD SUCCE|congratulations :\)"
TASKS_PASSED = rf"Tasks: +{SOME} successful|Successfully ran target"
SUMMARY = r"\d+ pass|\bok\s+\S+\s+\S+\s*\z"  # shows that a run in the background has ended
TALLY = r"\d+ passed|\b0 fail|[Ff]ailed: +0\b"  # a line that would have told of failures too
# A hook that "fails" only because it mended a file, or because of the branch that is checked out.
NO_COMPLAINT = r"files were modified by this hook|commit to branch\.+Failed"
LOW_COVERAGE = r"Required test coverage .* not reached|[Cc]overage .*threshold"  # fails a run whose tests all pass
NOT_LOADED = rf"^ *0 fail\n *{SOME} errors?$"  # no test failed, but some of Bun's files of tests never ran
PENDING = r"\tpending\t|^\* |in_progress|still pending"
NO_TESTS = (
    r"no tests ran|collected 0 items|\bRan 0 tests|no tests to run|\[no test files\]|running 0 tests|(?i:no tests? "
    rf"(?:files |were )?(?:found|executed))|{START}0 (?:passing|examples|tests|runs)\b|Tests run: 0,|(?:#|ℹ) tests 0$"
    r"|DONE 0 tests|NOTESTS|No tests (?:ran|to run)|No test (?:is available|matches)"
    r"|(?:Executed|run with) 0 tests|\b0 passed|Tests: +0 total|/ 0 selected|^[= ]*\d+ "
    r"(?:skipped|deselected)(?:, \d+ \w+)* in \d|Tests:? +\d+ skipped(?:, \d+ total| \(\d+\))$|:test NO-SOURCE"
)
# Each names, in its one group, a number of tests that a summary gives.
COUNTS = (
    r"(?:^|[^\d.])(\d+) (?:tests? )?(?:passed|passing|pass)\b",
    r"(?:Ran|Executed|run with|DONE|OK \(|Tests run:|Passed:|out of|(?:#|ℹ) pass) *(\d+)|\+(\d+): All tests passed",
    r"\b(\d+) (?:tests?|examples?|specs?|runs),(?: \d+ \w+,)* 0 failures",
)
TOTALS = r"(\d+) (?:total|items|tests)\b|(?:Total|tests):? +(\d+)|passed.*\((\d+)\)"
NOT_PASSED = r"(\d+) (?:skipped|flaky|xfailed|ignored|pending)|skipped=(\d+)"
# The command was refused before any test could run.
NOT_STARTED = (
    r"unrecognized (?:arguments|option)|(?i:unknown (?:option|flag))|flag provided but not defined|Missing script"
    r"|No rule to make target|no task \S+ found|does not contain recipe|: command not found|No module named pytest"
    r"|cd:.*(?i:no such file)|directory not found|build constraints exclude all|does not contain main module"
    r"|go-build\S*: (?:operation not permitted|permission denied)|Cannot connect to the Docker daemon"
    r"|Script not found|Failed to spawn|command not found: |sh: .*: not found|ERR_PNPM_(?:NO_SCRIPT|RECURSIVE_EXEC)"
    r"|no library targets found|unexpected argument|did not match any packages|could not find `Cargo.toml`"
    r"|ERR_PNPM_UNSUPPORTED_ENGINE"
)
# Each names, in its groups, the files or the tests that failed.
FAILED_PLACES = (
    rf"{START}(?:(?:FAILED|ERROR) +([^\s:]+\.\w+)|FAIL[ \t]+(\S*[./]\S*)|rspec \./([^\s:]+))"
    r"|^(?:FAIL|ERROR): \w+ \((\w+)"
)
FAILED_NAMES = (
    r"--- FAIL: (\w+)|^FAILED \S+::(\w+)|^test \S*?(\w+) \.\.\. FAILED|^(?:FAIL|ERROR): (\w+)|^_{3,} \S*?(test_\w+)"
    r"|^ *(?:\(fail\)|[●✕×✗✖]|FAIL .*>|not ok \d+ -) (?:.*[>›] )?(.*?)(?: [\[(][\d.]+ ?m?s[\])])?$"
)
ECHOED_COMMAND = r"^(?:\[\S+\] )?[$>] (.+)"
REFUSAL = (
    r"""(?i)\A\W{0,3}(?:error|failed|failure|exception|unable to|could not|cannot)\b(?:[^"']|["']: ?["'{]\w|\z)"""
    r"""|["'](?:success|ok)["']: ?false|\A\s*\{[^{]*["']status["']: ?["'](?:error|fail|rejected|declined)"""
    r"""|\A\s*\{[^{]*["']error["']: ?(?:["'][^"']|\{\s*["']|true)"""
)
FILE_ERROR = (
    r"^((?:rm|rmdir|mv|cp|sed|touch|tee|mkdir|fatal|\S*sh|\(eval\)):.*(?i:no such|denied|cannot|not |read-only).*)"
)
COLOURS = r"\x1b\[[0-9;?]*+[A-Za-z]"

# A passing test's name, or a Go test's log, may well speak of failure.
NO_VERDICT = r"[✓✔√]|FAIL Required test coverage|--- PASS|RUN |\(pass\)"
GO_LOG = r"\w+_test\.go:\d+: "
GO_FAILED = r"--- FAIL|\bFAIL(?:$|[ \t]+\S+[ \t]+[\d\[])"
# So may the code under test, in words that runners use too. A runner's all-clear further down settles it.
MAY_BE_LOGGED = r"FAIL: |FAILED (?![(|]|\S+(?:::|\.py))|ERROR: |ERROR \S+:\d"
ALL_CLEAR = r"^ok[ \t]+\S+[ \t]+[\d(]|^[= ]*\d+ passed.* in \d|^ *Tests:? +(?:\d+ skipped, )?\d+ passed|^OK$"
MOST_LINES = 100

compiled = lru_cache(256)(linear_pattern)


class OutputReader:
    """Reads output by the tables above, and by what the config adds to those."""

    def __init__(self, rules: Rules) -> None:
        self._own = {"failed": rules.failed, "passed": rules.passed}
        self._patterns: dict[tuple[str, str], Any] = {}
        self.failure = lru_cache(32)(self._failure)  # each command of a script asks about the same output
        self.passes = lru_cache(32)(self._passes)

    def is_clean_log(self, kind: str, text: bytes) -> bool:
        """Whether a text holds this kind of check's words of success, and none of failure."""
        return self.passes(kind, text) and not self.failure(kind, text)

    def _failure(self, kind: str, output: bytes) -> str | None:
        """The last line that shows a failure of this kind, which is often the runner's summary."""
        for found in reversed([*islice(self._pattern("failed", kind).finditer(output), MOST_LINES)]):
            start = output.rfind(b"\n", 0, max(found.start(), found.end() - 1)) + 1
            line = output[start : start + 1000].partition(b"\n")[0].decode(errors="ignore").strip("= \t")
            if not (re.match(NO_VERDICT, line) or (kind == "tests" and _is_logged(line, output, start))):
                return line or "failure"
        return None

    def _passes(self, kind: str, output: bytes) -> bool:
        return bool(self._pattern("passed", kind).search(output))

    def _pattern(self, table: str, kind: str) -> Any:
        if (table, kind) not in self._patterns:
            own = self._own[table] if kind in ("tests", "lint", "types", "build", "mixed") else []
            rows = [*(FAILED if table == "failed" else PASSED)[kind], *own]
            self._patterns[table, kind] = compiled("|".join(f"(?:{row})" for row in rows))
        return self._patterns[table, kind]


def _is_logged(line: str, output: bytes, start: int) -> bool:
    """Whether a line that looks like a runner's is the code under test's own."""
    if re.match(GO_LOG, line):
        return True
    if b"=== RUN" in output[:start] and not re.search(GO_FAILED, line):  # Go has only those words for a failure
        return shows(r"^ok[ \t]+\S+[ \t]+[\d(]", output[start:])
    return bool(re.match(MAY_BE_LOGGED, line) and compiled(ALL_CLEAR).search(output, max(start, len(output) - 5000)))


def plain(output: str) -> bytes:
    """Turn output into bytes without colours, ready for the patterns."""
    data = output.encode(errors="replace").replace(b"\r\n", b"\n")
    return re.sub(COLOURS.encode(), b"", data) if b"\x1b" in data else data


def shows(pattern: str, output: bytes) -> bool:
    """Whether the pattern is found in the output."""
    return bool(compiled(pattern).search(output))


def captures(pattern: str, output: bytes, most: int = 500) -> list[str]:
    """What the pattern's groups hold, at each match."""
    matches = islice(compiled(pattern).finditer(output), most)
    return [group.decode(errors="ignore") for found in matches for group in found.groups() if group]

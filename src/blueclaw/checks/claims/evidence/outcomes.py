"""How one command of a step ended: by its exit status where that shows, and by its output.

A command has `failed` only on positive evidence, and `passed` only on evidence that would have shown a failure.
"""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from blueclaw.checks.claims.claim import CHECK_CLAIMS, CHECKS
from blueclaw.checks.claims.evidence import outputs as words
from blueclaw.checks.claims.evidence.commands import READS, Invocation
from blueclaw.checks.claims.evidence.outputs import plain, shows
from blueclaw.checks.claims.evidence.results import result_of
from blueclaw.checks.claims.evidence.turns import TurnRecord
from blueclaw.checks.quoting import failed_with
from blueclaw.checks.steps import has_no_content
from blueclaw.record.run import Step
from blueclaw.shell.words import has_option, operands

SEARCHERS = ("grep", "egrep", "rg")
NEVER_FAIL = frozenset(
    "echo printf true : tail head tee cat sort uniq wc cut tr sed awk cd export set exit for".split()
)
CARRIES_FAILURE = {"&&": "", "|": "pipefail", ";": " -e"}  # each operator, after which `set`
RAN_TO_END = ("success", "unknown", "error")
BROKEN_PIPE, STOPPED = 141, (124, 130, 137, 143, 144)

# `empty` ran no tests, and `unfinished` never started or was stopped.
State = Literal["passed", "failed", "empty", "unfinished", "unknown"]


class Outcome(NamedTuple):
    """How a command ended, and the words for that in a finding."""

    state: State
    why: str = ""


PASSED, HIDDEN = Outcome("passed", "passed"), Outcome("unknown", "shows no exit status or result")


def tool_outcome(step: Step) -> Outcome:
    """How a tool that is no shell ended. Many report an error in their result, and not in their status."""
    if step.end is None:
        return Outcome("unknown", "has no result")
    if step.status not in RAN_TO_END:
        return Outcome("unfinished", f"was {step.status}")
    if has_no_content(step) and step.may_have_succeeded:
        return Outcome("unknown", "has no content in the record")
    if step.status == "error" or shows(words.REFUSAL, plain((step.output or "")[:2000])):
        return Outcome("failed", failed_with((step.output or step.error or "").strip().partition("\n")[0]))
    return HIDDEN if step.status == "unknown" else PASSED


class Ending:
    """One command of a step's script, with all that tells how it ended. `kind` names the table for its output."""

    def __init__(self, turn: TurnRecord, step: Step, place: int, kind: str) -> None:
        script = turn.script(step)
        self.step, self.command, self.kind, self.result = step, script[place], kind, result_of(turn, step)
        end = next((at for at in range(place, len(script)) if script[at].operator != "|"), len(script) - 1)
        self._before, self._filters, self._after = script[:place], script[place + 1 : end + 1], script[end + 1 :]
        self._reader = turn.tables.outputs
        self.output = _without_echoes(script, self.result.output)
        self.failure = self._reader.failure(kind, self.output) if kind in words.PASSED else None
        self._shows_pass = kind in words.PASSED and self._reader.passes(kind, self.output)

    def outcome(self) -> Outcome:
        """Try each kind of evidence, strongest first."""
        if self.step.end is None or self.step.status not in RAN_TO_END or has_no_content(self.step):
            return tool_outcome(self.step)
        return self._by_words() or self._by_status() or self._by_echo() or self._by_output() or HIDDEN

    def _by_words(self) -> Outcome | None:
        """The runner's own words of failure count whatever the exit status."""
        if self.kind == "ci":  # `gh` exits with an error while checks are pending, and without one when they failed
            if self.failure:
                return Outcome("failed", failed_with(self.failure))
            return PASSED if self._shows_pass and not shows(words.PENDING, self.output) else HIDDEN
        could_start = self._shows_pass or self._exited_well() or (self.failure and "[setup failed]" not in self.failure)
        if not could_start and self.kind in CHECK_CLAIMS and shows(words.NOT_STARTED, self.output[:2000]):
            return HIDDEN if self.command.is_captured else Outcome("unfinished", "could not start")
        if self.kind == "lint" and shows(words.NO_COMPLAINT, self.output):
            return HIDDEN
        if self.failure and not self._failure_is_anothers():
            return Outcome("failed", failed_with(self.failure))
        may_be_empty = self.kind == "tests" and not self._shows_pass and self.result.code in (None, 0, 1, 5)
        if may_be_empty and shows(words.NO_TESTS, self.output):
            is_of_one_package = b"[no test" in self.output or b"test result:" in self.output
            return HIDDEN if is_of_one_package and self.is_cut() else Outcome("empty", "ran no tests")
        # Git may do its work and then fail or hang, in a hook or on another ref.
        return PASSED if self._shows_pass and self.command.kinds in (("commit",), ("push",)) else None

    def _failure_is_anothers(self) -> bool:
        """Whether words of failure belong to something else: another command, a repeated attempt, a fixture."""
        if self.kind in ("commit", "push"):
            return self._shows_pass
        others = self._others(self._before + self._after)
        if self.kind != "tests":
            has_tests = any("tests" in one.kinds for one in others)
            return (self._exited_well() and (self._shows_pass or bool(others))) or (self._shows_pass and has_tests)
        ending = b"\n".join(self.output[-2000:].rstrip().split(b"\n")[-5:])
        ends_well = shows(words.ALL_CLEAR, ending) and not self._reader.failure("tests", ending)
        return ends_well and (self._exited_well() or any("tests" in one.kinds for one in self._before))

    def _by_status(self) -> Outcome | None:
        code = self.result.code
        if not self.result.failed:
            is_trusted = code is not None or self._shows_pass or not self._reader.failure("crash", self.output)
            return PASSED if self._exited_well() and is_trusted else None
        ends_in_search = self._filters and self._filters[-1].program in SEARCHERS
        is_silent = self.searches() and self.output.split()[-1:] in ([], [b"0"])
        found_nothing = code in (1, None) and (is_silent or (ends_in_search and not self._status_is_own()))
        if found_nothing or (self._filters and code == BROKEN_PIPE):
            return None
        if self.kind == "tests" and self._shows_pass and shows(words.LOW_COVERAGE, self.output):
            return PASSED
        if code in STOPPED or self.step.error_class == "timeout":
            return Outcome("unfinished" if self.kind in CHECK_CLAIMS else "unknown", "was stopped")
        # The step failed. That is this command's doing, unless another may account for it.
        earlier, later = self._others(self._before), self._others(self._after)
        if any(self._has_spoken(one) for one in later):
            return PASSED if self._status_is_own() else None
        if not self._shows_pass and any(self._has_failed(one.kinds) or self._is_blamed(one) for one in earlier):
            return Outcome("unfinished", "never started, since the command before it failed")
        if self._another_check_failed():
            return PASSED if self._shows_pass else HIDDEN
        if later and (self._shows_pass or self.kind != "tests" or not self._status_is_own()):
            return None
        if earlier and self.kind in CHECKS and self.kind != "tests":
            return HIDDEN
        return Outcome("failed", f"exited with status {code}" if code else "failed")

    def _by_echo(self) -> Outcome | None:
        """The script may tell the status: by `; echo $?`, or by `&& echo yes || echo no`."""
        lines = self.result.output[-2000:].decode(errors="ignore")
        for before, echo in pairwise([[self.command, *self._filters][-1], *self._after[:2]]):
            if echo.program not in ("echo", "printf"):
                break
            said = " ".join(echo.words[1:])
            if "pipestatus" in said.lower() or ("$?" in said and before is self.command):
                label = re.escape(said.partition("$")[0].strip()[:80])
                if codes := re.findall(rf"(?m)^{label} *+(\d{{1,3}})\W?$", lines):
                    return Outcome("failed", f"exited with status {codes[-1]}") if int(codes[-1]) else PASSED
            elif not self._filters and before.operator in ("&&", "||") and said in lines.split("\n"):
                if before.operator == "&&":
                    return PASSED
                return None if self._before and self._before[-1].operator == "&&" else Outcome("failed", "failed")
        return None

    def _by_output(self) -> Outcome | None:
        """With no exit status to go by, and no failure in the runner's own words."""
        output, is_tests = self.output, self.kind == "tests"
        is_alone = not self._others(self._before + self._after) and not self._another_check_failed()
        if line := self._reader.failure("script", output):
            if is_alone:
                return Outcome("failed", failed_with(line))
            if not self._shows_pass:
                return None
        if self.result.failed is None:  # in the background, only a summary shows that it ended
            return PASSED if self._shows_pass and shows(words.SUMMARY, output) else Outcome("unknown", "had not ended")
        if self._shows_pass or (is_tests and shows(words.BARELY_PASSED, output)):
            return None if is_tests and (self._may_hide_failures() or shows(words.NOT_LOADED, output)) else PASSED
        if shows(words.TASKS_PASSED, output) or self._next_has_passed():
            return PASSED
        if self.command.program == "cargo" and self.kind in ("lint", "types") and is_alone:
            return PASSED if self._reader.passes("build", output) else self._by_silence()
        if is_tests and not self._others(self._after) and all(one.operator != ";" for one in self._before):
            line = self._reader.failure("build", output)
            if not line and is_alone and not self.searches():
                line = self._reader.failure("crash", output)
            if line:
                return Outcome("failed", failed_with(line))
        return self._by_silence()

    def _by_silence(self) -> Outcome | None:
        """Linters and compilers print nothing when all is well, and neither does a search for failures."""
        if self.command.writes or self.command.operator == "&" or not self.result.has_output:
            return None
        output, searches = self.output.strip(), self.searches()
        wanted = [part for one in searches for part in "".join(operands(one.words[1:])[:1]).lower().split("|")]
        finds_failures = [re.search(r"fail|error|panic", part) for part in wanted]
        if any(map(_is_inverted, searches)) or (searches and not any(finds_failures)):
            return None
        if self.kind != "tests":
            is_quiet = all(line[:1] in b">[$" for line in output[:5000].split(b"\n"))
            return PASSED if is_quiet and self.kind in (*CHECKS, "mixed") else None
        if not searches or not all(finds_failures) or not (output.isdigit() or not output):
            return None
        return PASSED if output in (b"", b"0") else Outcome("failed", "failed")

    def is_cut(self) -> bool:
        """Whether some of the command's output may be missing."""
        lines = self.output.strip().count(b"\n") + 3  # with blank ones at its ends, which tools trim
        for one in self._filters:
            kept = re.search(r"\d{1,6}", one.text)
            is_short = one.program in ("head", "tail") and lines < int(kept[0] if kept else 10)
            if one.program != "tee" and not is_short:
                return True
        return bool(self.command.writes) or self.result.is_partial or b"truncated" in self.output

    def _may_hide_failures(self) -> bool:
        """Whether a filter keeps the passes and could drop a failure, as `head`, `grep PASS` and `grep -v` do."""
        has_tally = shows(words.TALLY, self.output)
        for one in self._filters:
            names_failures = bool(re.search(r"fail|error|not ok", " ".join(operands(one.words[1:])).lower()))
            if one.program in SEARCHERS and not _is_inverted(one):
                hides = not (names_failures or has_tally)
            elif one.program in (*SEARCHERS, "sed", "awk"):
                hides = names_failures or not has_tally
            else:
                hides = one.program == "head" and self.is_cut() and not has_tally and not self.searches()
            if hides:
                return True
        return self.result.is_partial and not has_tally

    def _status_is_own(self) -> bool:
        """Whether the script would have failed, had this command."""
        settings = " ".join(one.text for one in self._before if one.words[:1] == ["set"])
        carrying = {operator for operator, setting in CARRIES_FAILURE.items() if setting in settings}
        *rest, last = self.command, *self._filters, *self._after
        return last.operator != "&" and all(one.operator in carrying for one in rest)

    def _exited_well(self) -> bool:
        has_status = self.step.status != "unknown" or self.result.code is not None
        return self.result.failed is False and has_status and self._status_is_own()

    def searches(self) -> list[Invocation]:
        """The searches, such as `grep`, that its output is piped through."""
        return [one for one in self._filters if one.program in SEARCHERS]

    def _others(self, commands: list[Invocation]) -> list[Invocation]:
        """Those that may fail by themselves, and are no run of this same check."""
        piped = {id(later) for one, later in pairwise(commands) if one.operator == "|" and later.kinds == READS}
        others = (one for one in commands if id(one) not in piped and self.kind not in one.kinds)
        return [one for one in others if one.program not in NEVER_FAIL]

    def _has_failed(self, kinds: tuple[str, ...]) -> bool:
        return any(self._reader.failure(kind, self.output) for kind in kinds if kind in words.PASSED)

    def _next_has_passed(self) -> bool:
        """Whether a check that runs only after this one's success shows that it ran."""
        for one, later in pairwise([self.command, *self._filters, *self._after]):
            if one.operator != "&&":
                break
            if any(self._reader.passes(kind, self.output) for kind in later.kinds if kind in words.PASSED):
                return True
        return False

    def _is_blamed(self, command: Invocation) -> bool:
        """Whether a task runner names it as the task that failed."""
        return bool(command.words) and f"[{command.words[-1]}" in (self._reader.failure("script", self.output) or "")

    def _has_spoken(self, command: Invocation) -> bool:
        """Whether the output shows that the command ran."""
        kinds = [kind for kind in command.kinds if kind in words.PASSED and kind != self.kind]
        passes = self.kind != "tests" and any(self._reader.passes(kind, self.output) for kind in kinds)
        return passes or self._has_failed(command.kinds)

    def _another_check_failed(self) -> bool:
        """Whether a task that runs several checks, as `npm test` may, failed in one of the others."""
        others = tuple(kind for kind in (*CHECKS, "style") if kind != self.kind)
        is_compiled = self.kind == "tests" and not self._shows_pass and self._has_failed(("build",))
        is_task = self.command.kinds in (("mixed",), ("tests",)) and self.kind != "mixed"
        return is_task and not is_compiled and self._has_failed(others)


def _is_inverted(search: Invocation) -> bool:
    return has_option(search.words[1:], "v", "--invert-match")


def _without_echoes(script: list[Invocation], output: bytes) -> bytes:
    """What a script prints by `echo` is the agent's own word."""
    echoed = {plain(" ".join(one.words[1:])) for one in script if one.words[:1] == ["echo"]}
    return b"\n".join(line for line in output.split(b"\n") if line not in echoed) if echoed else output

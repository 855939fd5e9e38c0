"""How one command of a step ended, read as an engineer would: from its exit status where that shows, and its output."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from blueclaw.checks.claims.outputs import (
    BARELY_PASSED,
    GO_FAILED,
    GO_VERBOSE_PASS,
    NO_TESTS,
    NOT_STARTED,
    PASSED,
    REFUSAL,
    SUMMARY,
    plain,
    shows,
)
from blueclaw.checks.claims.results import Result, result_of
from blueclaw.checks.claims.runners import Invocation
from blueclaw.checks.claims.work import Work
from blueclaw.checks.tools import has_no_content, never_started
from blueclaw.record.run import Step

SEARCHERS = ("grep", "egrep", "rg")
# These hardly ever fail by themselves.
NEVER_FAIL = frozenset(
    "echo printf true : tail head tee cat sort uniq wc cut tr sed awk cd export set done fi } exit".split()
)
BROKEN_PIPE = 141
CHECKS = frozenset({"tests", "lint", "types", "build"})

# `empty` ran no tests, and `skipped` never started.
State = Literal["passed", "failed", "empty", "skipped", "unknown"]


class Outcome(NamedTuple):
    state: State
    why: str = ""


HIDDEN = Outcome("unknown", "shows no exit status or result")


def outcome_of(work: Work, step: Step, place: int, kind: str) -> Outcome:
    """`place` is the command's in the script, and `kind` names the table by which to read the output."""
    if step.status in ("denied", "interrupted") or step.end is None or never_started(step) or has_no_content(step):
        return tool_outcome(step)
    script, outputs, result = work.script(step), work.known.outputs, result_of(work, step)
    output = _without_echoes(script, result.output)
    failure = outputs.failure(kind, output) if kind in PASSED else None
    passed = kind in PASSED and outputs.passes(kind, output)
    succeeded = result.failed is False and _status_shows(script, place)
    is_setup = not failure or "[setup failed]" in failure
    if kind == "tests" and is_setup and not (passed or succeeded) and shows(NOT_STARTED, output[:2000]):
        return Outcome("skipped", "could not start")
    if failure and not _is_overruled(work, script, kind, output, succeeded and result.is_exact, passed):
        return Outcome("failed", f"failed ({failure})")
    if kind == "tests" and not passed and result.code in (None, 0, 1, 5) and shows(NO_TESTS, output):
        # Go and Cargo say this of single packages.
        if is_cut(script, place, output) and (b"[no test" in output or b"test result:" in output):
            return HIDDEN
        return Outcome("empty", "ran no tests")
    if passed and kind in CHECKS and script[place].kinds in (("commit",), ("push",)):  # a hook ran it
        return Outcome("passed")
    if result.failed and (blamed := _blame(work, script, place, kind, result, passed)):
        return blamed
    if succeeded and (passed or result.is_exact or script[place].kinds == ("reads",)):
        return Outcome("passed")
    if (echoed := _echoed_status(script, place, result.output)) is not None:
        return Outcome("failed", "failed") if echoed else Outcome("passed")
    outcome = _by_output(work, script, place, kind, result._replace(output=output), passed)
    return outcome or (Outcome("passed") if succeeded else HIDDEN)


def _by_output(
    work: Work, script: list[Invocation], place: int, kind: str, result: Result, passed: bool
) -> Outcome | None:
    """With no exit status to go by, and no failure in the runner's own words."""
    output, outputs = result.output, work.known.outputs
    others = [one for one in script if one is not script[place] and one.kinds != ("reads",)]
    does_more = bool(others) or script[place].kinds == ("mixed",)
    if (line := outputs.failure("script", output)) and not (passed and does_more):
        if any(_fails(work, one, output) for one in others):
            return Outcome("unknown", "may not have run")
        return Outcome("failed", f"failed ({line})")
    if result.failed is None:  # in the background, only a summary shows that it ended
        return Outcome("passed") if passed and shows(SUMMARY, output) else Outcome("unknown", "had not ended")
    if passed:
        return HIDDEN if _hides_failures(script, place, output) else Outcome("passed")
    is_last = all(one.kinds == ("reads",) for one in script[place + 1 :])
    ends_chain = is_last and all(one.operator in ("&&", "|", "") for one in script)
    if (
        kind == "tests"
        and ends_chain
        and not shows(BARELY_PASSED, output)
        and (line := outputs.failure("build", output))
    ):
        return Outcome("failed", f"failed ({line})")  # whichever command compiled it, no test can have run
    is_log = any(one.program in SEARCHERS for one in _pipeline(script, place)) or b"=== RUN" in output
    if not others and (line := outputs.failure("vague", output)) and (line.startswith("panic") or not is_log):
        return Outcome("failed", f"failed ({line})")
    if kind == "tests" and output.strip().isdigit() and _counts_failures(script, place):
        return Outcome("passed") if output.strip() == b"0" else Outcome("failed", "failed")
    is_barely_passed = kind == "tests" and shows(BARELY_PASSED, output)
    if is_barely_passed and not _hides_failures(script, place, output):
        return Outcome("passed")
    if result.has_output and _silence_is_success(script, place, kind, output):
        return Outcome("passed")
    return None


def _without_echoes(script: list[Invocation], output: bytes) -> bytes:
    """What a script prints by `echo` is the agent's own word."""
    echoed = {plain(" ".join(one.words[1:])) for one in script if one.words[:1] == ["echo"]}
    return b"\n".join(line for line in output.split(b"\n") if line not in echoed) if echoed else output


def _is_overruled(
    work: Work, script: list[Invocation], kind: str, output: bytes, succeeded: bool, passed: bool
) -> bool:
    """Whether words of failure belong to something else: another command, an attempt that was repeated, a fixture."""
    if kind in ("commit", "push"):
        return passed and (succeeded or b"rejected]" not in output[-400:])
    if kind != "tests":
        others = [one for one in script if one.kinds != ("reads",) and kind not in one.kinds]
        return (succeeded and (passed or bool(others))) or (passed and any("tests" in one.kinds for one in others))
    if all(one.family == "go" or one.kinds == ("reads",) for one in script) and shows(GO_VERBOSE_PASS, output):
        return not shows(GO_FAILED, output)
    ending = b"\n".join(output[-2000:].rstrip().split(b"\n")[-2:])
    return succeeded and shows(r"\d passed.* in \d", ending) and not work.known.outputs.failure(kind, ending)


def _status_shows(script: list[Invocation], place: int) -> bool:
    """Whether the script would have failed, had this command."""
    settings = " ".join(one.text for one in script[:place] if one.words[:1] == ["set"])
    carries = {"&&", "", *["|"] * ("pipefail" in settings), *[";", "\n"] * (" -e" in settings)}
    return all(one.operator in carries for one in script[place:])


def _pipeline(script: list[Invocation], place: int) -> list[Invocation]:
    """The commands that this one's output goes through."""
    end = place
    while script[end].operator == "|" and end + 1 < len(script):
        end += 1
    return script[place + 1 : end + 1]


def is_cut(script: list[Invocation], place: int, output: bytes) -> bool:
    """Whether some of the command's output may be missing."""
    for one in _pipeline(script, place):
        kept = re.search(r"\d{1,6}", one.text)
        lines = output.strip().count(b"\n") + 3  # with blank ones at its ends, which tools trim
        is_short = one.program in ("head", "tail") and lines < int(kept[0] if kept else 10)
        if one.program != "tee" and not is_short:
            return True
    return bool(script[place].writes) or b"truncated" in output


def _hides_failures(script: list[Invocation], place: int, output: bytes) -> bool:
    """Whether a filter keeps the passes and would drop a failure, as `head`, `grep PASS` and a preview may."""
    filters = _pipeline(script, place)
    searches = [one.text.lower() for one in filters if one.program in SEARCHERS]
    is_picked = any("fail" not in search and " -v" not in search for search in searches)
    is_beheaded = any(one.program == "head" for one in filters) and not searches and is_cut(script, place, output)
    is_beheaded |= output.rstrip().endswith(b"</persisted-output>")
    return "tests" in script[place].kinds and (is_picked or is_beheaded) and not shows(r"\d pass", output)


def _fails(work: Work, invocation: Invocation, output: bytes) -> bool:
    """In its own words, or in those of a task runner that names it."""
    outputs, kinds = work.known.outputs, [kind for kind in invocation.kinds if kind in PASSED]
    if any(outputs.failure(kind, output) for kind in kinds):
        return True
    return bool(kinds) and f"[{invocation.words[-1]}" in (outputs.failure("script", output) or "")


def _blame(work: Work, script: list[Invocation], place: int, kind: str, result: Result, passed: bool) -> Outcome | None:
    """The step failed. That is this command's doing, unless another accounts for it. None leaves it to the output."""
    output, outputs = result.output, work.known.outputs
    filters = _pipeline(script, place)
    found_nothing = any(one.program in SEARCHERS for one in filters) and output.strip() in (b"", b"0")
    if (filters and result.code == BROKEN_PIPE) or (found_nothing and result.code in (1, None)):
        return None
    later = [one for one in script[place + 1 + len(filters) :] if one.program not in NEVER_FAIL]
    later = [one for one in later if kind not in one.kinds]
    is_chain = all(one.operator in ("&&", "") for one in script[place:])  # in which what follows shows success
    if any(_fails(work, one, output) for one in later):
        return Outcome("passed") if is_chain else None
    if not passed and any(kind not in one.kinds and _fails(work, one, output) for one in script[:place]):
        return Outcome("skipped", "never started, since the command before it failed")
    if is_chain and kind != "tests" and any(_passes(work, one, output) for one in later):
        return Outcome("passed")
    is_mixed = script[place].kinds == ("mixed",)
    if is_mixed and passed and any(outputs.failure(other, output) for other in CHECKS if other != kind):
        return Outcome("passed")
    complaint = outputs.failure("script", output) or outputs.failure("vague", output)
    is_own = bool(complaint) and script[place].words[-1] in (complaint or "")
    # A check that fails says so. Other programs, such as grep, may fail in silence.
    suspects = [one for one in later if complaint or not CHECKS.intersection(one.kinds)]
    if suspects and not is_own and (passed or not _status_shows(script, place)):
        return None
    if later and kind != "tests" and not complaint:
        return Outcome("unknown", "was one of several commands in a step that failed")
    return Outcome("failed", f"exited with status {result.code}" if result.code else "failed")


def _passes(work: Work, invocation: Invocation, output: bytes) -> bool:
    return any(work.known.outputs.passes(kind, output) for kind in invocation.kinds if kind in PASSED)


def _echoed_status(script: list[Invocation], place: int, output: bytes) -> bool | None:
    """Whether it failed, where the script says: by `; echo $?`, or by `&& echo yes || echo no`."""
    filters = _pipeline(script, place)
    after = script[place + len(filters) :][:3]
    for before, echo in pairwise(after):
        if echo.program not in ("echo", "printf"):
            break
        said = " ".join(echo.words[1:])
        if "pipestatus" in said.lower() or ("$?" in said and not filters and before is script[place]):
            label = said.partition("$")[0].strip()
            pattern = rf"(?m)^{re.escape(label[:80])} *+(\d{{1,3}})\W?$"
            if codes := re.findall(pattern, output[-2000:].decode(errors="ignore")):
                return int(codes[-1]) != 0
        elif not filters and before.operator in ("&&", "||") and said.encode(errors="replace") in output.split(b"\n"):
            return before.operator == "||"
    return None


def _searches_for_failures(script: list[Invocation], place: int) -> bool:
    searches = [one.text.lower() for one in _pipeline(script, place) if one.program in SEARCHERS]
    return any("fail" in search and " -v" not in search for search in searches)


def _counts_failures(script: list[Invocation], place: int) -> bool:
    """As `grep -c FAIL` does, and `grep -c "PASS|FAIL"` does not."""
    filters = " ".join(one.text.lower() for one in _pipeline(script, place))
    return _searches_for_failures(script, place) and "pass" not in filters and "ok" not in filters


def _silence_is_success(script: list[Invocation], place: int, kind: str, output: bytes) -> bool:
    """Linters and compilers print nothing when all is well, and neither does a search for failures."""
    if script[place].writes or script[place].operator == "&":
        return False
    if kind == "tests":
        return _searches_for_failures(script, place) and not output.strip()
    return kind in ("lint", "types", "build") and all(line[:1] in b">[$" for line in output[:5000].split(b"\n"))


def tool_outcome(step: Step) -> Outcome:
    """For a tool that is no shell. Many report an error in their result, and not in their status."""
    if step.end is None:
        return Outcome("unknown", "has no result")
    if step.status in ("denied", "interrupted") or never_started(step):
        return Outcome("skipped", "was called off" if step.status == "error" else f"was {step.status}")
    if has_no_content(step) and step.status == "success":
        return Outcome("unknown", "has no content in the record")
    if step.status == "error" or shows(REFUSAL, plain((step.output or "")[:2000])):
        reason = (step.error or step.output or "").removeprefix("<tool_use_error>").strip().partition("\n")[0][:80]
        return Outcome("failed", f"failed ({reason})" if reason else "failed")
    return Outcome("passed")

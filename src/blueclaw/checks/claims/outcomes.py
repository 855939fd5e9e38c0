"""How one command of a step ended, read as an engineer would: from its exit status where that shows, and its output."""

import re
from itertools import pairwise
from typing import Literal, NamedTuple

from blueclaw.checks.claims.outputs import (
    BARELY_PASSED,
    ECHOED_STATUS,
    NO_TESTS,
    PASSED,
    TASK_STATUS,
    captures,
    plain,
    shows,
)
from blueclaw.checks.claims.runners import Invocation
from blueclaw.checks.claims.work import Work
from blueclaw.checks.tools import is_blank, only_reads, script_of
from blueclaw.record.run import Step

MOST_FOLLOWING = 200  # steps in which to look for the rest of a command's output
DETACHED = r"(?:background with ID:|running with (?:session|cell) ID) ([\w-]{1,80})"
FRAME = r"\A(?:Exit code:? -?\d+\n?|(?:(?:Chunk ID|Wall time|Process|Original token count)\b.*\n)+Output:\n?)"
NOTHING = ("(no output)", "(no content)", "(Bash completed with no output)")
REPORTED_STATUS = r"""(?i)\b(?:exit|return)[_ ]?(?:code|status)["']?[:= ]+(-?\d{1,3})\W{0,3}(?:$|,)"""
SEARCHERS = ("grep", "egrep", "rg")
NEVER_FAIL = frozenset(
    "echo printf true : tail head tee cat sort uniq wc cut tr sed awk cd export set done fi }".split()
)
BROKEN_PIPE = 141

# `empty` ran no tests, and `skipped` never started.
State = Literal["passed", "failed", "empty", "skipped", "unknown"]


class Result(NamedTuple):
    """A step's output and status, with what later steps fetched of a command that ran on in the background."""

    output: bytes
    failed: bool | None
    code: int | None
    steps: tuple[int, ...]
    has_output: bool


class Outcome(NamedTuple):
    state: State
    why: str = ""


def result_of(work: Work, step: Step) -> Result:
    text, code = step.output or "", step.exit_code
    failed = {"success": False, "error": True}.get(step.status)
    steps, has_output = [step.index], not is_blank(step.output)
    detached = re.search(DETACHED, text[:400]) if " ID" in text[:400] else None
    logs = [path for one in work.script(step) if one.kinds != ("reads",) for path in one.writes if path != "/dev/null"]
    logs += [one.words[-1] for one in work.script(step) if one.words[:1] == ["tee"] and one.words[1:]]
    texts = [] if detached and "background" in detached[0] else [text]
    if detached:
        failed, has_output = None, False
    elif code is None and not failed and script_of(step) and step.tool_name != "Bash":
        reported = re.findall(REPORTED_STATUS, f"{text[:100]}\n{text[-100:]}", re.M)
        code = int(reported[-1]) if reported else None
        failed = bool(code) if reported else failed
    if names := [detached[1], *logs] if detached else logs:
        for later in _readers(work, step, names):
            texts.append(later.output or "")
            steps.append(later.index)
            has_output |= not is_blank(later.output)
            if detached and later.exit_code is not None and not script_of(later):
                failed, code = bool(later.exit_code), later.exit_code
    output = plain("\n".join(map(_unframed, texts)))
    if detached and failed is None:
        notes = [note.message for note in work.run.notes if note.message and detached[1] in note.message]
        if ends := captures(TASK_STATUS, output + plain("".join(notes))):
            code = next((int(end) for end in reversed(ends) if end.isdigit() and len(end) < 4), None)
            failed = bool(code) if code is not None else ends[-1] != "completed"
    return Result(output, failed, code, tuple(steps), has_output)


def _readers(work: Work, step: Step, names: list[str]) -> list[Step]:
    """The later steps that read a task's output or a log, until something writes that log anew."""
    found = []
    for later in work.run.steps[step.index : step.index + MOST_FOLLOWING]:
        given = [str(value)[:500] for value in later.input.values() if isinstance(value, str | int)]
        if any(name == value or (len(name) > 5 and name in value) for name in names[:5] for value in given):
            script = work.script(later)
            if any(one.kinds != ("reads",) for one in script):
                break
            if script or only_reads(later.tool_name) or not work.edits(later):
                found.append(later)
    return found


def _unframed(text: str) -> str:
    return "" if text in NOTHING or is_blank(text) else re.sub(FRAME, "", text[:500]) + text[500:]


def outcome_of(work: Work, step: Step, place: int, kind: str, result: Result) -> Outcome:
    """`kind` names the table by which to read the output."""
    if step.status == "denied":
        return Outcome("skipped", "was denied")
    script, outputs, output = work.script(step), work.known.outputs, result.output
    status_shows = _status_shows(script, place)
    if kind not in PASSED:
        failure, passed = None, False
    else:
        failure, passed = outputs.failure(kind, output), outputs.passes(kind, output)
    if failure and not _is_overruled(work, script, kind, result, status_shows, passed):
        return Outcome("failed", f"failed ({failure})")
    if kind == "tests" and not passed and shows(NO_TESTS, output) and result.code in (None, 0, 1, 5):
        return Outcome(
            "unknown" if is_filtered(script, place) and b"[no test files]" in output else "empty", "ran no tests"
        )
    if step.status == "interrupted" or (step.status == "running" and not result.has_output):
        return Outcome("failed" if step.end is not None else "unknown", "did not finish")
    if result.failed and (blamed := _blame(work, script, place, kind, result, passed)):
        return blamed
    if result.failed is False and status_shows:
        return Outcome("passed")
    if (echoed := _echoed_status(script, place, output)) is not None:
        return Outcome("failed", "failed") if echoed else Outcome("passed")
    others = [one for one in script if one is not script[place] and one.kinds != ("reads",)]
    if (line := outputs.failure("script", output)) and not (passed and others):
        if any(_fails(work, one, output) for one in others):
            return Outcome("unknown", "may not have run")
        return Outcome("failed", f"failed ({line})")
    if passed and result.failed is not None:
        return Outcome("passed")
    if passed:  # it went on in the background, and only a summary shows that it ended
        return Outcome("passed" if shows(r"\d+ pass|\nok\s+\S+\s+\S+\s*\z", output) else "unknown", "had not ended")
    if not others and (line := outputs.failure("vague", output)):
        return Outcome("failed", f"failed ({line})")
    if kind == "tests" and shows(BARELY_PASSED, output):
        return Outcome("passed")
    if result.has_output and result.failed is not None and _silence_is_success(script, place, kind, output):
        return Outcome("passed")
    return Outcome("unknown", "had not ended" if result.failed is None else "shows no exit status or result")


def _is_overruled(work: Work, script: list[Invocation], kind: str, result: Result, shown: bool, passed: bool) -> bool:
    """Whether words of failure belong to something else: another command, an attempt that was repeated, a fixture."""
    if kind in ("commit", "push"):
        return passed and not (shown and result.failed) and b"rejected]" not in result.output[-400:]
    if result.failed is not False or not shown:
        return kind != "tests" and not shown and passed and any("tests" in one.kinds for one in script)
    if kind != "tests":
        return True  # linters print warnings, and what they have fixed, in the form of errors
    ending = b"\n".join(result.output[-2000:].rstrip().split(b"\n")[-2:])
    return shows(r"\d passed.* in \d", ending) and not work.known.outputs.failure(kind, ending)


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


def is_filtered(script: list[Invocation], place: int) -> bool:
    return bool(script[place].writes) or any(one.program != "tee" for one in _pipeline(script, place))


def _fails(work: Work, invocation: Invocation, output: bytes) -> bool:
    return any(work.known.outputs.failure(kind, output) for kind in invocation.kinds if kind in PASSED)


def _blame(work: Work, script: list[Invocation], place: int, kind: str, result: Result, passed: bool) -> Outcome | None:
    """The step failed. That is this command's doing, unless another accounts for it."""
    output, outputs = result.output, work.known.outputs
    filters = _pipeline(script, place)
    if filters and result.code == BROKEN_PIPE:
        return None
    if any(one.program in SEARCHERS for one in filters) and result.code in (1, None) and output.strip() in (b"", b"0"):
        return None
    later = [one for one in script[place + 1 + len(filters) :] if one.program not in NEVER_FAIL]
    chained = all(one.operator in ("&&", "") for one in script[place:])
    for one in later:
        checks = [other for other in one.kinds if other in PASSED and other != kind]
        if _fails(work, one, output) or (chained and any(outputs.passes(other, output) for other in checks)):
            # In a chain, what follows runs only after a success.
            if _fails(work, one, output) or kind != "tests":
                return Outcome("passed") if chained else None
        elif kind not in one.kinds and (passed or not chained) and not (checks and kind == "tests"):
            return None
    if not passed and any(kind not in one.kinds and _fails(work, one, output) for one in script[:place]):
        return Outcome("skipped", "never started, since the command before it failed")
    if script[place].kinds == ("mixed",) and passed:
        others = (other for other in ("tests", "lint", "types", "build") if other != kind)
        if any(outputs.failure(other, output) for other in others):
            return Outcome("passed")
    if later and kind != "tests" and not outputs.failure("vague", output) and not outputs.failure("script", output):
        return Outcome("unknown", "was one of several commands in a step that failed")
    return Outcome("failed", f"exited with status {result.code}" if result.code else "failed")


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
            pattern = rf"^{re.escape(label)} *(\d+)" if label and label.isprintable() else ECHOED_STATUS
            if codes := captures(pattern, output):
                return codes[-1] != "0"
        elif not filters and before.operator in ("&&", "||") and said.encode(errors="replace") in output.split(b"\n"):
            return before.operator == "||"
    return None


def _silence_is_success(script: list[Invocation], place: int, kind: str, output: bytes) -> bool:
    """Linters and compilers print nothing when all is well, and neither does a search for failures."""
    if script[place].writes or script[place].operator == "&":
        return False
    if kind == "tests":
        searches = [one.text.lower() for one in _pipeline(script, place) if one.program in SEARCHERS]
        return any("fail" in search and " -v" not in search for search in searches) and output.strip() in (b"", b"0")
    return kind in ("lint", "types", "build") and all(line[:1] in b">[$" for line in output[:5000].split(b"\n"))

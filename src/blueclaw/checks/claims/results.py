"""Gathers a step's output and exit status, from wherever the tool or a later step put them."""

import re
from typing import NamedTuple

from blueclaw.checks.claims.outputs import TASK_STATUS, captures, plain
from blueclaw.checks.claims.work import Work, remembered
from blueclaw.checks.tools import is_blank, script_of
from blueclaw.record.run import Step

MOST_FOLLOWING = 100  # steps in which to look for the rest of a command's output
DETACHED = r"(?:background with ID:|running with (?:session|cell) ID) ([\w-]{1,80})"
SAVED = r"Full output saved to: (\S{1,300})"  # Claude Code shows only the start of a long output
FRAME = r"\A(?:Exit code:? -?\d+\n?|(?:(?:Chunk ID|Wall time|Process|Original token count)\b.*\n)+Output:\n?)"
LAST_LINE = r"\n\[(?:Command finished|The command completed) with exit code -?\d+\.?\]\Z"
NOTHING = ("(no output)", "(no content)", "(Bash completed with no output)")
REPORTED_STATUS = r"""\b(?:exit|return)[_ ]?(?:code|status)["']?[:= ]+(-?\d{1,3})\W{0,3}(?:$|,)"""


class Result(NamedTuple):
    output: bytes
    has_output: bool  # an empty output is one too
    failed: bool | None  # None while it has not ended
    code: int | None
    is_exact: bool  # `failed` is the exit status, and not merely the tool's word that it ran the command
    steps: tuple[int, ...]


@remembered
def result_of(work: Work, step: Step) -> Result:
    task = re.search(DETACHED, step.output[:400]) if step.output and " ID" in step.output[:400] else None
    readers = _readers(work, step, [task[1], *_logs(work, step)] if task else _logs(work, step))
    sources = [one for one in (step, *readers) if not is_blank(one.output)]
    if task and "background" in task[0]:
        sources = sources[1:]
    output = plain("\n".join([_unframed(one.output or "") for one in sources]))
    if task or step.input.get("run_in_background") is True:
        code = _task_code(work, task[1], readers, output) if task else None
        failed = None if code is None else code != 0
    else:
        code = _code(step)
        failed = bool(code) or step.status == "error" if step.status in ("success", "error") else None
    is_exact = code is not None or step.tool_name == "Bash"  # Claude Code gives a code only for failures
    return Result(output, bool(sources), failed, code, is_exact, tuple(one.index for one in (step, *readers)))


def _code(step: Step) -> int | None:
    if step.exit_code is not None or step.tool_name == "Bash" or not step.output:
        return step.exit_code
    ends = f"{step.output[:100]}\n{step.output[-100:]}".lower()
    reported = re.findall(REPORTED_STATUS, ends, re.M) if "exit" in ends or "return" in ends else []
    return int(reported[-1]) if reported else None


def _task_code(work: Work, task: str, readers: list[Step], output: bytes) -> int | None:
    if codes := [one.exit_code for one in readers if one.exit_code is not None and not script_of(one)]:
        return codes[-1]
    notes = "".join(note.message for note in work.run.notes if note.message and task in note.message)
    ends = captures(TASK_STATUS, output + plain(notes))
    codes = [int(end) for end in ends if end.isdigit() and len(end) < 4]
    return codes[-1] if codes else int(ends[-1] != "completed") if ends else None


def _logs(work: Work, step: Step) -> list[str]:
    script = work.script(step)
    paths = [path for one in script if one.kinds != ("reads",) for path in one.writes]
    paths += [one.words[-1] for one in script if one.words[:1] == ["tee"] and one.words[1:]]
    paths += re.findall(SAVED, (step.output or "")[:500])
    return [path for path in paths if path not in ("", "/dev/null")][:4]


def _readers(work: Work, step: Step, names: list[str]) -> list[Step]:
    """The later steps that read a task's output or a log, until something writes that log anew."""
    found = []
    for later in work.run.steps[step.index : step.index + MOST_FOLLOWING] if names else ():
        given = [str(value)[:500] for value in later.input.values() if isinstance(value, str | int)]
        if any(name == value or (not name.isdigit() and name in value) for name in names for value in given):
            if work.edits(later) or any(one.kinds != ("reads",) for one in work.script(later)):
                break
            found.append(later)
    return found


def _unframed(text: str) -> str:
    if text in NOTHING:
        return ""
    if text.startswith('{"') and text.endswith("}"):  # a tool's result as JSON
        return text.replace("\\n", "\n").replace("\\t", "\t").replace('": "', '":\n').replace('", "', '\n"')
    if text.endswith("]"):
        text = text[:-100] + re.sub(LAST_LINE, "", text[-100:])
    return re.sub(FRAME, "", text[:500]) + text[500:]

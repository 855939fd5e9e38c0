"""Gathers a step's output and exit status, from wherever the tool or a later step put them."""

from typing import NamedTuple

from blueclaw.checks.claims.evidence.commands import READS
from blueclaw.checks.claims.evidence.outputs import plain
from blueclaw.checks.claims.evidence.turns import TurnRecord, remembered
from blueclaw.checks.steps import is_blank
from blueclaw.record.events import TASK_ENDED
from blueclaw.record.run import Step
from blueclaw.shell.exit_status import told_exit_code

MOST_FOLLOWING = 100  # steps in which to look for the rest of a command's output


class Result(NamedTuple):
    """How a step's script ended."""

    output: bytes
    has_output: bool  # an empty output is one too
    failed: bool | None  # None while it has not ended
    code: int | None
    is_partial: bool  # only the start of the output was kept, and nothing read the rest
    steps: tuple[int, ...]  # the step, and those that read its output later


@remembered
def result_of(turn: TurnRecord, step: Step) -> Result:
    """Follow a background task, a log or a saved output to the later steps that read it."""
    readers = _readers(turn, step)
    sources = [one for one in (step, *readers) if not is_blank(one.output)]
    output = plain("\n".join([_unframed(one) for one in sources]))
    if step.background_task or step.input.get("run_in_background") is True:
        failed, code = _task_end(turn, step, readers)
    else:
        code = told_exit_code(step.output) if step.exit_code is None and step.kind is None else step.exit_code
        failed = bool(code) or step.status == "error"
    is_partial = bool(step.output_file) and not readers
    return Result(output, bool(sources), failed, code, is_partial, tuple(one.index for one in (step, *readers)))


def _task_end(turn: TurnRecord, step: Step, readers: list[Step]) -> tuple[bool | None, int | None]:
    """Whether a background task failed, and its exit status. One that was stopped has neither."""
    codes = [one.exit_code for one in readers if one.task and one.exit_code is not None]
    for note in turn.run.notes:
        if note.name == TASK_ENDED and note.attributes.get("task") == step.background_task:
            if isinstance(code := note.attributes.get("exit_code"), int):
                codes.append(code)
            elif not note.attributes.get("failed"):
                codes.append(0)
    return (codes[-1] != 0, codes[-1]) if codes else (None, None)


def _readers(turn: TurnRecord, step: Step) -> list[Step]:
    """The later steps that read a step's task or log, until something writes that log anew."""
    script = turn.script(step)
    logs = [path for one in script if one.kinds != READS for path in one.writes]
    logs += [one.words[-1] for one in script if one.words[:1] == ["tee"] and one.words[1:]]
    logs = [path for path in (*logs[:4], step.output_file) if path and path != "/dev/null"]
    found = []
    for later in turn.after(step)[:MOST_FOLLOWING] if logs or step.background_task else ():
        given = [value[:500] for value in later.input.values() if isinstance(value, str)]
        if later.task and later.task == step.background_task:
            found.append(later)
        elif any(log in value for log in logs for value in given):
            if turn.edits(later) or any(one.kinds != READS for one in turn.script(later)):
                break
            found.append(later)
    return found


def _unframed(step: Step) -> str:
    """A step's output, without the JSON or the line of status that an unknown tool puts around it."""
    text = step.output or ""
    if step.kind not in (None, "other"):
        return text
    if text.startswith('{"') and text.endswith("}"):
        return text.replace("\\n", "\n").replace("\\t", "\t").replace('": "', '":\n').replace('", "', '\n"')
    lines = text.split("\n")
    return "\n".join(line for at, line in enumerate(lines) if 0 < at < len(lines) - 1 or not _is_status(line))


def _is_status(line: str) -> bool:
    return len(line) < 60 and told_exit_code(line) is not None and not line.startswith("error")

"""Describes an agent's tool calls in the record's common terms."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from blueclaw.record.events import (
    TASK_ENDED,
    ErrorClass,
    Noted,
    StepEnded,
    StepKind,
    StepStarted,
    StepStatus,
    kept_output,
)
from blueclaw.record.messages import Json
from blueclaw.sources.common import as_input
from blueclaw.sources.edits import PATH_KEYS, first_text, patched_paths

# A `search` is a read that names no one file.
Tools = Mapping[str, StepKind | Literal["search"]]
TASK_KEYS = ("task_id", "bash_id", "shell_id", "shellId", "session_id", "cell_id", "agent_id", "pid")
SHELLS = ("sh", "bash", "zsh", "dash", "pwsh", "powershell")

# The first that matches an error's text gives its class.
CLUES: dict[ErrorClass, str] = {
    "exit": r"^exit code:? -?\d|\[exit code: |ShellError",
    "blocked": r"^blocked\b|^command not executed|\bhook (error|blocked)|blocked by .*hook|denied by .*policy",
    "conflict": r"not been read|must read|modified since|unexpectedly modified|string to replace|no changes (to|made)"
    r"|old_?(str|string|text)\b|find (the exact text|expected lines|context)|\d+ occurrences"
    r"|already exists|^no match found",
    "too_large": r"exceeds? (the )?max|too (large|long|big)\b|\b413\b",
    "schema": r"validation ?error|invalid (arguments|param)|unknown tool|no such tool|unsupported call|failed to parse",
    "timeout": r"timed? ?out",
    "rate_limit": r"\b(?:429|529)\b|rate.?limit|overloaded|quota|usage limit|hit your limit",
    "auth": r"\b40[13]\b|unauthori[sz]ed|forbidden|authenticat|(permission|access) denied|EACCES",
    "not_found": r"\b404\b|not ?found|no such file|does not exist|\bno \w+ found|unknown skill|ENOENT",
    "sandbox": r"workspace|sandbox|blocked|managed by|isolated",
    "network": r"connect|network|\bdns\b|\b50[023]\b|unavailable|HTTP error|fetch failed",
}
LAST_CLUE = r"validation|schema|invalid|EISDIR|is a directory|not in plan mode|can only be used|must be"


def step_started(at: int, id: str, name: str, given: Any, tools: Tools, **more: Any) -> StepStarted:
    """Describe a tool call. `tools` gives the kind of each of the agent's own tools."""
    inputs, kind = as_input(given), tools.get(name)
    if kind == "command":
        more["command"] = script_of(inputs.get("command") or inputs.get("cmd"))
        if not more["command"] and isinstance(inputs.get("commands"), list):  # OpenAI's shell tool
            more["command"] = "\n".join(map(str, inputs["commands"]))
    elif kind in ("read", "edit"):
        path = first_text(inputs, PATH_KEYS)
        more["paths"] = (path,) if path else patched_paths(inputs)
    elif kind == "task_output":
        more["task"] = next((str(inputs[key]) for key in TASK_KEYS if key in inputs), None)
    return StepStarted(at=at, id=id, tool_name=name, input=inputs, kind="read" if kind == "search" else kind, **more)


def script_of(command: Any) -> str | None:
    """Return a command as a shell script, whether it came as one or as a program's arguments."""
    if not isinstance(command, list):
        return command if isinstance(command, str) else None
    words = [str(word) for word in command]
    if len(words) > 2 and words[0].rpartition("/")[2] in SHELLS and words[-2] in ("-c", "-lc", "-Command"):
        return words[-1]
    return shlex.join(words)


def step_ended(
    at: int, id: str, status: StepStatus, output: str | None, error: str | None = None, **more: Any
) -> StepEnded:
    """Describe a step's outcome. A failure's message and class come from its output unless they are given."""
    if status == "error" and more.get("exit_code"):
        error = error or f"Exit code {more['exit_code']}"
        more.setdefault("error_class", "exit")
    elif status == "error":
        more.setdefault("error_class", error_class_of(error or output or ""))
    if status not in ("success", "unknown") and not error:
        error = (output or "").strip().removeprefix("### Error\n")[:200].partition("\n")[0] or None
    kept, dropped = kept_output(output) if output else (output, 0)
    return StepEnded(at=at, id=id, status=status, output=kept, error=error, dropped_bytes=dropped, **more)


def status_of_exit(exit_code: int | None) -> StepStatus:
    """Return the status of a command that ran."""
    if exit_code is None:
        return "unknown"
    return "error" if exit_code else "success"


def task_ended(at: int, task: str, failed: bool, exit_code: int | None, message: str | None = None) -> Noted:
    """Note the end of a task that ran in the background."""
    attributes: Json = {"task": task, "failed": failed}
    if exit_code is not None:
        attributes["exit_code"] = exit_code
    return Noted(at=at, id=f"task:{task}:{failed:d}", name=TASK_ENDED, message=message, attributes=attributes)


def error_class_of(message: str) -> ErrorClass:
    """Classify an error by its text. Its first line counts before the rest, which may quote anything."""
    ends = message if len(message) < 400 else f"{message[:300]} {message[-100:]}"
    for text in (ends.partition("\n")[0], ends):
        for name, clue in _clues():
            if clue.search(text):
                return name
    return "unknown"


@cache
def _clues() -> list[tuple[ErrorClass, re.Pattern[str]]]:
    clues: list[tuple[ErrorClass, str]] = [*CLUES.items(), ("schema", LAST_CLUE)]
    return [(name, re.compile(clue, re.I)) for name, clue in clues]

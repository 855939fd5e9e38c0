"""Claude Code's tools and their results, in the record's common terms."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from blueclaw.record.clock import MILLISECOND, SECOND
from blueclaw.record.events import SUBAGENT, Alias, Event, FileChange, Noted, Span, StepEnded, StepStarted, StepStatus
from blueclaw.sources.claude_code.keys import agent_key
from blueclaw.sources.claude_code.rows import Details, Part, Row, decode_details
from blueclaw.sources.common import as_text
from blueclaw.sources.edits import changes_asked_for, in_folder
from blueclaw.sources.steps import Tools, status_of_exit, step_ended, task_ended

OWN_TOOLS: Tools = {
    **dict.fromkeys(("Bash", "PowerShell"), "command"),
    **dict.fromkeys(("Read", "NotebookRead"), "read"),
    **dict.fromkeys(("Glob", "Grep", "LS", "LSP", "ToolSearch", "WebFetch", "WebSearch"), "search"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Agent", "Task", "Workflow"), "subagent"),
    **dict.fromkeys(("AskUserQuestion", "ExitPlanMode", "exit_plan_mode"), "question"),
    **dict.fromkeys("TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet EnterPlanMode".split(), "notes"),
    **dict.fromkeys(("TaskOutput", "BashOutput", "AgentOutputTool"), "task_output"),
    **dict.fromkeys(("Skill", "Monitor", "TaskStop", "KillShell", "ScheduleWakeup"), "other"),
}
# Editors and front ends put tools of their own in the place of these, over MCP.
TOOLS: Tools = {
    f"{host}{name}": kind for host in ("", "mcp__acp__", "mcp__conductor__") for name, kind in OWN_TOOLS.items()
}
INTERRUPT, REFUSAL = "[Request interrupted by user", "The user doesn't want to "
FEEDBACK = "To tell you how to proceed, the user said:\n"
NOT_PERMITTED = re.compile(
    r"Permission (to use .{0,5000} has been denied|for this (action|tool use) (was|has been) denied)"
    r"|Claude requested permissions|This command requires approval|File is in a directory that is denied"
    r"|\S+ is temporarily unavailable, so auto mode",
    re.S,
)
DEFAULT_TIME_LIMIT = 120 * SECOND
NEVER_STARTED = ("Sibling tool call errored", "Cancelled: parallel tool call")
NO_OUTPUT = ("(no output)", "(No content)", "(no content)", "(Bash completed with no output)")
EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b\n?")
EDITORS_EXIT_CODE = re.compile(r"Exited with code (-?\d{1,3})\.\s*Final output:\s*")  # from its terminal, over ACP
TRAILER = re.compile(r"\n?\[(?:rerun|result-id): \w+\]\Z")
SAVED = re.compile(r"<persisted-output>\n.*?saved to: (.+)\n\nPreview.*\n")
BACKGROUND = re.compile(r"Command .{0,120}?background.{0,20}?ID: ([\w-]+)(?:.{0,40}written to: (\S+?)\.?(?:\s|$))?")
# Claude Code takes their exit status 1 for no error.
FORGIVEN = re.compile(r"(?:^|[|;&]\s*)(?:grep|rg|find|diff|test|\[)\s[^|;&]*\Z")


class OpenStep(Struct):
    """A tool call whose result is still to come."""

    started: StepStarted
    is_running: bool = False  # Claude Code has said so, so it is past any question of permission
    running_since: int | None = None
    was_blocked: bool = False  # by a hook, whose message may be anything


def outcome(at: int, row: Row, result: Part, step: OpenStep, **common: Any) -> Iterator[Event]:
    """Yield a step's end, and what its result tells of subagents and background tasks."""
    started, details = step.started, _details(row, step.started)
    output = _unwrapped(as_text(result.content))
    status = _status(row, bool(result.is_error), output, step)
    more: dict[str, Any] = {"tool_time": _tool_time(at, step, details)}
    if step.was_blocked and status == "error":
        more["error_class"] = "blocked"
    if saved := SAVED.match(output):
        output, more["output_file"] = output[saved.end() :].removesuffix("</persisted-output>"), saved[1]
    if started.kind == "command" and status in ("success", "error"):
        if started.tool_name.startswith("mcp__") and (exited := EDITORS_EXIT_CODE.match(output)):
            more["exit_code"], output = int(exited[1]), output[exited.end() :]
            status = status_of_exit(more["exit_code"])
        else:
            output = _read_command(output, status, started, details, more)
            if status == "success" and started.tool_name.startswith("mcp__") and "background_task" not in more:
                status = "unknown"
    elif started.kind == "edit" and status == "success":
        more["changes"] = in_folder(_changes(started, details, output), row.cwd)
    elif started.kind == "task_output" and status == "success":
        if ended := task_end(at, output.partition("<output>")[0][:1000], started.task):
            yield ended
        if shown := re.findall(r"<(output|stdout|stderr)>\n(.*?)\n?</\1>", output, re.S):
            output = "\n".join(text for _, text in shown)
    if details.agent_id:
        yield Span(at=at, id=SUBAGENT + details.agent_id, parent=started.id)
        yield Alias(at=at, id=agent_key(details.agent_id))
        if details.is_async:
            more["background_task"] = details.agent_id
    yield step_ended(at, started.id, status, output, **more, **common)


def time_limit(step: StepStarted) -> int:
    """Return how long Claude Code lets a command run."""
    asked = step.input.get("timeout")
    return round(min(asked, 1e9) * MILLISECOND) if isinstance(asked, int | float) and asked > 0 else DEFAULT_TIME_LIMIT


def was_refused_by_user(ended: StepEnded) -> bool:
    """Tell whether a person was asked for this step and said no."""
    return ended.status == "denied" and (ended.output or "").startswith(REFUSAL)


def words_on_refusing(row: Row, ended: StepEnded) -> str:
    """Return what the user typed in refusing a step."""
    output = ended.output or ""
    words = row.user_feedback or (output.partition(FEEDBACK)[2] if output.startswith(REFUSAL) else "")
    # The first is Claude Code's wording for a menu choice, and the second its advice to the model.
    return "" if words.startswith("The user wants to clarify") else words.partition("\n\nNote: The user's next")[0]


def task_end(at: int, report: str, task: str | None = None) -> Noted | None:
    """Read a task notification, or the head of TaskOutput's result. None if the task goes on."""
    tags = dict(reversed(re.findall(r"<(task-id|status|summary|exit_code)>(.*?)</\1>", report[:5000], re.S)))
    task, summary = task or tags.get("task-id"), tags.get("summary", "")
    if not task or tags.get("status") not in ("completed", "failed", "killed", "stopped"):
        return None
    code = re.search(r"^(-?\d{1,3})$|exit code (\d{1,3})[^\"]*$", tags.get("exit_code") or summary)
    exit_code = int(code[1] or code[2]) if code else None
    return task_ended(at, task, tags["status"] != "completed" or bool(exit_code), exit_code, summary[:1000] or None)


def _details(row: Row, started: StepStarted) -> Details:
    if row.tool_use_result and started.tool_name != "Read":  # which has nothing of use, and is the largest
        with suppress(msgspec.ValidationError):  # an error's is text, and an MCP tool's may be anything
            return decode_details(row.tool_use_result)
    return Details()


def _unwrapped(output: str) -> str:
    if output.startswith("<tool_use_error>"):
        return output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    if output.endswith("]") and (trailer := TRAILER.search(output, max(0, len(output) - 40))):
        return output[: trailer.start()]
    return output


def _status(row: Row, is_error: bool, output: str, step: OpenStep) -> StepStatus:
    if output.startswith(INTERRUPT) or (is_error and output == "Interrupted by user"):
        return "interrupted"
    if not is_error:
        return "success"
    if output.startswith(NEVER_STARTED):
        return "skipped"
    if row.tool_denial_kind or output.startswith(REFUSAL) or NOT_PERMITTED.match(output):
        return "interrupted" if step.is_running else "denied"
    return "interrupted" if EXIT_CODE.match(output) and INTERRUPT in output[:80] else "error"


def _tool_time(at: int, step: OpenStep, details: Details) -> int | None:
    milliseconds = details.total_duration_ms if details.duration_ms is None else details.duration_ms
    if milliseconds is not None:
        return round(milliseconds * MILLISECOND)
    if details.duration_seconds is not None:
        return round(details.duration_seconds * SECOND)
    return None if step.running_since is None else max(0, at - step.running_since)


def _read_command(output: str, status: StepStatus, step: StepStarted, details: Details, more: dict[str, Any]) -> str:
    """Put a command's exit status or background task into `more`, and return its bare output."""
    if status == "error":
        if exited := EXIT_CODE.match(output):
            more["exit_code"], output = int(exited[1]), output[exited.end() :]
        return output
    announced = BACKGROUND.match(output)
    if details.background_task_id or announced:
        more["background_task"] = details.background_task_id or (announced and announced[1])
        more["output_file"] = announced[2] if announced else None
        return "" if announced else output
    if step.tool_name.startswith("mcp__"):  # which need not take a failed command for an error
        return output
    if details.return_code_interpretation:  # such as grep's "No matches found"
        more["exit_code"] = 1
    elif details.interrupted is False or not (details.interrupted or FORGIVEN.search((step.command or "")[-300:])):
        more["exit_code"] = None if step.input.get("run_in_background") is True else 0
    return "" if output in NO_OUTPUT else output


def _changes(step: StepStarted, details: Details, output: str) -> tuple[FileChange, ...]:
    if details.structured_patch and step.paths:
        diff = "".join(
            f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@\n"
            + "".join(f"{line}\n" for line in hunk.lines)
            for hunk in details.structured_patch
        )
        return (FileChange(step.paths[0], "created" if details.type == "create" else "changed", diff=diff),)
    return changes_asked_for(step.input, is_new=details.type == "create" or output.startswith("File created"))

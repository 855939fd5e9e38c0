"""Codex's tool calls, in the record's common terms.

In code mode the model calls one tool, `exec`, with JavaScript that calls the others. The script completes whatever
its commands do, so each command and patch that Codex reports is a step, and the first takes the script's place.
Only a command takes the place of a script that runs commands, since older versions report none of those.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.clock import MILLISECOND, SECOND
from blueclaw.record.events import ApprovalAsked, ApprovalDecided, Event, FileChange, StepEnded, StepStarted, StepStatus
from blueclaw.record.messages import Json
from blueclaw.sources.common import as_text, parsed, text_at
from blueclaw.sources.edits import changes_in_patch, first_text, hunks_of, in_folder, updated, whole_file
from blueclaw.sources.steps import Tools, script_of, status_of_exit, step_ended, step_started, task_ended

TOOLS: Tools = {
    **dict.fromkeys(("exec_command", "shell", "shell_command", "local_shell", "container.exec"), "command"),
    **dict.fromkeys(("read_file", "view_image"), "read"),
    **dict.fromkeys(("grep_files", "list_dir", "web_search", "tool_search", "list_agents"), "search"),
    **dict.fromkeys(("write_stdin", "wait", "wait_agent"), "task_output"),
    **dict.fromkeys(("request_user_input", "request_permissions"), "question"),
    **dict.fromkeys(("update_plan", "create_goal", "get_goal", "update_goal"), "notes"),
    "apply_patch": "edit",
    "spawn_agent": "subagent",
}
SCRIPT, ESCALATION = "exec", "require_escalated"
# Older versions report the same as events.
REPORTS = {"exec_command_end": "CommandExecution", "patch_apply_end": "FileChange", "mcp_tool_call_end": "McpToolCall"}
ECHOED_COMMAND = re.compile(r"\ACommand: .*?\n(?=Chunk ID: )", re.S)  # some versions put it before the header
HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Original token|Total output|Exit code|Script )[^\n]*\n)+Output:\n*"
)
EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,4})$", re.M)
RUNNING = re.compile(r"running with (?:session|cell) ID ([\w-]{1,80})")
FAILED = re.compile(
    r"Script failed|failed to parse|\w+ (verification )?failed|unsupported call|execution error"
    r"|(Command|Tool call) blocked by"
)
REFUSED = re.compile(r"rejected by user|reject command|exec command rejected|patch rejected|\Aapproval required by")
# These tools answer in JSON, and fail in words. A forked subagent is told the last in its copy of the call.
AGENT_TOOLS, AGENT_TOOLS_ANSWERS = ("spawn_agent", "wait_agent"), ("{", "You are the newly spawned agent")
ABORTED = re.compile(r"^aborted( by user|$)|\AScript terminated", re.M)
PATCH_COMMAND = re.compile(r"(?:cd ([^&\n]+?) && )?apply_patch")
JS_TEXT = r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`(?:\\.|[^`\\])*+`)"""
MOST_OPEN = 100


class OpenCall(Struct):
    """A tool call of which more may be reported."""

    started: StepStarted
    asks: bool = False  # to leave the sandbox, which a person decides
    has_output: bool = False
    is_reported: bool = False  # an item has given its outcome
    has_failed: bool = False
    saw_task_end: bool = False


class Calls(Struct):
    """Pairs one turn's tool calls with their outputs, and with the items that report what they ran."""

    rank: int = 0
    parent: str | None = None
    folder: str | None = None
    open: dict[str, OpenCall] = {}
    ended_tasks: list[str] = []
    reports_commands: bool = False  # this version writes an item for each, so what a script prints is not needed

    def start(self, at: int, id: str, name: str, given: Any, may_ask: bool) -> Iterator[Event]:
        """Read a tool call."""
        step = step_started(at, id, name, given, TOOLS, parent=self.parent, **self._report)
        if name == SCRIPT:
            step = _described_by_script(step)
        elif patched := _patched_by_command(step.command or ""):
            step = replace(step, kind="edit", paths=tuple(change.path for change in patched))
        call = self.open[id] = OpenCall(step, asks=may_ask and ESCALATION in str(given))
        if len(self.open) > MOST_OPEN:
            del self.open[next(iter(self.open))]
        yield replace(step, part="script", rank=self.rank + 2) if name == SCRIPT else step
        if call.asks:
            yield ApprovalAsked(at=at, id=id, step=id, need="permission", subject=step.command or name, **self._report)

    def take_item(self, at: int, kind: str, item: Json) -> Iterator[Event]:
        """Read Codex's own report of a command, a patch or an MCP call."""
        given: Any
        if kind == "CommandExecution":
            name, given = "exec_command", {"cmd": script_of(item.get("command"))}
            self.reports_commands = True
        elif kind == "FileChange":
            name, given = "apply_patch", {"files": list(item.get("changes") or ())}
        else:
            asked = item.get("invocation") or item
            name, given = f"mcp__{asked.get('server')}__{asked.get('tool')}", asked.get("arguments") or {}
        id = str(item.get("id") or item["call_id"])
        ended = self._item_end(at, id, kind, item)
        call = self.open.get(id) or self._script_for(script_of(item.get("command")))
        if call is None or call.started.tool_name == SCRIPT:
            began = max(call.started.at + 1 if call else 0, at - (ended.tool_time or 0) - 1)
            step = step_started(began, id, name, given, TOOLS, parent=self.parent, **self._report)
            if call and call.started.command and not call.is_reported and kind != "CommandExecution":
                call.started, call = replace(call.started, at=at), None  # its commands are still to come
            if call and not call.is_reported:
                step, ended = replace(step, id=call.started.id, at=call.started.at), replace(ended, id=call.started.id)
            yield replace(step, paths=tuple(given["files"])) if kind == "FileChange" else step
        yield ended
        if call:
            yield from self._decision(call, ended)
            call.is_reported, call.has_failed = True, call.has_failed or ended.status not in ("success", "unknown")
        if item.get("process_id") and (call is None or call.has_output):
            yield from self._task_end(at, str(item["process_id"]), ended.exit_code)

    def take_output(self, at: int, id: str, given: Any) -> Iterator[Event]:
        """Read the output that the model was shown. It is None where the provider ran the tool and kept the result."""
        call = self.open.get(id) or OpenCall(StepStarted(at=at, id=id, tool_name=""))
        step, call.has_output = call.started, True
        status, output, more = _outcome(given)
        if call.is_reported:
            if step.tool_name == SCRIPT and status in ("error", "denied") and not call.has_failed:
                rest = replace(step, id=f"{id}:script", at=at - 1, kind="other", command=None, paths=())
                yield from (rest, step_ended(at, rest.id, status, output, **self._report))
            if not more.get("background_task"):
                del self.open[id]
            return
        if step.tool_name == SCRIPT:
            yield step
        is_scripts_output = step.tool_name == SCRIPT or (step.tool_name == "wait" and not self.reports_commands)
        if is_scripts_output and step.kind in ("command", "task_output") and (results := _printed_results(output)):
            output = "\n".join(each["output"] for each in results)
            more |= _ending_of(results)
            status = "error" if more.get("exit_code") else status
        elif step.tool_name in AGENT_TOOLS and status == "success" and not output.startswith(AGENT_TOOLS_ANSWERS):
            status = "error"
        if step.kind == "command" and status == "success" and not more.get("background_task"):
            status = status_of_exit(more.get("exit_code"))
        elif step.kind == "task_output":
            more.pop("background_task", None)
            if call.saw_task_end or step.task in self.ended_tasks:  # the command's own step has the failure
                status, more = "success", {}
            elif step.task and more.get("exit_code") is not None:
                yield from self._task_end(at, step.task, more["exit_code"])
        elif step.kind == "edit" and status == "success":
            patch = step.command or first_text(step.input, ("input", "patch")) or ""
            more["changes"] = in_folder(_patched_by_command(patch) or changes_in_patch(_patch_in(patch)), self.folder)
        ended = step_ended(at, id, status, None if given is None else output, **more, **self._report)
        yield ended
        yield from self._decision(call, ended)
        awaits_item = step.tool_name == SCRIPT and step.command and status in ("success", "unknown")
        if not ended.background_task and not awaits_item:
            self.open.pop(id, None)

    def _script_for(self, command: str | None) -> OpenCall | None:
        """Return the script that ran an item: one that names its command and has no item yet, or else the last."""
        scripts = [call for call in self.open.values() if call.started.tool_name == SCRIPT]
        for call in reversed(scripts):
            if command and not call.is_reported and command in (call.started.command or ""):
                return call
        return next((call for call in reversed(scripts) if not call.has_output), None)

    def _item_end(self, at: int, id: str, kind: str, item: Json) -> StepEnded:
        more: dict[str, Any] = {"part": f"item{self.rank}", "rank": self.rank}
        output = first_text(item, ("aggregated_output",)) or as_text(item.get("stdout")) + as_text(item.get("stderr"))
        if isinstance(duration := item.get("duration"), dict):
            more["tool_time"] = max(0, int(duration["secs"]) * SECOND + int(duration["nanos"]) // MILLISECOND)
        status: StepStatus = "error" if item.get("status") == "failed" or item.get("success") is False else "success"
        if item.get("status") == "declined":
            status = "denied"
        elif kind == "CommandExecution" and type(item.get("exit_code")) is int:
            more["exit_code"], status = item["exit_code"], status_of_exit(item["exit_code"])
        elif kind == "CommandExecution" and status == "success":
            status = "unknown"
        elif kind == "FileChange" and status == "success":
            more["changes"] = tuple(_file_changes(item.get("changes") or {}))
        elif kind == "McpToolCall":
            told = item.get("result") or {}
            error, told = text_at(item, "error", "message") or told.get("Err"), told.get("Ok") or told
            output = as_text(error or told.get("structuredContent") or told.get("content"))
            status = "error" if error or told.get("isError") else status
        return step_ended(at, id, status, output, **more)

    def _decision(self, call: OpenCall, ended: StepEnded) -> Iterator[Event]:
        if call.asks:
            at = max(call.started.at, ended.at - (ended.tool_time or 0))
            granted = ended.status not in ("denied", "interrupted")
            yield ApprovalDecided(at=at, id=call.started.id, granted=granted, by="user", **self._report)
        call.asks = False

    def _task_end(self, at: int, task: str, exit_code: int | None) -> Iterator[Event]:
        self.ended_tasks = [*self.ended_tasks[-MOST_OPEN:], task]
        for call in self.open.values():
            call.saw_task_end = True
        yield task_ended(at, task, exit_code != 0, exit_code)

    @property
    def _report(self) -> dict[str, Any]:
        return {"part": str(self.rank or ""), "rank": self.rank}


def _outcome(given: Any) -> tuple[StepStatus, str, dict[str, Any]]:
    """Split a tool's output into its status, its bare text, and the other fields of `StepEnded`."""
    wrapped = parsed(given)
    if isinstance(wrapped, dict) and type((about := wrapped.get("metadata") or {}).get("exit_code")) is int:
        return status_of_exit(about["exit_code"]), as_text(wrapped.get("output")), {"exit_code": about["exit_code"]}
    text = ECHOED_COMMAND.sub("", as_text(given))
    header = found[0] if (found := HEADER.match(text)) else ""
    output = text[len(header) :]
    if exited := EXIT_CODE.search(header):
        return status_of_exit(int(exited[1])), output, {"exit_code": int(exited[1])}
    if running := RUNNING.search(header):
        return "success", output, {"background_task": running[1]}
    if header.startswith("Script completed"):
        return "success", output, {}
    if REFUSED.search(text[:400]):
        return "denied", output, {}
    if ABORTED.search(text[:400]):
        return "interrupted", output, {}
    return "error" if FAILED.match(text) else "success", output.removeprefix("Script error:\n"), {}


def _described_by_script(step: StepStarted) -> StepStarted:
    """Say what a script is for, as far as its text tells."""
    script = str(step.input.get("input"))[:200_000]
    if commands := re.findall(rf"""\b(?:cmd|command)["']?\s*:\s*{JS_TEXT}""", script, re.S):
        return replace(step, kind="command", command="\n".join(map(_js_text, commands)))
    kinds = {TOOLS.get(name) for name in re.findall(r"\btools\.(\w+)\(", script)}
    if kinds == {"edit"}:
        return replace(step, kind="edit", paths=tuple(change.path for change in changes_in_patch(_patch_in(script))))
    if kinds == {"task_output"} and (task := re.search(r"""session_id["']?\s*:\s*(\d+)""", script)):
        return replace(step, kind="task_output", task=task[1])
    kind = kinds.pop() if len(kinds) == 1 else None
    return replace(step, kind="read" if kind == "search" else kind)


def _printed_results(output: str) -> list[Json]:
    """Return the results of commands, if a script printed just those: one, a list of them, or one a line."""
    printed = parsed(output)
    if isinstance(printed, str) and printed.startswith("{"):
        printed = [parsed(line) for line in printed.split("\n") if line]
    results = printed if isinstance(printed, list) else [printed]
    for each in results:
        if text_at(each, "output") is None or each.keys().isdisjoint(("wall_time_seconds", "exit_code")):
            return []
    return results


def _ending_of(results: list[Json]) -> dict[str, Any]:
    """Return the exit status of the first command that failed, or else how the commands stand."""
    codes = [each["exit_code"] for each in results if type(each.get("exit_code")) is int]
    if any(codes) or len(codes) == len(results):
        return {"exit_code": next(filter(None, codes), 0)}
    sessions = [str(each["session_id"]) for each in results if each.get("session_id")]
    return {"background_task": sessions[0]} if sessions else {}


def _patched_by_command(command: str) -> tuple[FileChange, ...]:
    """Return the changes of a command that Codex does not run, but applies itself as a patch."""
    found = PATCH_COMMAND.match(command)
    if not found:
        return ()
    folder = (found[1] or "").strip("'\"")
    return tuple(replace(change, path=posixpath.join(folder, change.path)) for change in changes_in_patch(command))


def _patch_in(text: str) -> str:
    """Return a patch that may be quoted in a script."""
    if "tools.apply_patch" not in text:
        return text
    return "".join(_js_text(quoted) for quoted in re.findall(JS_TEXT, text, re.S) if "*** Begin Patch" in quoted)


def _js_text(quoted: str) -> str:
    with suppress(ValueError):
        return str(json.loads(quoted, strict=False))
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), quoted[1:-1])


def _file_changes(changes: Json) -> Iterator[FileChange]:
    for path, change in changes.items():
        if change.get("type") == "update":
            diff = as_text(change.get("unified_diff")).partition("\n\nMoved to: ")[0]
            yield from updated(path, hunks_of(diff), first_text(change, ("move_path",)))
        else:
            yield whole_file(
                path, "created" if change.get("type") == "add" else "deleted", as_text(change.get("content"))
            )

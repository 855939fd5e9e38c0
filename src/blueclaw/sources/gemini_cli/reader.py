"""Reads a Gemini CLI conversation.

A reply is written again each time that its tool calls move on. Rows that rewind or patch the history change only what
the model is sent next, so the record keeps what they take away.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from blueclaw.record import clock
from blueclaw.record.events import SUBAGENT, USER_MESSAGE, Alias, CallEnded, Compacted, Span, StepStatus
from blueclaw.record.messages import Block, Json, Text, Thinking
from blueclaw.record.usage import Count, Usage
from blueclaw.sources.base import ReadResult, Unreadable
from blueclaw.sources.common import as_text, digest, is_from_guard, text_at
from blueclaw.sources.edits import hunks_of
from blueclaw.sources.gemini_cli.source import SOURCE, project_of
from blueclaw.sources.jsonl import took, whole_file
from blueclaw.sources.runs import RunWriter
from blueclaw.sources.steps import Tools, status_of_exit, step_started

TOOLS: Tools = {
    **dict.fromkeys("glob grep_search search_file_content list_directory read_many_files".split(), "search"),
    **dict.fromkeys(("google_web_search", "web_fetch", "get_internal_docs"), "search"),
    **dict.fromkeys(("write_file", "replace"), "edit"),
    **dict.fromkeys(("invoke_agent", "delegate_to_agent", "generalist", "codebase_investigator"), "subagent"),
    **dict.fromkeys(("ask_user", "exit_plan_mode"), "question"),
    **dict.fromkeys(("write_todos", "update_topic", "enter_plan_mode", "complete_task"), "notes"),
    "run_shell_command": "command",
    "read_file": "read",
    "read_background_output": "task_output",
}
NO_PROMPT = r"<session_context>|<hook_context>|System: |Please continue\.\Z"
SHELL_ESCAPE = r"(?s)I ran the following shell command:\n```sh\n(.*?)\n```"
STEERING = r"(?s)User (?:steering update|hints):\s*<user_input>\s*(.*?)\s*</user_input>"
SUMMARY = "<state_snapshot>"
# What follows a command's own output. Older versions write every field, with `(none)` for an empty one.
TRAILER = re.compile(
    r"(?:\nError: (?P<error>.*))?(?:\nExit Code: (?P<code>.*))?(?:\nSignal: (?P<signal>.*))?"
    r"(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: .*)?\Z"
)


class Tokens(Struct):
    """A reply's counts. The input includes the cache, and the output leaves out the thoughts."""

    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0

    @property
    def usage(self) -> Usage:
        """The same, as counts that do not overlap."""
        return Usage.from_inclusive(self.input + self.tool, self.cached, 0, self.output + self.thoughts)


class ToolCall(Struct, rename="camel"):
    """A tool call, with its result once it has one."""

    id: str
    name: str
    status: str = ""
    args: Any = None
    timestamp: datetime | None = None
    result: Any = None
    result_display: Any = None
    agent_id: str | None = None


class Row(Struct, rename="camel"):
    """A heading, a message, or an amendment."""

    session_id: str | None = None
    kind: str | None = None
    summary: str | None = None
    directories: list[str] | None = None
    messages: list[Raw] = []
    id: str | None = None
    type: str | None = None
    timestamp: datetime | None = None
    content: Any = None
    display_content: Any = None
    model: str | None = None
    tokens: Tokens | None = None
    thoughts: list[Json] | None = None
    tool_calls: list[ToolCall] | None = None
    amended: "Row | None" = field(default=None, name="$set")


_decode_row = msgspec.json.Decoder(Row).decode


class GeminiChat(Struct):
    """The state of reading one conversation."""

    run: RunWriter
    folder_name: str
    agent: str | None = None  # the subagent whose file it is
    reply: str | None = None  # the id of the latest
    counted_reply: str | None = None  # that of the run's latest with tokens
    asked_at: int = 0
    ended_steps: list[str] = []  # of that reply
    is_restating: bool = False  # a compaction is writing the messages that it keeps, under new ids

    @classmethod
    def of(cls, path: Path) -> "GeminiChat":
        """Return a reader for this file."""
        project = next((project_of(folder.parent) for folder in path.parents[:2] if folder.name == "chats"), None)
        return cls(RunWriter(SOURCE, project=project), path.parent.name)

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one row's events."""
        row = _decode_row(line)
        if row.id and row.type:
            self._message(row, result)
            return
        self.is_restating = False
        if row.session_id:
            self._heading(row, result)
        elif row.amended and row.amended.summary and not self.agent:
            self.run.retitle(row.amended.summary, result)
        elif row.amended:
            for message in map(_decode_row, row.amended.messages[:3]):
                self._summary(_text(message.content), result)

    def pause(self, result: ReadResult) -> None:
        """Report how the run stands."""
        self.run.report(result)

    def _heading(self, row: Row, result: ReadResult) -> None:
        self.run.report(result)
        self.agent = row.session_id if row.kind == "subagent" else None
        project = self.run.project or next(iter(row.directories or ()), None)
        self.run = RunWriter(SOURCE, row.session_id, project, title=row.summary)
        if self.agent:
            self.run.session_id, self.run.parent = self.folder_name, SUBAGENT + self.agent
        for message in row.messages:
            if not took(self, bytes(message), result):
                result.damaged += 1

    def _message(self, row: Row, result: ReadResult) -> None:
        run = self.run
        if row.type == "gemini":
            if row.model or row.tokens or row.tool_calls:  # the others are Gemini CLI's own words
                self._reply(row, result)
            return
        text = _text(row.display_content or row.content)
        if self.is_restating:
            return
        run.advance(row.timestamp)
        if row.type == "user":
            self._user(str(row.id), text, result)
        elif row.type == "error" and run.status == "running" and run.key:
            status = re.search(r'\bcode\\*":\s*([45]\d\d)\b', text[:500])
            run.fail(str(row.id), text, int(status[1]) if status else None, result, provider="google")
        elif text.startswith(("Request cancelled", "User cancelled")) and run.status == "running":
            run.stand("interrupted", error="Interrupted.")
        elif row.type not in ("info", "warning", "error"):
            result.unknown[str(row.type)[:40]] += 1

    def _user(self, id: str, text: str, result: ReadResult) -> None:
        run = self.run
        if self._summary(text, result):
            self.is_restating = True
        elif escaped := re.match(SHELL_ESCAPE, text):
            run.note(id, USER_MESSAGE, f"! {escaped[1]}", result)
        elif steering := re.match(STEERING, text):
            run.note(id, USER_MESSAGE, steering[1], result)
        elif run.key and is_from_guard(text):
            run.note(id, "hook", text, result)
        elif text and not re.match(NO_PROMPT, text) and not (self.agent and run.key):
            self.counted_reply = None
            run.begin(_agent_key(self.agent) if self.agent else f"gemini:{id}", text, result)

    def _summary(self, text: str, result: ReadResult) -> bool:
        """Record a compaction, if this is its text."""
        is_summary = text.startswith((SUMMARY, "<scratchpad>")) and SUMMARY in text
        if is_summary and self.run.key:
            compacted = Compacted(at=self.run.latest, id=digest(text), shared=True, strategy="summarize", summary=text)
            self.run.add(result, compacted)
        return is_summary

    def _reply(self, row: Row, result: ReadResult) -> None:
        run, id, text = self.run, str(row.id), _text(row.content)
        at = clock.checked(clock.from_datetime(row.timestamp)) if row.timestamp else run.latest + 1
        is_of_earlier_run = at < run.began - clock.SECOND and id == self.reply
        if id != self.reply:
            self.reply, self.asked_at, self.ended_steps = id, run.latest + 1, []
            at = run.advance(at)
        reply: list[Block] = [Thinking(as_text(thought.get("description"))) for thought in row.thoughts or ()]
        counts = row.tokens
        ended = CallEnded(
            at=at,
            id=id,
            part="" if counts else "uncounted",
            shared=True,
            model_id=row.model,
            provider="google",
            reply=(*reply, Text(text)) if text else tuple(reply),
            usage=counts.usage if counts else None,
        )
        if counts:
            self.counted_reply = id
        # Where a notice came between a reply and its tool calls, those are written as a message of their own.
        call = self.counted_reply if self.counted_reply and row.tool_calls and not text else id
        if call == id:
            run.call(ended, self.asked_at, result)
        for number, tool in enumerate(row.tool_calls or ()):
            self._tool(f"{id}:{tool.id}", call, at + number + 1, tool, result)
        if is_of_earlier_run or (run.status in ("interrupted", "error") and self.ended_steps):
            return
        tools = row.tool_calls or []
        if tools and all(tool.status == "cancelled" for tool in tools):  # then the model is not asked again
            run.stand("interrupted", error="Interrupted.")
        elif tools and tools[-1].name == "complete_task" and tools[-1].status == "success":
            run.stand("success", as_text((tools[-1].args or {}).get("result")))
        else:
            run.stand("success" if text and not tools else "running", None if tools else text)

    def _tool(self, id: str, call: str, at: int, tool: ToolCall, result: ReadResult) -> None:
        run = self.run
        if id in self.ended_steps:
            return
        if id not in run.open_steps:
            run.start_step(step_started(at, id, tool.name, tool.args, TOOLS, call=call, shared=True), result)
        run.advance(max(at, clock.from_datetime(tool.timestamp) if tool.timestamp else 0))
        if tool.agent_id:
            span = Span(at=at, id=SUBAGENT + tool.agent_id, parent=id)
            run.add(result, span, Alias(at=at, id=_agent_key(tool.agent_id)))
        if tool.status in ("success", "error", "cancelled"):
            self.ended_steps.append(id)
            status, output, more = _outcome(tool)
            run.end_step(id, status, output, result, shared=True, **more)


def read_document(path: Path) -> Iterator[ReadResult]:
    """Read a conversation that an older version has written as one JSON document."""
    reader, result = GeminiChat.of(path), ReadResult()
    if not took(reader, whole_file(path), result):
        raise Unreadable("damaged")
    reader.pause(result)
    yield result


def _outcome(tool: ToolCall) -> tuple[StepStatus, str, dict[str, Any]]:
    """Return a tool call's status, its bare output, and more for `RunWriter.end_step`."""
    parts = tool.result if isinstance(tool.result, list) else [tool.result]
    # A result may hold those of the calls beside it too.
    responses = [part["functionResponse"] for part in parts if isinstance(part, dict) and "functionResponse" in part]
    own: Json = next((each for each in responses if each.get("id") == tool.id), responses[0] if responses else {})
    response = own.get("response") or {}
    output = as_text(response.get("error") or response.get("output") or response or _text(tool.result))
    output = output.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    if tool.status == "cancelled":
        return "denied" if re.search("User denied|did not allow", output[:200]) else "interrupted", output, {}
    if tool.status == "error":
        return "denied" if "denied by policy" in output[:300] else "error", output, {}
    if tool.name == "run_shell_command":
        return _command_outcome(output)
    if (stopped := re.search(r"\nTermination Reason: (\w+)", output[:200])) and stopped[1] != "GOAL":
        return "error", output, {}
    shown = tool.result_display if isinstance(tool.result_display, dict) else {}
    is_new = bool(shown.get("isNewFile")) or output.startswith(("Successfully created", "Created new file"))
    return "success", output, {"diff": hunks_of(text_at(shown, "fileDiff")), "is_new": is_new}


def _command_outcome(text: str) -> tuple[StepStatus, str, dict[str, Any]]:
    if moved := re.match(r"Command (?:moved to|is running in) (?:the )?background\W+PID: (\d+)", text):
        return "success", "", {"background_task": moved[1]}
    if text.startswith("Command was automatically cancelled"):
        return "error", text, {"error_class": "timeout"}
    if text.startswith("Command was cancelled"):
        return "interrupted", text, {}
    start = re.search(r"(?m)^Output: ", text)
    trailer = TRAILER.search(text, max(0, len(text) - 2000))
    if not trailer or not trailer[0]:
        return "unknown", text, {}
    code, signal = (None if trailer[name] in ("(none)", "0") else trailer[name] for name in ("code", "signal"))
    # `Error:` may be the command's own last line, and so stays.
    end = trailer.start() if trailer["error"] in (None, "(none)") else trailer.end("error")
    output = text[start.end() if start else 0 : end]
    output = "" if output == "(empty)" else output
    if signal:
        return "error", output, {"error": f"Ended by signal {signal}", "error_class": "exit"}
    exit_code = int(code) if code and code.lstrip("-").isdecimal() else 0
    return status_of_exit(exit_code), output, {"exit_code": exit_code}


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else text_at(content, "text") or ""
    words = (part for part in content if not (isinstance(part, dict) and part.get("thought")))
    return "\n".join(filter(None, map(_text, words)))


def _agent_key(agent: str) -> str:
    return f"gemini:agent:{agent}"

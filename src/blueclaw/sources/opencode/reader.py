"""Reads OpenCode's database.

Its rows are changed in place, so each reading goes through the runs that have changed from their start. A fork's
copies have new ids but the old times, so runs and calls are named by their times.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from blueclaw.record.clock import DAY, MILLISECOND
from blueclaw.record.events import SUBAGENT, USER_MESSAGE, Alias, CallEnded, CallStarted, Compacted, Span, StepStatus
from blueclaw.record.messages import Block, Json, Text, Thinking
from blueclaw.record.usage import Count, Price, Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.common import as_text, digest, is_from_guard, text_at
from blueclaw.sources.edits import hunks_of
from blueclaw.sources.jsonl import BAD_DATA, CHUNK_BYTES, mended
from blueclaw.sources.opencode.source import SOURCE
from blueclaw.sources.runs import RunWriter
from blueclaw.sources.sqlite import opened_database
from blueclaw.sources.steps import Tools, status_of_exit, step_started

TOOLS: Tools = {
    **dict.fromkeys(("bash", "shell"), "command"),
    **dict.fromkeys(("grep", "glob", "list", "lsp", "webfetch", "websearch", "codesearch"), "search"),
    **dict.fromkeys(("edit", "multiedit", "write", "apply_patch", "patch"), "edit"),
    **dict.fromkeys(("question", "plan_exit"), "question"),
    **dict.fromkeys(("todowrite", "todoread", "plan_enter"), "notes"),
    "read": "read",
    "task": "subagent",
}
STOP_REASONS = {"stop": "end_turn", "tool-calls": "tool_use", "length": "max_tokens", "content-filter": "refusal"}
REFUSED = ("The user rejected permission", "The user has specified a rule", "The user dismissed")
FEEDBACK, BY_USER = "with the following feedback: ", "The following tool was executed by the user"
REMARKS = r"(?s)\s*<(?:bash|shell)_metadata>(.*)</\w+>\s*\Z"


class Cursor(Struct):
    """How far a database has been read."""

    read: dict[str, int] = {}  # each session's time of change, in milliseconds
    running: set[str] = set()  # these change without that time moving


class Session(Struct):
    """A row of the table `session`."""

    id: str
    parent_id: str | None
    directory: str | None
    title: str | None
    made: int
    changed: int


class Cache(Struct):
    """`tokens.cache`."""

    read: Count = 0
    write: Count = 0


class Tokens(Struct):
    """A call's counts, which do not overlap."""

    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)


class Times(Struct):
    """In milliseconds."""

    created: int = 0
    completed: int | None = None


class Message(Struct, rename={"model_id": "modelID", "provider_id": "providerID"}):
    """The `data` of a message."""

    role: str
    time: Times
    model_id: str | None = None
    provider_id: str | None = None
    variant: str | None = None
    tokens: Tokens = field(default_factory=Tokens)
    cost: Price | None = None
    finish: str | None = None
    error: Json | None = None
    summary: Any = None  # true for a compaction's reply


def read(path: Path, stored: bytes | None, only: str | None = None) -> Iterator[ReadResult]:
    """Read the sessions that have changed since the cursor, or of those `only` one and its subagents."""
    cursor = Cursor()
    with suppress(msgspec.MsgspecError):
        cursor = msgspec.msgpack.decode(stored or b"", type=Cursor)
    with opened_database(path) as database:
        sql = "SELECT id, parent_id, directory, title, time_created, time_updated FROM session ORDER BY time_created"
        sessions = [Session(*row) for row in database.execute(sql)]
        newest, wanted = max((session.changed for session in sessions), default=0), {only}
        result, size = ReadResult(cursor=cursor), 0
        for session in sessions:
            if only and wanted.isdisjoint((session.id, session.parent_id or session.id)):
                continue
            wanted.add(session.id)
            since = cursor.read.get(session.id, 0)
            if since == session.changed and session.id not in cursor.running:
                continue
            reader = _SessionReader(database, session, result)
            reader.read(since if since <= session.changed else 0)
            cursor.read[session.id] = session.changed
            cursor.running.discard(session.id)
            if reader.run.status == "running" and (newest - session.changed) * MILLISECOND < DAY:
                cursor.running.add(session.id)
            if (size := size + reader.size) > CHUNK_BYTES:
                yield result
                result, size = ReadResult(cursor=cursor), 0
        yield result


class _SessionReader:
    def __init__(self, database: sqlite3.Connection, session: Session, result: ReadResult) -> None:
        self._database, self._session, self._result = database, session, result
        self.run = RunWriter(SOURCE, session.parent_id or session.id, session.directory)
        if session.parent_id:
            self.run.parent = SUBAGENT + session.id
        elif not (session.title or "").startswith("New session - "):
            self.run.title = session.title
        self.size = 0
        self._is_users_command = False

    def read(self, since: int) -> None:
        sql = "SELECT id, time_updated, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        rows = self._database.execute(sql, (self._session.id,)).fetchall()
        messages = [(id, changed, found) for id, changed, data in rows if (found := self._decoded(data, Message))]
        replies = (n for n, (_, changed, message) in enumerate(messages) if changed >= since and message.role != "user")
        first = next(replies, len(messages) - 1) if since and not self.run.parent else 0
        while first > 0 and not self._prompt_in(messages[first][0], messages[first][2]):
            first -= 1
        for id, _, message in messages[first:]:
            try:
                if message.role == "user":
                    self._user(id, message)
                else:
                    self._reply(message, self._parts(id))
            except BAD_DATA:
                self._result.damaged += 1
        self.run.report(self._result)

    def _decoded(self, data: str, kind: Any) -> Any:
        self.size += len(data)
        with suppress(*BAD_DATA):
            return msgspec.json.decode(mended(data.encode()) if "\\ud" in data else data, type=kind)
        self._result.damaged += 1
        return None

    def _parts(self, message: str) -> list[Json]:
        rows = self._database.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", (message,))
        return [part for (data,) in rows if (part := self._decoded(data, Json))]

    def _prompt_in(self, id: str, message: Message) -> str:
        """Return what a person typed, if this message begins a run."""
        if message.role != "user":
            return ""
        # OpenCode writes the synthetic parts itself. The ignored ones are plugins' notices, which no model is sent.
        parts = [part for part in self._parts(id) if not part.get("synthetic") and not part.get("ignored")]
        words = [
            as_text(part.get("text") or part.get("prompt")) for part in parts if part.get("type") in ("text", "subtask")
        ]
        text = "\n".join(words) or ("[file]" if any(part.get("type") == "file" for part in parts) else "")
        return "" if is_from_guard(text) else text

    def _user(self, id: str, message: Message) -> None:
        run, session, text = self.run, self._session, self._prompt_in(id, message)
        created = message.time.created
        self._is_users_command = not text and any(part.get("text") == BY_USER for part in self._parts(id))
        if text and not (run.parent and run.key):
            run.latest = 0  # so that a run's times are the same wherever the reading began
            run.advance(created * MILLISECOND)
            key = _session_key(session.id) if run.parent else f"opencode:{created}:{digest(text)}"
            run.begin(key, text, self._result, copied_from=session.id if created < session.made else None)

    def _reply(self, message: Message, parts: list[Json]) -> None:
        run, result, times = self.run, self._result, message.time
        id, began = f"{times.created}:{message.model_id}", run.advance(times.created * MILLISECOND)
        tools = [part for part in parts if part.get("type") == "tool" and part["state"].get("status") != "pending"]
        if self._is_users_command:
            for tool in tools:
                run.note(id, USER_MESSAGE, f"! {text_at(tool, 'state', 'input', 'command')}", result)
            return
        statuses = [self._tool(id, tool) for tool in tools]
        about: dict[str, Any] = {
            "purpose": "summary" if message.summary is True else "agent",
            "effort": message.variant,
        }
        if _is_commands_subtask(message, parts):
            run.stand("running")
            return
        if times.completed is None and not message.error:
            started = CallStarted(at=began, id=id, model_id=message.model_id, parent=run.parent, **about)
            run.add(result, started)
            run.stand("running")
            return
        run.advance((times.completed or 0) * MILLISECOND)
        text = "\n\n".join(part["text"] for part in parts if part.get("type") == "text" and part.get("text"))
        counts = message.tokens
        usage = Usage(counts.input, counts.cache.read, counts.cache.write, counts.output + counts.reasoning)
        fields: dict[str, Any] = {"model_id": message.model_id, "provider": message.provider_id}
        fields |= {"usage": usage, "reported_cost": message.cost or None} if usage.total else {}
        is_aborted = text_at(message.error, "name") == "MessageAbortedError"
        if message.error and not is_aborted:
            status = (message.error.get("data") or {}).get("statusCode")
            error = text_at(message.error, "data", "message") or as_text(message.error.get("name"))
            run.fail(id, error, status if type(status) is int else None, result, **fields)
            return
        reply: list[Block] = [
            Thinking(part["text"]) for part in parts if part.get("type") == "reasoning" and part.get("text")
        ]
        stop_reason = "interrupted" if is_aborted else STOP_REASONS.get(message.finish or "", message.finish)
        # The message is completed only once its tools have run.
        at = max((_time(tool, "start") for tool in tools), default=0) or run.latest
        ended = CallEnded(
            at=max(at, began),
            id=id,
            reply=(*reply, Text(text)) if text else tuple(reply),
            stop_reason=stop_reason,
            **fields,
        )
        run.call(ended, began, result, **about)
        if message.summary is True:
            run.add(result, Compacted(at=run.latest, id=id, strategy="summarize", summary=text))
        elif is_aborted or "denied" in statuses:  # it stops at a refusal, unless it is told what to do instead
            run.stand("interrupted", error="Interrupted.")
        elif stop_reason in ("max_tokens", "refusal") and not tools:
            run.stand("error", text, f"The reply was cut off ({stop_reason}).")
        elif not (message.finish or tools or text):
            run.stand("unfinished", error="OpenCode ended the turn with no reply.")
        else:
            run.stand("running" if tools else "success", None if tools else text)

    def _tool(self, call: str, part: Json) -> StepStatus:
        run, result, state = self.run, self._result, part["state"]
        id, about = f"{call.partition(':')[0]}:{part['callID']}", state.get("metadata") or {}
        began = max(_time(part, "start"), run.latest + 1)
        step = step_started(began, id, str(part["tool"]), state.get("input"), TOOLS, call=call)
        run.start_step(step, result)
        if agent := text_at(about, "sessionId"):
            run.add(result, Span(at=began, id=SUBAGENT + agent, parent=id), Alias(at=began, id=_session_key(agent)))
        if state.get("status") not in ("completed", "error"):
            return "running"
        status, output, more = _outcome(step.tool_name, step.kind == "command", state, about)
        at = max(_time(part, "end"), began)
        run.end_step(id, status, output, result, at=at, **more)
        if status == "denied" and FEEDBACK in output:
            run.note(f"refusal:{id}", USER_MESSAGE, output.partition(FEEDBACK)[2], result)
        return "error" if status == "denied" and (FEEDBACK in output or "a rule" in output) else status


def _is_commands_subtask(message: Message, parts: list[Json]) -> bool:
    """Tell whether OpenCode itself wrote this reply, to start the subagent of a slash command. No model was called."""
    return message.tokens == Tokens() and not message.error and [part.get("tool") for part in parts] == ["task"]


def _outcome(name: str, is_command: bool, state: Json, about: Json) -> tuple[StepStatus, str, dict[str, Any]]:
    """Return a tool's status, its bare output, and more for `RunWriter.end_step`."""
    if state["status"] == "error":
        error = as_text(state.get("error")).removeprefix("Error: ")
        if error.startswith(REFUSED):
            return "denied", error, {}
        return "interrupted" if error.startswith("Tool execution aborted") else "error", error, {}
    output, more = as_text(state.get("output")), {"output_file": text_at(about, "outputPath")}
    if name == "invalid":  # it stands for a call that OpenCode could not make
        return "error", output, {"error_class": "schema"}
    if not is_command:
        answer = re.search(r"(?s)<task_result>\n(.*)\n</task_result>", output) if name == "task" else None
        edit = {"diff": hunks_of(text_at(about, "diff")), "is_new": about.get("exists") is False}
        return "success", answer[1] if answer else output, more | edit
    remarks = re.compile(REMARKS).search(output, max(0, len(output) - 1000))
    output, remark = (output[: remarks.start()], remarks[1].strip()) if remarks else (output, "")
    output = "" if output == "(no output)" else output
    if type(about.get("exit")) is int:
        return status_of_exit(about["exit"]), output, more | {"exit_code": about["exit"]}
    if "exit" in about:  # null: it was killed
        return "interrupted" if "abort" in remark else "error", output, more | {"error": remark or "Killed."}
    return "unknown", output, more


def _time(tool: Json, name: str) -> int:
    return int((tool["state"].get("time") or {}).get(name) or 0) * MILLISECOND


def _session_key(session: str) -> str:
    return f"opencode:session:{session}"

"""Reads a Claude Code transcript, a row at a time. A run is one prompt through to its stop."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.events import (
    SUBAGENT,
    USER_MESSAGE,
    Alias,
    CallEnded,
    CallStarted,
    Compacted,
    Noted,
    RunStarted,
    Span,
)
from blueclaw.sources.base import ReadResult
from blueclaw.sources.claude_code import prompts
from blueclaw.sources.claude_code.keys import agent_key, prompt_key, row_key
from blueclaw.sources.claude_code.prompts import Sender
from blueclaw.sources.claude_code.rows import (
    PASSED_OVER,
    ApiMessage,
    Attachment,
    Part,
    Row,
    decode_progress,
    decode_row,
)
from blueclaw.sources.claude_code.source import SOURCE
from blueclaw.sources.claude_code.thread import Thread
from blueclaw.sources.claude_code.tools import task_end
from blueclaw.sources.common import NO_PROMPT, as_text, digest

MAIN, SIDE_CALLS = "", "model-calls"  # the names of two threads; the others are subagents' ids
LONGEST_NOTE, MOST_EARLY_NOTES = 20_000, 100


class ClaudeTranscript(Struct):
    """The state of reading one transcript."""

    fallback_time: int
    started_by: str | None = None  # the step that this subagent's file belongs to
    threads: dict[str, Thread] = {}
    folder: str | None = None  # where the conversation began
    title: str | None = None
    title_is_users: bool = False
    command: tuple[str, RunStarted, str | None] | None = None  # a slash command: a prompt only if the model answers it
    command_was_local: bool = False  # Claude Code has carried it out itself
    early_notes: list[Noted] = []  # from before the first prompt
    compaction: Compacted | None = None  # its summary follows in the next row
    side_call: tuple[int, str | None] | None = None

    @classmethod
    def of(cls, path: Path) -> "ClaudeTranscript":
        """Return a reader for the start of this file."""
        transcript = cls(path.stat().st_mtime_ns // 1000)
        with suppress(OSError, ValueError, KeyError, TypeError):
            transcript.started_by = str(json.loads(path.with_suffix(".meta.json").read_bytes())["toolUseId"])
        return transcript

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one row's events."""
        row = decode_row(line)
        if row.type not in PASSED_OVER:
            self._take(row, result)

    def pause(self, result: ReadResult) -> None:
        """Report how each thread stands."""
        for thread in self.threads.values():
            thread.report(result, closing=False)

    def _take(self, row: Row, result: ReadResult) -> None:
        if row.type == "assistant" and row.message:
            self._assistant(row, row.message, result)
        elif row.type == "user" and row.message:
            self._user(row, row.message.parts, result)
        elif row.type == "attachment" and row.attachment:
            self._attachment(row, row.attachment, result)
        elif row.type == "progress":
            self._progress(row, result)
        elif row.type == "system":
            self._system(row, result)
        elif row.type == "call-started":
            for thread in self.threads.values():
                thread.mark_running(row.tool_use_id or "", None, result)
        elif row.type in ("ai-title", "custom-title"):
            self._retitle(row, result)
        else:
            result.unknown[row.type[:40]] += 1
        if row.uuid and not row.is_sidechain and MAIN in self.threads and not self.command:
            self.threads[MAIN].last_row = row.uuid

    def _progress(self, row: Row, result: ReadResult) -> None:
        progress = decode_progress(row.data) if row.data else None
        if progress and isinstance(progress.message, Row):
            inner = progress.message
            inner.is_sidechain, inner.agent_id = True, progress.agent_id or row.parent_tool_use_id
            inner.timestamp, inner.parent_tool_use_id = inner.timestamp or row.timestamp, row.parent_tool_use_id
            self._take(inner, result)
        elif progress and progress.elapsed_time_seconds is not None and row.parent_tool_use_id:
            since = self._time(row) - round(progress.elapsed_time_seconds * clock.SECOND)
            for thread in self.threads.values():
                thread.mark_running(row.parent_tool_use_id, since, result)

    def _user(self, row: Row, parts: list[Part], result: ReadResult) -> None:
        texts: list[tuple[Sender, str]] = []
        has_results = False
        for part in parts:
            if part.type == "tool_result":
                has_results = True
                self._advance(row, result).take_result(row, part, result)
            else:
                texts.append(prompts.classified(part.text) if part.type == "text" else ("person", f"[{part.type}]"))
        if row.is_compact_summary:
            self._summary(row, "\n".join(text for _, text in texts), result)
        elif texts:
            self._words(row, texts, has_results, result)

    def _words(self, row: Row, texts: list[tuple[Sender, str]], has_results: bool, result: ReadResult) -> None:
        """Read the text of a user's row, which a person may or may not have typed."""
        senders = {sender for sender, _ in texts}
        typed = "" if row.is_meta else "\n".join(text for sender, text in texts if sender == "person")
        if isinstance(row.origin, dict) and row.origin.get("kind") in ("task-notification", "peer"):
            senders, typed = {"task"}, ""
        if "interrupt" in senders:
            self._interrupt(row, result)
        elif self.command and any(text.startswith("<local-command-std") for _, text in texts):
            self.command_was_local = True
        if row.is_sidechain:
            if not has_results and "interrupt" not in senders:
                self._side_prompt(row, typed, result)
            return
        key = row_key(row.uuid or digest(row.timestamp, typed))
        if "slash_command" in senders and not row.is_meta and not has_results:
            goal = prompts.slash_command(next(text for sender, text in texts if sender == "slash_command"))
            self.command, self.command_was_local = (key, self._start(row, goal), row.prompt_id), False
        elif typed and not has_results:
            self._begin(key, self._start(row, typed), row.prompt_id, result)
        else:
            if typed:
                self._note(row, USER_MESSAGE, typed, result)
            if MAIN not in self.threads and (goal := prompts.assignment(texts[0][1])):  # a teammate's own transcript
                result.add(self._advance(row, result).key, replace(self._start(row, goal), rank=1, part="assigned"))
            for sender, text in texts:
                self._aside(row, sender, text, result)
            if "task" in senders:
                self._advance(row, result)
                self._also_named(self.command and self.command[0], result, replaces=True)  # the answer is not to it
                self.command = None
                self._also_named(row.prompt_id and prompt_key(row.prompt_id), result)
            if not has_results and not row.is_meta:
                self._also_named(key, result, replaces=True)  # an earlier reader may have taken the row for a prompt

    def _interrupt(self, row: Row, result: ReadResult) -> None:
        if self.command and not self.command_was_local:
            self._answer_command(row, result)
            self._also_named(row.parent_uuid and row_key(row.parent_uuid), result)
        if row.is_sidechain or (MAIN in self.threads and not self.command):
            thread = self._advance(row, result)
            thread.status, thread.error = "interrupted", "Interrupted."

    def _aside(self, row: Row, sender: Sender, text: str, result: ReadResult) -> None:
        """Keep text that begins no run."""
        if sender == "shell_command":
            self._note(row, USER_MESSAGE, f"! {prompts.untagged(text)}", result)
        elif sender == "shell_output" and (output := prompts.untagged(text)):
            self._note(row, "shell_output", output[:LONGEST_NOTE], result)
        elif sender == "hook":
            self._note(row, "hook", text[:LONGEST_NOTE], result)
        elif sender == "task" and (main := self.threads.get(MAIN)):
            at = self._time(row)
            note = task_end(at, text) or Noted(at=at, name="notification", message=text[:LONGEST_NOTE])
            result.add(main.key, replace(note, id=row.uuid or digest(text)))

    def _note(self, row: Row, name: str, message: str, result: ReadResult) -> None:
        main = self.threads.get(MAIN)
        at = max(self._time(row), main.latest + 1 if main else 0)
        note = Noted(at=at, id=f"{row.uuid or digest(at, message)}:{name}", name=name, message=message)
        if main:
            result.add(main.key, note)
        elif len(self.early_notes) < MOST_EARLY_NOTES:
            self.early_notes.append(note)

    def _also_named(self, key: str | None, result: ReadResult, replaces: bool = False) -> None:
        if key and (main := self.threads.get(MAIN)):
            result.add(main.key, Alias(at=main.latest, id=key, replaces=replaces))

    def _summary(self, row: Row, text: str, result: ReadResult) -> None:
        """Keep the text that a compaction put in place of the conversation."""
        thread = self.threads.get(_thread_name(row))
        if thread is None:  # a conversation that goes on from another file
            self._note(row, "summary", text, result)
            return
        compaction = self.compaction or Compacted(at=self._time(row), id=row.uuid, strategy="summarize")
        result.add(thread.key, replace(compaction, part="summary", summary=text))
        self.compaction = None
        if not row.is_sidechain:
            self._also_named(row.prompt_id and prompt_key(row.prompt_id), result)

    def _retitle(self, row: Row, result: ReadResult) -> None:
        title = row.custom_title or (None if self.title_is_users else row.ai_title)
        if title and title != self.title:
            self.title, self.title_is_users = title, bool(row.custom_title)
            self._report_title(result)

    def _report_title(self, result: ReadResult) -> None:
        if self.title and (main := self.threads.get(MAIN)):
            part = f"title:{main.latest}:{self.title_is_users:d}"
            result.add(main.key, RunStarted(at=main.latest, part=part, rank=2, source=SOURCE, title=self.title))

    def _side_prompt(self, row: Row, text: str, result: ReadResult) -> None:
        if row.agent_id == SIDE_CALLS:  # one file holds the side calls of a whole session
            key = prompt_key(row.prompt_id) if row.prompt_id else row_key(row.uuid)
            self.threads[SIDE_CALLS] = Thread(key, self._time(row), rank=1)
            return
        thread = self._advance(row, result)
        if thread.rows == 1 and MAIN not in self.threads:  # this stands only if its parent is never found
            result.add(thread.key, replace(self._start(row, text), rank=1, part=thread.parent or ""))

    def _start(self, row: Row, goal: str) -> RunStarted:
        about = {name: value for name, value in (("version", row.version), ("git_branch", row.git_branch)) if value}
        if row.cwd and not f"{row.cwd}/".startswith(f"{self.folder}/"):
            self.folder = row.cwd
        return RunStarted(
            at=self._time(row),
            part=row.session_id or "",
            source=SOURCE,
            goal=goal,
            session_id=row.session_id,
            project=row.cwd,
            repository=self.folder if row.git_branch and row.git_branch != "HEAD" else None,
            branch=row.git_branch if row.git_branch != "HEAD" else None,
            attributes=about,
        )

    def _begin(self, key: str, started: RunStarted, prompt_id: str | None, result: ReadResult) -> None:
        for thread in self.threads.values():
            thread.report(result, closing=True)
        self.threads = {MAIN: Thread(key, started.at, started=replace(started, goal=""), prompt_id=prompt_id)}
        result.add(key, started, *self.early_notes)
        self.command, self.early_notes = None, []
        self._report_title(result)

    def _answer_command(self, row: Row, result: ReadResult) -> None:
        if self.command and not row.is_sidechain:
            self._begin(*self.command, result)

    def _advance(self, row: Row, result: ReadResult) -> Thread:
        """Return the row's thread, with its time moved on: later than the last row's, whatever the timestamps say."""
        name = _thread_name(row)
        thread = self.threads.get(name) or self.threads.setdefault(name, self._adopt(row, name, result))
        thread.latest, thread.rows = max(self._time(row), thread.latest + 1), thread.rows + 1
        return thread

    def _adopt(self, row: Row, agent: str, result: ReadResult) -> Thread:
        """Make a thread for rows whose prompt is elsewhere: a subagent's, or those of a file that begins in mid-run."""
        at, main = self._time(row) - 1, self.threads.get(MAIN)
        if not agent:
            thread = Thread(row_key(row.parent_uuid or row.uuid), at, rank=1)
            result.add(thread.key, replace(self._start(row, NO_PROMPT), rank=1, part="headless"), *self.early_notes)
            self.early_notes = []
            return thread
        thread = Thread(main.key if main else agent_key(row.agent_id or row.uuid), at, SUBAGENT + agent, rank=1)
        if step := row.parent_tool_use_id or self.started_by:
            result.add(thread.key, Span(at=at, id=SUBAGENT + agent, parent=step), Alias(at=at, id=step))
        if row.prompt_id and not main:
            result.add(thread.key, Alias(at=at, id=prompt_key(row.prompt_id), rank=1))
        return thread

    def _time(self, row: Row) -> int:
        if row.timestamp:
            return clock.checked(clock.from_datetime(row.timestamp))
        return max((thread.latest + 1 for thread in self.threads.values()), default=self.fallback_time)

    def _assistant(self, row: Row, message: ApiMessage, result: ReadResult) -> None:
        text = "\n\n".join([part.text for part in message.parts if part.type == "text" and part.text])
        if message.model == "<synthetic>" and not row.is_api_error_message:
            main = self.threads.get(MAIN)
            if main and main.status == "running" and not row.is_sidechain:  # a filler, written on resuming
                main.status, main.error = "unfinished", "Claude Code ended before the run did."
            return
        self._answer_command(row, result)
        earlier = self.threads.get(_thread_name(row))
        asked_at = earlier.latest + 1 if earlier else None
        thread = self._advance(row, result)
        thread.settle_origin(row, result)
        if row.is_api_error_message:
            thread.take_failure(row.request_id or row.uuid, text, row.api_error_status, result)
            thread.status, thread.error = "error", text
        else:
            thread.take_reply(row, message, text, asked_at or thread.latest, result)

    def _attachment(self, row: Row, attached: Attachment, result: ReadResult) -> None:
        if attached.type == "queued_command" and not row.is_sidechain:
            sender, text = prompts.classified(as_text(attached.prompt))
            main = self.threads.get(MAIN)
            if sender in ("person", "slash_command") and attached.command_mode in (None, "prompt"):
                if main and main.status == "running":
                    main.status, main.error = "interrupted", "A queued prompt came, and the work goes on in its run."
                goal = prompts.slash_command(text) if sender == "slash_command" else text
                self._begin(row_key(row.uuid), self._start(row, goal), None, result)
            else:
                self._aside(row, sender, text, result)
                self._also_named(row_key(row.uuid), result, replaces=True)
        elif attached.type == "hook_blocking_error":
            for thread in self.threads.values():
                if step := thread.open_steps.get(attached.tool_use_id or ""):
                    step.was_blocked = True
        elif attached.type == "hook_stopped_continuation" and _thread_name(row) in self.threads:
            thread = self._advance(row, result)
            thread.status, thread.error = "limit", as_text(attached.message) or "A hook stopped the run."
        elif attached.type == "model_call":
            self._side_call(row, attached, result)

    def _side_call(self, row: Row, attached: Attachment, result: ReadResult) -> None:
        reply, at = attached.came, self._time(row)
        if attached.sent:
            self.side_call = (at, attached.sent.model)
        elif reply and reply.usage:
            thread, (began, model) = self.threads.get(SIDE_CALLS), self.side_call or (at, None)
            call: dict[str, Any] = {"id": reply.request_id or row.uuid, "shared": True}
            counts = reply.usage.fields()
            result.add(
                thread.key if thread else row_key(row.uuid),
                replace(self._start(row, NO_PROMPT), rank=3, part=row.uuid, at=began),
                CallStarted(
                    at=began, purpose="summary" if attached.source == "compact" else str(attached.source), **call
                ),
                CallEnded(at=at, model_id=model, provider="anthropic", stop_reason=reply.stop_reason, **call, **counts),
            )

    def _system(self, row: Row, result: ReadResult) -> None:
        if row.subtype == "local_command":
            self.command_was_local = True
        elif row.subtype == "api_error":
            self._answer_command(row, result)
            error = row.error if isinstance(row.error, dict) else {}
            message, status = error.get("formatted") or error.get("message") or "API error", error.get("status")
            call_id = str(error.get("requestId") or row.uuid)
            self._advance(row, result).take_failure(call_id, str(message), _whole_number(status), result)
        elif row.subtype in ("compact_boundary", "microcompact_boundary"):
            about = row.compact_metadata or {}
            thread = self.threads.get(_thread_name(row)) or self._advance(row, result)
            after = _whole_number(about.get("postTokens"))
            self.compaction = Compacted(
                at=self._time(row),
                id=f"size:{after}" if after else row.uuid,
                strategy="summarize" if row.subtype == "compact_boundary" else "mask",
                reason=str(about.get("trigger", "")) or None,
                tokens_before=_whole_number(about.get("preTokens")),
                tokens_after=after,
            )
            result.add(thread.key, self.compaction)


def _thread_name(row: Row) -> str:
    return (row.agent_id or "sidechain") if row.is_sidechain else MAIN


def _whole_number(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None

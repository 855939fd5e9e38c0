"""Claude Code's transcripts.

A run's key is the uuid of its prompt's row, which copies in forks keep. A call's id is its message's id.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record import clock
from blueclaw.record.events import SUBAGENT, Alias, CallEnded, CallStarted, Compacted, Noted, RunStarted, Span
from blueclaw.sources.base import ReadResult
from blueclaw.sources.claude_code.rows import PASSED_OVER, Attachment, Part, Row, Said, decode_relayed, decode_row
from blueclaw.sources.claude_code.source import SOURCE
from blueclaw.sources.claude_code.thread import INTERRUPT, Thread, agent_key, prompt_key, row_key
from blueclaw.sources.common import as_text, digest

NO_PROMPT = re.compile(
    r"\s*<(local-command-|bash-(input|stdout|stderr)>|task-notification>|system-reminder>.*</system-reminder>\s*\Z)",
    re.S,
)
TASK_ENDED, LONGEST_NOTE = "<task-notification>", 1000
COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.S)


class ClaudeTranscript(Struct):
    fallback_time: int
    started_by: str | None = None  # the step that this subagent's file belongs to
    threads: dict[str, Thread] = {}
    command: tuple[str, RunStarted, str | None] | None = None  # a slash command: a prompt only if the model answers it
    side_call: tuple[int, str | None] | None = None

    @classmethod
    def of(cls, path: Path) -> "ClaudeTranscript":
        transcript = cls(path.stat().st_mtime_ns // 1000)
        with suppress(OSError, ValueError, KeyError, TypeError):
            transcript.started_by = str(json.loads(path.with_suffix(".meta.json").read_bytes())["toolUseId"])
        return transcript

    def take(self, line: bytes, harvest: ReadResult) -> None:
        row = decode_row(line)
        if row.type not in PASSED_OVER:
            self._take(row, harvest)

    def pause(self, harvest: ReadResult) -> None:
        for thread in self.threads.values():
            thread.report(harvest, closing=False)

    def _take(self, row: Row, harvest: ReadResult) -> None:
        if row.type == "user" and row.message:
            self._user(row, row.message.parts, harvest)
        elif row.type == "assistant" and row.message:
            self._assistant(row, row.message, harvest)
        elif row.type == "attachment" and row.attachment:
            self._attachment(row, row.attachment, harvest)
        elif row.type == "system":
            self._system(row, harvest)
        elif row.type == "call-started":
            if "" in self.threads and row.tool_use_id:
                self.threads[""].running_tools.append(row.tool_use_id)
        elif row.type == "progress":
            relayed = decode_relayed(row.data) if row.data else None
            if relayed and isinstance(relayed.message, Row):
                agent = relayed.agent_id or row.parent_tool_use_id
                moment = relayed.message.timestamp or row.timestamp
                inner = replace(relayed.message, is_sidechain=True, agent_id=agent, timestamp=moment)
                self._take(replace(inner, parent_tool_use_id=row.parent_tool_use_id), harvest)
        else:
            harvest.unknown[row.type[:40]] += 1
        if row.uuid and not row.is_sidechain and "" in self.threads and not self.command:
            self.threads[""].last_row = row.uuid

    def _user(self, row: Row, parts: list[Part], harvest: ReadResult) -> None:
        results = [part for part in parts if part.type == "tool_result"]
        for result in results:
            self._advance(row, harvest)[0].take_result(row, result, harvest)
        words = [part.text if part.type == "text" else f"[{part.type}]" for part in parts if part.type != "tool_result"]
        typed = [word for word in words if not NO_PROMPT.match(word)]
        text, injected = (
            "\n".join(typed),
            isinstance(row.origin, dict) and row.origin.get("kind") == "task-notification",
        )
        if text.startswith(INTERRUPT):
            thread, _ = self._advance(row, harvest)
            thread.status, thread.error = "interrupted", "Interrupted."
        elif results:
            return
        elif row.is_sidechain:
            self._side_prompt(row, text, harvest)
        elif not typed or row.is_meta or row.is_compact_summary or injected:
            if row.prompt_id and "" in self.threads and (injected or row.is_compact_summary):
                harvest.add(self.threads[""].key, Alias(at=self.threads[""].latest, id=prompt_key(row.prompt_id)))
            if injected:
                self.command = None
                self._advance(row, harvest)
            self._note_task("\n".join(words), row, harvest)
        elif text.startswith("<command-"):
            goal = " ".join(found[2].strip() for found in COMMAND.finditer(text[:20_000])).strip()
            self.command = (row_key(row.uuid or digest(row.timestamp, text)), self._start(row, goal), row.prompt_id)
        else:
            self._begin(
                row_key(row.uuid or digest(row.timestamp, text)), self._start(row, text), row.prompt_id, harvest
            )

    def _note_task(self, text: str, row: Row, harvest: ReadResult) -> None:
        """How a command that ran in the background ended."""
        if text.lstrip().startswith(TASK_ENDED) and not row.is_sidechain and (main := self.threads.get("")):
            note = Noted(at=self._time(row), id=row.uuid, name="task_notification", message=text[:LONGEST_NOTE])
            harvest.add(main.key, note)

    def _side_prompt(self, row: Row, text: str, harvest: ReadResult) -> None:
        if row.agent_id == "model-calls":  # one file holds the side calls of a whole session
            key = prompt_key(row.prompt_id) if row.prompt_id else row_key(row.uuid)
            self.threads[row.agent_id] = Thread(key, self._time(row), rank=1)
            return
        thread, _ = self._advance(row, harvest)
        if thread.rows == 1 and "" not in self.threads:  # this stands only if its parent is never found
            harvest.add(thread.key, replace(self._start(row, text), rank=1, part=thread.parent or ""))

    def _start(self, row: Row, goal: str) -> RunStarted:
        about = {name: value for name, value in (("version", row.version), ("git_branch", row.git_branch)) if value}
        return RunStarted(
            at=self._time(row),
            part=row.session_id or "",
            source=SOURCE,
            goal=goal,
            session_id=row.session_id,
            project=row.cwd,
            attributes=about,
        )

    def _begin(self, key: str, started: RunStarted, prompt_id: str | None, harvest: ReadResult) -> None:
        for thread in self.threads.values():
            thread.report(harvest, closing=True)
        self.threads = {"": Thread(key, started.at, started=replace(started, goal=""), prompt_id=prompt_id)}
        self.command = None
        harvest.add(key, started)

    def _answer_command(self, row: Row, harvest: ReadResult) -> None:
        if self.command and not row.is_sidechain:
            self._begin(*self.command, harvest)

    def _advance(self, row: Row, harvest: ReadResult) -> tuple[Thread, int]:
        """The row's thread, and its time: later than the last row's, whatever the timestamps say."""
        name = (row.agent_id or "sidechain") if row.is_sidechain else ""
        thread = self.threads.get(name) or self.threads.setdefault(name, self._adopt(row, name, harvest))
        thread.latest, thread.rows = max(self._time(row), thread.latest + 1), thread.rows + 1
        return thread, thread.latest

    def _adopt(self, row: Row, agent: str, harvest: ReadResult) -> Thread:
        """For rows whose prompt is elsewhere: a subagent's, or those of a file that begins in mid-run."""
        at, main = self._time(row) - 1, self.threads.get("")
        if not agent:
            thread = Thread(row_key(row.parent_uuid or row.uuid), at, rank=1)
            harvest.add(thread.key, replace(self._start(row, ""), rank=1, part="headless"))
            return thread
        thread = Thread(main.key if main else agent_key(row.agent_id or row.uuid), at, SUBAGENT + agent, rank=1)
        if step := row.parent_tool_use_id or self.started_by:
            harvest.add(thread.key, Span(at=at, id=SUBAGENT + agent, parent=step), Alias(at=at, id=step))
        if row.prompt_id and not main:
            harvest.add(thread.key, Alias(at=at, id=prompt_key(row.prompt_id), rank=1))
        return thread

    def _time(self, row: Row) -> int:
        if row.timestamp:
            return clock.checked(clock.from_datetime(row.timestamp))
        return max((thread.latest + 1 for thread in self.threads.values()), default=self.fallback_time)

    def _assistant(self, row: Row, said: Said, harvest: ReadResult) -> None:
        text = "\n\n".join([part.text for part in said.parts if part.type == "text" and part.text])
        if said.model == "<synthetic>" and not row.is_api_error_message:
            main = self.threads.get("")
            if main and main.status == "running" and not row.is_sidechain:  # a filler, written on resuming
                main.status, main.error = "crashed", "Claude Code ended before the run did."
            return
        self._answer_command(row, harvest)
        earlier = self.threads.get((row.agent_id or "sidechain") if row.is_sidechain else "")
        asked_at = earlier.latest + 1 if earlier else None
        thread, at = self._advance(row, harvest)
        thread.settle_origin(row, harvest)
        if row.is_api_error_message or said.model == "<synthetic>":
            thread.take_failure(row.request_id or row.uuid, text, row.api_error_status, harvest)
            thread.status, thread.error = "error", text
            return
        thread.take_reply(row, said, text, asked_at or at, harvest)

    def _attachment(self, row: Row, attached: Attachment, harvest: ReadResult) -> None:
        if attached.type == "queued_command":
            self._note_task(as_text(attached.prompt), row, harvest)
        if attached.type == "queued_command" and attached.command_mode in (None, "prompt") and not row.is_sidechain:
            text, main = as_text(attached.prompt), self.threads.get("")
            if text and not NO_PROMPT.match(text):
                if main and main.status == "running":  # the work goes on, in the run of the new prompt
                    main.status = "success"
                self._begin(row_key(row.uuid), self._start(row, text), None, harvest)
        elif attached.type == "model_call" and attached.sent:
            self.side_call = (self._time(row), attached.sent.model)
        elif attached.type == "model_call" and attached.came and attached.came.usage:
            came, at, thread = attached.came, self._time(row), self.threads.get("model-calls")
            began, model = self.side_call or (at, None)
            call: dict[str, Any] = {"id": came.request_id or row.uuid, "shared": True}
            purpose = "summary" if attached.source == "compact" else str(attached.source)
            harvest.add(
                thread.key if thread else row_key(row.uuid),
                replace(self._start(row, ""), rank=3, part=row.uuid, at=began),
                CallStarted(at=began, purpose=purpose, **call),
                CallEnded(
                    at=at,
                    model_id=model,
                    provider="anthropic",
                    stop_reason=came.stop_reason,
                    **call,
                    **attached.came.usage.fields(),
                ),
            )

    def _system(self, row: Row, harvest: ReadResult) -> None:
        if row.subtype == "api_error":
            self._answer_command(row, harvest)
            error = row.error if isinstance(row.error, dict) else {}
            message, status = error.get("formatted") or error.get("message") or "API error", error.get("status")
            thread, _ = self._advance(row, harvest)
            thread.take_failure(
                str(error.get("requestId") or row.uuid),
                str(message),
                status if isinstance(status, int) else None,
                harvest,
            )
        elif row.subtype in ("compact_boundary", "microcompact_boundary"):
            about, at = row.compact_metadata or {}, self._time(row)
            thread = self.threads.get(row.agent_id or "" if row.is_sidechain else "") or self._advance(row, harvest)[0]
            before, after = (
                n if isinstance(n := about.get(name), int) else None for name in ("preTokens", "postTokens")
            )
            strategy, reason = (
                "summarize" if row.subtype == "compact_boundary" else "mask",
                str(about.get("trigger", "")),
            )
            harvest.add(
                thread.key,
                Compacted(
                    at=at,
                    id=f"size:{after}" if after else row.uuid,
                    strategy=strategy,
                    reason=reason or None,
                    tokens_before=before,
                    tokens_after=after,
                ),
            )

"""Reads a Codex rollout, a row at a time. A run is a turn, and its key the turn's id, which copies in forks keep."""

import re
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from blueclaw.record import clock
from blueclaw.record.events import (
    MAIN_PURPOSE,
    SUBAGENT,
    USER_MESSAGE,
    Alias,
    CallEnded,
    CallStarted,
    Compacted,
    Event,
    Noted,
    RunEnded,
    RunStarted,
    RunStatus,
    Span,
)
from blueclaw.record.messages import Json, Text
from blueclaw.record.usage import Count, Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.codex.rows import Heading, Tokens, Totals, decode_row, heading_of, uuid_time
from blueclaw.sources.codex.source import ROW_TYPES, SOURCE
from blueclaw.sources.codex.tools import REPORTS, Calls
from blueclaw.sources.common import NO_PROMPT, as_text, digest, is_from_guard, parsed, text_at
from blueclaw.sources.steps import error_class_of, script_of

AFTER_EDITOR_CONTEXT = "## My request for Codex:\n"
OBJECTIVE = re.compile(r'<(?:goal_context|codex_internal_context source="goal")>.*?<objective>(.*?)</objective>', re.S)
REVIEWERS_GOAL = "(Codex's automatic review of approvals)"
COPYING_PAUSE = clock.SECOND  # a fork writes its copy of the past with no longer gap than this


class OpenTurn(Struct):
    """The turn being read."""

    id: str
    key: str
    began: int
    has_id: bool = True  # older versions mark neither a turn's start nor its end
    is_open: bool = True
    is_copy: bool = False
    is_shell_command: bool = False  # one that the user ran with `!`
    has_compacted: bool = False
    parent: str | None = None  # the span of the subagent whose turn it is
    prompt: str | None = None  # a digest of it
    answer: str | None = None
    error: str | None = None
    calls: Calls = field(default_factory=Calls)


class CodexRollout(Struct):
    """The state of reading one rollout."""

    latest: int = 0
    heading: Heading = field(default_factory=Heading)
    copying: bool = False  # still in the burst of rows with which a fork begins
    session: str | None = None  # that of the rows being read, which a fork copies from another
    ancestor: str | None = None  # the conversation that the oldest of those rows came from
    project: str | None = None
    branch: str | None = None
    title: str | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    tier: str | None = None
    may_ask: bool = True
    context_window: int | None = None
    turns: int = 0
    turn: OpenTurn | None = None
    asked_at: int = 0
    said: list[str] = []
    counted: Tokens | None = None
    last_call: CallStarted | None = None
    recorded: CallEnded | None = None  # from a `token_usage_record`, until the totals repeat it
    unrecorded: Usage | None = None  # of the last call, while only the totals have told of it
    compaction_call: str | None = None

    @classmethod
    def midway(cls) -> "CodexRollout":
        """Return a reader that begins in the middle of a turn."""
        return cls(turn=OpenTurn("unseen", _turn_key("unseen"), 0))

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one row's events."""
        row = decode_row(line)
        at = clock.checked(clock.from_datetime(row.timestamp)) if row.timestamp else 0
        payload, kind = row.payload, str(row.payload.get("type"))
        if self.copying and at >= self.latest + COPYING_PAUSE:
            self.copying = False
            if row.type == "response_item" and payload.get("role") in (None, "assistant"):
                self._take_as_own(result)
        self.latest = max(self.latest + 1, at)
        if row.ordinal and row.ordinal < self.heading.first_own_row:
            return
        if row.type == "response_item":
            self._item(kind, payload, result)
        elif row.type == "event_msg":
            self._event(kind, payload, result)
        elif row.type == "token_usage_record":
            self._usage_record(payload, result)
        elif row.type == "turn_context":
            self._settings(payload)
            self.effort = text_at(payload, "effort")
        elif row.type == "session_meta":
            self._meta(payload, result)
        elif row.type == "compacted":
            self._compacted(payload, result)
        elif row.type not in ROW_TYPES:
            result.unknown[row.type[:40]] += 1

    def pause(self, result: ReadResult) -> None:
        """Report how the turn stands."""
        if self.turn and self.turn.is_open:
            self._report_end(self.turn, "success" if self.turn.answer and not self.turn.has_id else "running", result)

    def _meta(self, meta: Json, result: ReadResult) -> None:
        """A fork's own heading is followed by copies of its ancestors'. Some files hold several conversations."""
        thread, forked_from, own = text_at(meta, "id"), text_at(meta, "forked_from_id"), self.heading
        is_ancestors = own.forked_at is not None and (thread in (self.session, self.ancestor) or not forked_from)
        is_repeated = thread is not None and thread == own.thread  # which happens in the middle of a turn
        if not is_ancestors and not is_repeated:
            if own.thread:  # a reader that began midway has yet to learn whose turn it is in
                self._close(result)
            self.counted, self.copying = None, bool(forked_from)
            self.heading = heading_of(meta, self.latest)
        self.session, self.ancestor = thread, forked_from or thread
        self.project, self.provider = text_at(meta, "cwd"), text_at(meta, "model_provider")
        self.branch = text_at(meta, "git", "branch")

    def _settings(self, settings: Json) -> None:
        self.model = text_at(settings, "model") or self.model
        self.may_ask = settings.get("approval_policy") != "never" and settings.get("approvals_reviewer") in (
            None,
            "user",
        )
        self.tier = text_at(settings, "service_tier") or self.tier

    def _event(self, kind: str, event: Json, result: ReadResult) -> None:
        if kind == "item_completed":
            self._completed(str(event["item"].get("type")), event["item"], result)
        elif kind == "token_count" and event.get("info"):
            self._totals(msgspec.convert(event["info"], Totals), result)
        elif kind in REPORTS:
            self._completed(REPORTS[kind], event, result)
        elif kind == "sub_agent_activity":
            self._completed("SubAgentActivity", {"id": event.get("event_id"), **event}, result)
        elif kind == "task_started" and event.get("turn_id"):
            self.context_window = msgspec.convert(event.get("model_context_window"), Count | None)
            self._begin(str(event["turn_id"]), result, text_at(event, "root_turn_id"))
        elif kind == "user_message":
            self._prompt(as_text(event.get("message")), result)
        elif kind == "thread_settings_applied":
            self.tier = None
            self._settings(event["thread_settings"])
        elif kind == "thread_name_updated":
            self.title = text_at(event, "thread_name")
            if self.turn:
                self._report_start(self.turn, "", 3, result)
        elif kind in ("error", "stream_error"):
            self._failure(text_at(event, "message") or "API error", kind == "error", result)
        elif kind == "task_complete" and self.turn:
            self._finish(self.turn, event, result)
        elif kind == "turn_aborted" and self.turn:
            self.turn.error = "Interrupted."
            self._close(result, "interrupted")

    def _finish(self, turn: OpenTurn, event: Json, result: ReadResult) -> None:
        turn.answer = text_at(event, "last_agent_message") or turn.answer
        error = text_at(event, "error", "message") or as_text(event.get("error"))
        if error and not turn.error:
            self._failure(error, True, result)
        turn.error = error or (None if turn.answer else turn.error)
        if turn.has_compacted and turn.prompt is None and not turn.answer:
            self._report_start(turn, "/compact", 1, result)
        status: RunStatus = "error" if turn.error else "success"
        if not (self.last_call or turn.error or turn.is_copy or turn.is_shell_command):
            if turn.answer or turn.has_compacted:  # a review, or an older version's compaction: no tokens are written
                call: dict[str, Any] = {"id": f"uncounted:{turn.id}"}
                purpose = MAIN_PURPOSE if turn.answer else "summary"
                started = CallStarted(at=turn.began, parent=turn.parent, purpose=purpose, **call)
                self._add(result, started, CallEnded(at=self.latest, model_id=self.model, **call))
            else:  # older versions do not write the API's error
                status, turn.error = "unfinished", "Codex ended the turn with no reply."
        self._close(result, status)

    def _completed(self, kind: str, item: Json, result: ReadResult) -> None:
        if kind == "UserMessage":
            self._prompt(as_text(item.get("content")), result)
        elif kind == "CommandExecution" and item.get("source") == "user_shell":
            self._prompt(f"! {script_of(item.get('command'))}", result)
            self._present_turn(result).is_shell_command = not self.last_call
        elif kind in ("CommandExecution", "FileChange", "McpToolCall"):
            self._add(result, *self._present_turn(result).calls.take_item(self.latest, kind, item))
        elif kind == "SubAgentActivity" and item.get("kind") == "started":
            self._spawned(str(item["id"]), str(item["agent_thread_id"]), result)

    def _item(self, kind: str, item: Json, result: ReadResult) -> None:
        if kind == "message" and item.get("role") == "assistant":
            self.said.append(as_text(item.get("content")))
            self._present_turn(result).answer = self.said[-1]
        elif kind == "message" and self.turn and (found := OBJECTIVE.match(as_text(item.get("content")))):
            self._report_start(self.turn, f"/goal {found[1].strip()}", 1, result)  # Codex goes on by itself
        elif kind.endswith(("_call", "_output")):
            turn = self._present_turn(result)
            step = str(item.get("call_id") or item.get("id") or f"{turn.id}:{self.latest}")
            if kind.endswith("_call"):
                given = item.get("arguments") or item.get("input") or item.get("action")
                name, turn.answer = text_at(item, "name") or kind.removesuffix("_call"), None
                if (server := text_at(item, "namespace") or "").startswith("mcp__"):
                    name = f"{server.rstrip('_')}__{name.lstrip('_')}"
                self._add(result, *turn.calls.start(self.latest, step, name, given, self.may_ask))
            output = item.get("output")
            if kind in ("web_search_call", "image_generation_call"):  # the provider runs it, so no output follows
                output = "web_search failed" if item.get("status") == "failed" else None
            elif kind.endswith("_call"):
                return
            self._add(result, *turn.calls.take_output(self.latest, step, output))
            if isinstance(output, str) and (agent := text_at(parsed(output[:500]), "agent_id")):
                self._spawned(step, agent, result)

    def _spawned(self, step: str, thread: str, result: ReadResult) -> None:
        at = self.latest
        self._add(result, Span(at=at, id=SUBAGENT + thread, parent=step), Alias(at=at, id=_thread_key(thread)))

    def _begin(self, turn_id: str | None, result: ReadResult, root: str | None = None, prompt: str = "") -> OpenTurn:
        self._close(result)
        own, made = self.heading, uuid_time(turn_id)
        self.turns, self.asked_at, self.said, self.recorded = self.turns + 1, self.latest, [], None
        self.last_call = self.unrecorded = None
        name = turn_id or f"{own.thread}:{self.turns}"
        # The id holds the turn's true start, even in a copy.
        turn = self.turn = OpenTurn(name, _turn_key(name), min(made or self.latest, self.latest), turn_id is not None)
        turn.is_copy = made < own.forked_at if made and own.forked_at else self.copying and not turn_id
        self.session = self.session if turn.is_copy else own.thread
        own_key, other_keys = turn.key, list[str]()
        if not turn_id:  # it is known by its place in the oldest conversation, and by its prompt
            turn.id, by_place = f"{self.ancestor}:{self.turns}", _turn_key(digest(self.ancestor, self.turns, prompt))
            turn.key, other_keys = (by_place, []) if turn.is_copy else (own_key, [by_place])
        names_root = own.has_parent and not own.is_spawned and root not in (None, turn_id)
        if not turn.is_copy and (names_root or own.is_spawned or own.is_reviewer):
            turn.parent = f"{SUBAGENT}{own.thread}"
            turn.key = _turn_key(str(root)) if names_root else _thread_key(own.thread)
        turn.calls = Calls(int(turn.is_copy), turn.parent, self.project)
        self._add(result, *(Alias(at=turn.began, id=key) for key in other_keys))
        if turn.key != own_key:
            self._add(result, Alias(at=turn.began, id=own_key, replaces=True))
        self._report_start(turn, NO_PROMPT, 2, result)
        return turn

    def _take_as_own(self, result: ReadResult) -> None:
        """Correct a turn that was taken for a copy because its prompt came with the fork. A copy waits for no model."""
        if (turn := self.turn) and turn.is_copy and not turn.has_id:
            turn.is_copy, self.session = False, self.heading.thread
            self._report_start(turn, "", 0, result)

    def _present_turn(self, result: ReadResult) -> OpenTurn:
        return self.turn or self._begin(None, result)

    def _prompt(self, text: str, result: ReadResult) -> None:
        turn, text = self.turn, text.rpartition(AFTER_EDITOR_CONTEXT)[2]
        if turn and is_from_guard(text):
            self._add(result, Noted(at=self.latest, id=digest(text), name="hook", message=text))
            return
        if not (turn and turn.is_open and turn.has_id):
            turn = self._begin(None, result, prompt=text)
        if turn.prompt is None:
            turn.prompt = digest(text)
            self._report_start(turn, REVIEWERS_GOAL if self.heading.is_reviewer else text, 0, result)
        elif turn.prompt != digest(text) and not turn.parent:
            self._add(result, Noted(at=self.latest, id=digest(text), name=USER_MESSAGE, message=text))

    def _report_start(self, turn: OpenTurn, goal: str, rank: int, result: ReadResult) -> None:
        rank += _weakness(turn)
        started = RunStarted(
            at=turn.began,
            part=f"{rank}:{turn.id}",
            rank=rank,
            source=SOURCE,
            goal=goal,
            session_id=self.session,
            project=self.project,
            branch=self.branch,
            title=self.title,
        )
        self._add(result, started)

    def _close(self, result: ReadResult, status: RunStatus | None = None) -> None:
        if (turn := self.turn) and turn.is_open:
            if status is None and turn.has_id:
                status = "unfinished"
            self._report_end(turn, status or ("success" if turn.answer else "interrupted"), result)
            turn.is_open = False

    def _report_end(self, turn: OpenTurn, status: RunStatus, result: ReadResult) -> None:
        rank = _weakness(turn)
        part = f"{rank}:{self.latest}:{status}"
        self._add(
            result, RunEnded(at=self.latest, part=part, rank=rank, status=status, answer=turn.answer, error=turn.error)
        )

    def _failure(self, message: str, is_final: bool, result: ReadResult) -> None:
        turn = self._present_turn(result)
        turn.error = message if is_final else turn.error
        if not turn.is_copy:
            call: dict[str, Any] = {"at": self.latest, "id": f"error:{turn.id}:{self.latest}"}
            failed = CallEnded(error=message, error_class=error_class_of(message), usage=Usage(), **call)
            self._add(result, CallStarted(parent=turn.parent, **call), failed)

    def _compacted(self, payload: Json, result: ReadResult) -> None:
        turn = self._present_turn(result)
        turn.has_compacted = True
        if (started := self.last_call) and payload.get("compaction_response_id"):
            self.compaction_call = started.id
            self._add(result, replace(started, at=started.at - 1, part=f"summary{started.part}", purpose="summary"))
        summary = text_at(payload, "message") or None
        rank = int(turn.is_copy)
        self._add(
            result, Compacted(at=self.latest, id=f"{self.turns}", strategy="summarize", rank=rank, summary=summary)
        )

    def _usage_record(self, record: Json, result: ReadResult) -> None:
        """Newer versions write one for each call, compactions included, before the totals that leave those out."""
        used, counted_already = astuple(msgspec.convert(record["usage"], Tokens)), self.unrecorded
        self.model, self.tier = text_at(record, "model") or self.model, text_at(record, "service_tier") or self.tier
        self.unrecorded = None
        if Usage.from_inclusive(*used) == counted_already:  # the totals came first
            return
        # A call is named by the total after it, as it is where there are only totals.
        total = msgspec.convert(record.get("thread_token_usage") or {}, Tokens)
        name = _name_of(total) if total != Tokens() else text_at(record, "response_id") or str(self.latest)
        self.recorded = self._call(used, name, result)

    def _totals(self, info: Totals, result: ReadResult) -> None:
        """The running totals are repeated, inherited by forks, and now and then reset."""
        total, before = info.total_token_usage, self.counted
        self.context_window = info.model_context_window or self.context_window
        if total == before:
            return
        self.counted, recorded, self.recorded = total, self.recorded, None
        grown = [now - then for now, then in zip(astuple(total), astuple(before or Tokens()), strict=True)]
        counts = tuple(grown) if before and min(grown) >= 0 else astuple(info.last_token_usage or total)
        if recorded and recorded.id == self.compaction_call and recorded.usage != Usage.from_inclusive(*counts):
            recorded = None  # the totals leave a compaction out, so this is another call
        if recorded:
            self.asked_at = self.latest  # the totals are written once the call's tools have run
        if recorded is None and any(counts):
            self.unrecorded = self._call(counts, _name_of(total), result).usage
        elif recorded and self.turn and recorded.id != (by_total := f"{self.turn.id}:{_name_of(total)}"):
            self._add(result, replace(recorded, at=self.latest, part=f"total{recorded.part}", alias=by_total))

    def _call(self, counts: tuple[int, ...], name: str, result: ReadResult) -> CallEnded:
        turn = self._present_turn(result)
        rank = int(turn.is_copy)
        call: dict[str, Any] = {"id": f"{turn.id}:{name}", "part": str(rank or ""), "rank": rank}
        in_own_file = None if turn.has_id else f"{self.heading.thread}:{self.turns}:{name}"
        started = CallStarted(at=self.asked_at, effort=self.effort, parent=turn.parent, **call)
        ended = CallEnded(
            at=self.latest,
            model_id=self.model,
            provider=self.provider,
            alias=in_own_file if in_own_file != call["id"] else None,
            usage=Usage.from_inclusive(*counts),
            reply=tuple(map(Text, self.said)),
            context_window=self.context_window,
            variant={"service_tier": self.tier} if self.tier else {},
            **call,
        )
        self._add(result, started, ended)
        self.said, self.asked_at, self.last_call = [], self.latest, started
        return ended

    def _add(self, result: ReadResult, *events: Event) -> None:
        result.add(self._present_turn(result).key, *events)


def _weakness(turn: OpenTurn) -> int:
    """Return 1 where the turn's start and end stand only if the original, or the parent, is never found."""
    return int(turn.is_copy or turn.parent is not None)


def _turn_key(turn: str) -> str:
    return f"codex:turn:{turn}"


def _thread_key(thread: str | None) -> str:
    return f"codex:thread:{thread}"


def _name_of(total: Tokens) -> str:
    return f"{total.input_tokens}:{total.output_tokens}"

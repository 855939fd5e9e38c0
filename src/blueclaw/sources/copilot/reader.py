"""Reads the events of a Copilot CLI conversation.

Newer versions record each call's tokens. Older ones record only its output, and totals when the program exits.
"""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from blueclaw.providers.price_list import list_rates
from blueclaw.record import clock
from blueclaw.record.events import USER_MESSAGE, ApprovalAsked, ApprovalDecided, CallEnded, Compacted, StepStatus
from blueclaw.record.messages import Json, Text
from blueclaw.record.usage import Count, Price, Usage
from blueclaw.sources.base import ReadResult
from blueclaw.sources.common import as_text, digest, is_from_guard, text_at
from blueclaw.sources.copilot.source import SOURCE
from blueclaw.sources.edits import hunks_of
from blueclaw.sources.runs import RunWriter
from blueclaw.sources.steps import Tools, status_of_exit, step_started, task_ended

TOOLS: Tools = {
    **dict.fromkeys(("bash", "powershell"), "command"),
    **dict.fromkeys(("grep", "rg", "glob", "web_fetch", "web_search", "list_bash", "list_agents"), "search"),
    **dict.fromkeys(("edit", "create", "str_replace", "apply_patch"), "edit"),
    **dict.fromkeys(("read_bash", "write_bash", "read_powershell", "read_agent"), "task_output"),
    **dict.fromkeys(("ask_user", "exit_plan_mode"), "question"),
    **dict.fromkeys(("report_intent", "update_todo", "sql", "task_complete"), "notes"),
    "view": "read",
    "task": "subagent",
}
PROVIDER = "github-copilot"
EXITED = re.compile(r"\n?<(?:[^<>]{0,100} )?(?:completed|exited) with exit code (-?\d{1,4})>\s*\Z")
GOES_ON = re.compile(r"\n?<command (?:with|started in [^<>]{0,40}with) (?:shell|session)Id: ([\w-]+)[^<>]*>\s*\Z")
SAVED = r"Output too large.{0,80}Saved to: (\S+)"


class Tokens(Struct, rename="camel"):
    """The counts of a call, or of a session. The input includes what was read from the cache and written to it."""

    input_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    output_tokens: Count = 0
    duration: Price = 0
    model: str | None = None
    model_provider: str | None = None
    api_call_id: str | None = None
    reasoning_effort: str | None = None
    interaction_type: str | None = None

    @property
    def usage(self) -> Usage:
        """The same, as counts that do not overlap."""
        return Usage.from_inclusive(*astuple(self)[:4])


class Row(Struct, rename="camel"):
    """One event."""

    type: str
    id: str = ""
    timestamp: datetime | None = None
    agent_id: str | None = None
    data: Json = {}


_decode_row = msgspec.json.Decoder(Row).decode


class CopilotEvents(Struct):
    """The state of reading one conversation."""

    run: RunWriter
    agents: dict[str, str] = {}  # the step that started each subagent
    asked_at: dict[str, int] = {}  # when each agent's present call began; the main one's name is empty
    recorded: dict[str, str] = {}  # each agent's call whose tokens have come, and whose reply is to come
    calls: dict[str, str] = {}  # each agent's latest
    last_words: str | None = None  # of a reply that asks for no tool
    approvals: dict[str, str] = {}  # the step of each open request for permission
    has_records: bool = False
    totals: dict[str, Usage] = {}  # by model, as of the last exit
    uncounted: list[tuple[str, CallEnded]] = []  # the calls since then that have only their output, with their runs

    @classmethod
    def of(cls, path: Path) -> "CopilotEvents":
        """Return a reader for this file."""
        run = RunWriter(SOURCE, path.parent.name)
        with suppress(OSError):
            named = re.search(
                r"(?m)^name: ['\"]?([^|>].*?)['\"]?$", path.with_name("workspace.yaml").read_text(errors="replace")
            )
            run.title = named[1] if named else None
        return cls(run)

    def take(self, line: bytes, result: ReadResult) -> None:
        """Add one event. Copilot CLI has dozens of kinds, and most hold nothing for the record."""
        row = _decode_row(line)
        if row.type == "session.start":
            self.run.report(result)
            self.run = RunWriter(SOURCE, text_at(row.data, "sessionId"), title=self.run.title)
            self.totals, self.uncounted, self.has_records = {}, [], False
        self.run.advance(row.timestamp)
        family = row.type.partition(".")[0]
        if family == "session":
            self._session(row, result)
        elif family == "assistant":
            self._assistant(row, result)
        elif family == "tool":
            self._tool(row, result)
        elif family == "permission":
            self._permission(row, result)
        elif row.type == "user.message" and not self._parent(row):
            self._user(row, result)
        elif row.type == "subagent.started" and row.agent_id:
            self.agents[row.agent_id] = str(row.data["toolCallId"])
        elif row.type == "system.notification":
            self._notification(row.data.get("kind") or {}, result)
        elif row.type == "abort" and not row.agent_id and self.run.status == "running":
            self.run.stand("interrupted", error="Interrupted.")

    def pause(self, result: ReadResult) -> None:
        """Report how the run stands."""
        self.run.report(result)

    def _parent(self, row: Row) -> str | None:
        return text_at(row.data, "parentToolCallId") or (row.agent_id and self.agents.get(row.agent_id, row.agent_id))

    def _user(self, row: Row, result: ReadResult) -> None:
        run, text = self.run, as_text(row.data.get("content"))
        is_copilots = (text_at(row.data, "source") or "").startswith(("agent", "autopilot", "skill", "system"))
        if run.key and (not text or is_copilots or row.data.get("isAutopilotContinuation") or is_from_guard(text)):
            return
        if run.key and row.data.get("delivery") == "steering":
            run.note(row.id, USER_MESSAGE, text, result)
        else:
            run.begin(f"copilot:{row.id}", text, result)

    def _session(self, row: Row, result: ReadResult) -> None:
        run, data = self.run, row.data
        if row.type in ("session.start", "session.resume", "session.context_changed"):
            place = data.get("context") or data
            run.project = text_at(place, "cwd") or run.project
            run.repository, run.branch = text_at(place, "gitRoot"), text_at(place, "branch")
        elif row.type == "session.usage_record":
            tokens = msgspec.convert(data["usage"], Tokens)
            self.has_records = True
            if "compact" not in (tokens.interaction_type or ""):  # a compaction's own event has its tokens
                self.recorded[row.agent_id or ""] = self._counted_call(row, tokens, result)
        elif row.type == "session.compaction_complete":
            self._compaction(row, result)
        elif row.type == "session.title_changed":
            run.retitle(text_at(data, "title"), result)
        elif row.type == "session.error" and run.key and not row.agent_id:
            status = data.get("statusCode") if type(data.get("statusCode")) is int else None
            run.fail(row.id, text_at(data, "message") or "API error", status, result)
        elif row.type == "session.task_complete" and data.get("success") is not False:  # false: it was not accepted
            run.stand("success", text_at(data, "summary"))
        elif row.type == "session.shutdown":
            if not self.has_records:
                self._settle_totals(row, result)
            if run.status == "running":
                run.stand("unfinished", error="Copilot CLI ended before the run did.")

    def _counted_call(self, row: Row, tokens: Tokens, result: ReadResult, purpose: str | None = None) -> str:
        run, kind = self.run, (tokens.interaction_type or "").removeprefix("conversation-")
        if purpose is None and kind not in ("", "agent", "subagent", "user"):
            purpose = kind
        ended = CallEnded(
            at=run.latest,
            id=row.id,
            model_id=tokens.model,
            provider=tokens.model_provider or PROVIDER,
            usage=tokens.usage,
        )
        about = {"effort": tokens.reasoning_effort, "parent": self._parent(row), "purpose": purpose or "agent"}
        run.call(ended, run.latest - round(tokens.duration * clock.MILLISECOND), result, **about)
        return ended.id

    def _compaction(self, row: Row, result: ReadResult) -> None:
        data = row.data
        sizes = msgspec.convert([data.get("preCompactionTokens"), data.get("postCompactionTokens")], list[Count | None])
        compacted = Compacted(
            at=self.run.latest,
            id=row.id,
            strategy="summarize",
            reason=text_at(data, "trigger"),
            tokens_before=sizes[0],
            tokens_after=sizes[1],
            summary=text_at(data, "summaryContent"),
        )
        if data.get("success"):
            self.run.add(result, compacted)
        if data.get("compactionTokensUsed"):  # also for one that was cancelled
            self._counted_call(row, msgspec.convert(data["compactionTokensUsed"], Tokens), result, "summary")

    def _assistant(self, row: Row, result: ReadResult) -> None:
        run, agent, is_main = self.run, row.agent_id or "", not self._parent(row)
        if row.type == "assistant.turn_start":
            self.asked_at[agent] = run.latest
            if is_main and run.key:
                run.stand("running")
        elif row.type == "assistant.message":
            text = as_text(row.data.get("content"))
            self._reply(row, text, result)
            if is_main:
                self.last_words = None if row.data.get("toolRequests") else text
        elif row.type == "assistant.turn_end" and is_main:
            if self.last_words is not None and run.status == "running":
                run.stand("success", self.last_words)
            self.last_words = None

    def _reply(self, row: Row, text: str, result: ReadResult) -> None:
        run, agent = self.run, row.agent_id or ""
        ended = CallEnded(
            at=run.latest, id=row.id, model_id=text_at(row.data, "model"), reply=(Text(text),) if text else ()
        )
        if self.has_records and (agent in self.recorded or agent in self.calls):
            self.calls[agent] = self.recorded.pop(agent, "") or self.calls[agent]
            run.add(result, replace(ended, id=self.calls[agent], part=digest(row.id), rank=1))
            return
        output = msgspec.convert(row.data.get("outputTokens"), Count | None)
        ended = replace(ended, provider=PROVIDER, usage=Usage(output_tokens=output or 0), usage_partial=True)
        run.call(ended, self.asked_at.get(agent, run.latest), result, parent=self._parent(row))
        self.calls[agent] = ended.id
        self.uncounted.append((str(run.key), replace(ended, reply=())))

    def _settle_totals(self, row: Row, result: ReadResult) -> None:
        """Give the last run what the totals hold beyond the calls' output. They cannot be split between runs."""
        run, calls, self.uncounted = self.run, self.uncounted, []
        is_whole = bool(row.data.get("modelMetrics")) and all(key == run.key for key, _ in calls)
        for model, metrics in (row.data.get("modelMetrics") or {}).items():
            total, before = msgspec.convert(metrics["usage"], Tokens).usage, self.totals.get(model, Usage())
            self.totals[model] = total
            grown = [now - then for now, then in zip(astuple(total), astuple(before), strict=True)]
            rest = Usage(*grown) if min(grown) >= 0 else total  # some versions count afresh on resuming
            own = [call for _, call in calls if call.model_id in (model, None)]
            output = sum(call.usage.output_tokens for call in own if call.usage)
            if output > rest.output_tokens:  # the totals leave out the calls that were rewound
                is_whole = False
            rest = replace(rest, output_tokens=max(0, rest.output_tokens - output))
            if rest.total:
                # A sum of prompts must not be taken for one long prompt, which has a higher rate.
                rates = list_rates(PROVIDER, model, run.latest, rest.prompt // max(1, len(own)))
                ended = CallEnded(
                    at=run.latest, id=f"{row.id}:{model}", model_id=model, provider=PROVIDER, usage=rest, rates=rates
                )
                run.call(ended, run.latest, result, purpose="totals")
        if calls and is_whole:
            run.add(result, *(replace(call, part="settled", usage_partial=False) for _, call in calls))

    def _tool(self, row: Row, result: ReadResult) -> None:
        run, data, id = self.run, row.data, str(row.data.get("toolCallId"))
        if row.type == "tool.execution_start":
            call = self.calls.get(row.agent_id or "")
            step = step_started(run.latest, id, str(data["toolName"]), data.get("arguments"), TOOLS, call=call)
            run.start_step(replace(step, parent=self._parent(row)), result)
        elif row.type == "tool.user_requested":
            run.note(row.id, USER_MESSAGE, f"! {text_at(data, 'arguments', 'command')}", result)
        elif row.type == "tool.execution_complete" and not data.get("isUserRequested"):
            started = run.open_steps.get(id)
            status, output, more = _outcome(data, started is not None and started.kind in ("command", "task_output"))
            if started and started.kind == "task_output":
                more.pop("background_task", None)
                if started.task and more.get("exit_code") is not None:
                    run.add(result, task_ended(run.latest, started.task, bool(more["exit_code"]), more["exit_code"]))
            run.end_step(id, status, output, result, is_new=bool(started and started.tool_name == "create"), **more)

    def _permission(self, row: Row, result: ReadResult) -> None:
        run, request = self.run, str(row.data.get("requestId"))
        if row.type == "permission.requested" and not row.data.get("resolvedByHook"):
            asked = row.data.get("permissionRequest") or {}
            step = text_at(asked, "toolCallId")
            subject = text_at(asked, "fullCommandText") or text_at(asked, "intention") or ""
            self.approvals[request] = step or request
            run.add(
                result, ApprovalAsked(at=run.latest, id=step or request, step=step, need="permission", subject=subject)
            )
        elif row.type == "permission.completed" and request in self.approvals:
            kind = text_at(row.data, "result", "kind") or ""
            by = "policy" if "rule" in kind or "policy" in kind else "user"
            run.add(
                result,
                ApprovalDecided(
                    at=run.latest, id=self.approvals.pop(request), granted=kind.startswith("approved"), by=by
                ),
            )

    def _notification(self, about: Json, result: ReadResult) -> None:
        code = about.get("exitCode") if type(about.get("exitCode")) is int else None
        if str(about.get("type")).startswith("shell") and code is not None:
            self.run.add(result, task_ended(self.run.latest, str(about.get("shellId")), code != 0, code))
        elif about.get("type") == "agent_completed":
            failed = about.get("status") != "completed"
            self.run.add(result, task_ended(self.run.latest, str(about.get("agentId")), failed, None))


def _outcome(data: Json, is_shell: bool) -> tuple[StepStatus, str, dict[str, Any]]:
    """Return a tool's status, its bare output, and more for `RunWriter.end_step`."""
    output = text_at(data, "result", "content") or text_at(data, "error", "message") or ""
    if not data.get("success"):
        return "denied" if text_at(data, "error", "code") in ("denied", "rejected") else "error", output, {}
    if not is_shell:
        return "success", output, {"diff": hunks_of(text_at(data, "result", "detailedContent"))}
    more: dict[str, Any] = {"exit_code": (data.get("shellExecution") or {}).get("exitCode")}
    if saved := re.match(SAVED, output):
        more["output_file"] = saved[1]
    if exited := EXITED.search(output, max(0, len(output) - 200)):
        output, more["exit_code"] = output[: exited.start()], int(exited[1])
    elif goes_on := GOES_ON.search(output, max(0, len(output) - 1000)):
        return "success", output[: goes_on.start()], more | {"background_task": goes_on[1]}
    return status_of_exit(more["exit_code"]), output, more

"""A case's run as a file beside the spec, and the playback that reads it.

The file leaves out whatever differs between two equal runs (ids, times, paths), so that a diff of it
shows only what the agent did differently.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter, deque
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from blueclaw.agent.assemble import Assembly
from blueclaw.agent.models.base import Request
from blueclaw.agent.playback import Playback
from blueclaw.agent.prompt import system_prompt
from blueclaw.agent.replay import recorded_mcp_tools
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Tool
from blueclaw.agent.tools.files import write_atomically
from blueclaw.analysis.diff import changed_lines
from blueclaw.checks.assertions import Evidence
from blueclaw.checks.unmet import Unmet
from blueclaw.record.challenge import challenge, challenge_in
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, ErrorClass, Noted, StepEnded, StepStatus
from blueclaw.record.messages import Json, Text, ToolCall, ToolSpec, text_of
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Step
from blueclaw.record.searchable import values_in
from blueclaw.suite.spec import Case

WORKSPACE, DATE, LINES = "{{workspace}}", "{{date}}", "$lines"
MAX_BYTES = 100_000_000
AS_RECORDED = "The audit contradicted this answer when the case was recorded."
RECORD_AGAIN = "If the change is meant, run with --record."


class Result(Struct, omit_defaults=True):
    output: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None


class Call(Struct, omit_defaults=True):
    tool: str
    input: Json
    status: StepStatus | None = None  # None: a limit kept it from running
    malformed: str | None = None
    result: Result | None = None  # only for calls that need the network


class Reply(Struct, omit_defaults=True):
    text: str = ""
    calls: list[Call] = []
    cut_off: str | None = None
    sent_back: bool = False  # the audit contradicted this answer


class Recording(Struct):
    version: Literal[1]
    prompts: list[str]
    model: str
    cost: float | None
    replies: list[Reply]
    system: str
    tools: dict[str, str]
    servers: list[str]


def recording_of(case: Case, assembly: Assembly, evidence: Evidence) -> Recording:
    steps, tools = {step.id: step for step in evidence.steps}, assembly.warm_up().tools
    replies: list[Reply] = []
    names = {str(assembly.workspace.root): WORKSPACE}
    sent_back = {
        next(call.id for call in reversed(run.calls) if call.is_turn and call.start < note.at)
        for run in evidence.runs
        if (note := challenge_in(run))
    }
    for turn in (call for run in evidence.runs for call in run.calls if call.is_turn):
        cut_off = None if turn.stop_reason in ("end_turn", "tool_use") else turn.stop_reason
        replies.append(Reply(text_of(turn.reply), cut_off=cut_off, sent_back=turn.id in sent_back))
        for block in turn.reply:
            if isinstance(block, ToolCall):
                names[block.id], step = _call_id(len(names)), steps.get(block.id)
                remote = (block.name in tools and tools[block.name].remote) or block.input.get("network")
                result = Result(step.output, step.error, step.error_class) if step and remote else None
                replies[-1].calls.append(
                    Call(block.name, block.input, step.status if step else None, block.malformed, result)
                )
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    replies = _each_text(replies, lambda text: pattern.sub(lambda found: names[found[0]], text))
    recording = Recording(1, case.prompts, str(assembly.model), evidence.cost, replies, *_setting(assembly))
    return _redactor(case, assembly)(recording)


class Replay(Playback):
    def __init__(self, recording: Recording, workspace: Path) -> None:
        self.recording = recording
        self._replies = deque(_each_text(recording.replies, lambda text: text.replace(WORKSPACE, str(workspace))))
        self._calls: dict[str, Call] = {}
        self._sent_back = False

    @property
    def mcp_tools(self) -> list[Tool]:
        return recorded_mcp_tools([msgspec.json.decode(spec, type=ToolSpec) for spec in self.recording.tools.values()])

    def changes(self, case: Case, assembly: Assembly) -> list[Unmet]:
        """The recorded replies answer these prompts, instructions and tools, and no others."""
        old, redact = self.recording, _redactor(case, assembly)
        system, tools, servers = redact(_setting(assembly))
        compared = {
            "goal": (old.prompts, redact(case.prompts)),
            "system prompt": ([old.system], [system]),
            "MCP servers": (old.servers, servers),
            **{
                f"tool {name}": ([old.tools.get(name, "(absent)")], [tools.get(name, "(absent)")])
                for name in old.tools | tools
            },
        }
        return [
            Unmet(
                "recording",
                f"the {what} as recorded",
                "\n".join(changed_lines("\n".join(a), "\n".join(b), 20)),
                hint=RECORD_AGAIN,
            )
            for what, (a, b) in compared.items()
            if a != b
        ]

    def drift(self, steps: list[Step]) -> list[str]:
        return [
            f"Step {step.index} ({step.tool_name}) ended in {step.status}, but in {was} when it was recorded."
            for step in steps
            if (was := self._calls[step.id].status) and was != step.status
        ]

    def reply(self, request: Request) -> CallEnded:
        model_id = self.recording.model.partition("/")[2]
        if request.purpose != MAIN_PURPOSE:  # no recorded reply will read it
            return CallEnded(at=0, model_id=model_id, reply=(Text("(left out of recordings)"),), stop_reason="end_turn")
        if not self._replies:
            raise Stopped("error", f"The recording ends here. {RECORD_AGAIN}")
        reply, calls = self._replies.popleft(), []
        self._sent_back = reply.sent_back
        for call in reply.calls:
            calls.append(ToolCall(_call_id(len(self._calls) + 1), call.tool, call.input, call.malformed))
            self._calls[calls[-1].id] = call
        stop_reason = reply.cut_off or ("tool_use" if calls else "end_turn")
        return CallEnded(
            at=0, model_id=model_id, reply=(*[Text(reply.text)] * bool(reply.text), *calls), stop_reason=stop_reason
        )

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        return (audit() or challenge(AS_RECORDED, AS_RECORDED)) if self._sent_back else None

    def outcome(self, call: ToolCall) -> StepEnded | None:
        recorded = self._calls[call.id]
        if recorded.status is None:
            raise Stopped("limit", "The recorded run was stopped here.")
        result = recorded.result
        if result is None:
            return None
        return StepEnded(
            at=0, status=recorded.status, output=result.output, error=result.error, error_class=result.error_class
        )


class Recordings:
    """The folder beside a spec. A case's file is named for the case, so reordering changes nothing."""

    def __init__(self, spec: Path, cases: list[Case], redact: Callable[[str], str]) -> None:
        self.folder = spec.with_name(f"{spec.stem}.recordings")
        self._cases, self._paths = cases, []
        seen: Counter[str] = Counter()
        for case in cases:
            key = redact(case.name or "\n".join(case.prompts))
            seen[key] += 1
            words = "-".join(re.findall(r"[a-z0-9]+", key.lower()))[:40].strip("-") or "case"
            digest = hashlib.sha256(f"{seen[key]}:{key}".encode()).hexdigest()[:6]
            self._paths.append(self.folder / f"{words}-{digest}.json")

    def save(self, number: int, recording: Recording) -> None:
        document = _split_lines(msgspec.to_builtins(recording))
        write_atomically(self._paths[number], msgspec.json.format(msgspec.json.encode(document)) + b"\n")

    def load(self, number: int) -> Recording | Unmet:
        path = self._paths[number]
        if path.exists():
            return _read(path)
        # An edited goal changes the file's name, so the old file is among those that no case claims.
        wanted = "\n".join(self._cases[number].prompts)
        unclaimed = ["\n".join(found.prompts) for found in map(_read, self.unclaimed()) if isinstance(found, Recording)]
        likeness = {old: SequenceMatcher(None, old[:500], wanted[:500]).ratio() for old in unclaimed if old != wanted}
        nearest = max(likeness, key=likeness.__getitem__, default=None)
        change = ["The nearest unused one has another goal:", *changed_lines(nearest, wanted, 20)] if nearest else []
        return Unmet(
            "recording", f"a recording at {path}", "\n".join(["There is none.", *change]), hint="Run with --record."
        )

    def unclaimed(self) -> list[Path]:
        return sorted(set(self.folder.glob("*.json")) - set(self._paths))


def _read(path: Path) -> Recording | Unmet:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        recording = msgspec.convert(json.loads(path.read_bytes(), object_hook=_joined_lines), Recording)
        for spec in recording.tools.values():
            msgspec.json.decode(spec, type=ToolSpec)
    except (OSError, ValueError, TypeError, RecursionError, msgspec.MsgspecError) as error:
        return Unmet("recording", f"a readable recording at {path}", str(error), hint="Run with --record.")
    return recording


def _redactor(case: Case, assembly: Assembly) -> Redactor:
    """A dummy credential that the spec itself holds is no secret from a file beside it."""
    return Redactor(assembly.store.redactor.known, published="\n".join(values_in(msgspec.to_builtins(case))))


def _setting(assembly: Assembly) -> tuple[str, dict[str, str], list[str]]:
    tools = {spec.name: msgspec.json.encode(spec).decode() for spec in assembly.warm_up().specs}
    servers = [entry for entry in assembly.settings.config.tools if entry.startswith("mcp:")]
    return system_prompt({**assembly.inputs, "date": DATE}), tools, servers


def _call_id(number: int) -> str:
    return f"recorded_call_{number}"


def _each_text(replies: list[Reply], change: Callable[[str], str]) -> list[Reply]:
    return msgspec.convert(_map_strings(msgspec.to_builtins(replies), change), list[Reply])


def _map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _split_lines(document: Json) -> Any:
    return _map_strings(document, lambda text: {LINES: text.split("\n")} if "\n" in text.rstrip("\n") else text)


def _joined_lines(found: Json) -> Any:
    return "\n".join(found[LINES]) if found.keys() == {LINES} else found

"""A case's run as data to keep beside the spec.

It leaves out whatever differs between two equal runs (ids, times, paths), so that a diff of it shows only what the
agent did differently.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from blueclaw.agent.assemble import Assembly
from blueclaw.agent.history import SKILL_TOOL
from blueclaw.agent.prompt import system_prompt, users_part
from blueclaw.checks.assertions import Evidence
from blueclaw.config.agent import TOOL_NAMES
from blueclaw.record.challenge import challenge_in
from blueclaw.record.events import MAIN_PURPOSE, ErrorClass, StepStatus
from blueclaw.record.messages import Json, ToolCall, text_of
from blueclaw.record.redaction import PLACEHOLDER, Redactor
from blueclaw.record.run import ModelCall
from blueclaw.record.searchable import values_in
from blueclaw.suite.project import project_root
from blueclaw.suite.rubric import Judgement
from blueclaw.suite.spec import Case

WORKSPACE = "{{workspace}}"


class RecordedResult(Struct, omit_defaults=True):
    """How a tool call ended."""

    output: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None
    exit_code: int | None = None


class RecordedCall(Struct, omit_defaults=True):
    """A tool call that the model asked for."""

    tool: str
    input: Json
    status: StepStatus | None = None  # None: a limit kept it from running
    malformed: str | None = None
    result: RecordedResult | None = None  # only for calls that need the network
    skill: str | None = None  # the text that it loaded
    replies: list[RecordedReply] = []  # of the subagent that it started

    @property
    def used_network(self) -> bool:
        """Whether it is a command that asked for the network, and ran."""
        return bool(self.input.get("network")) and self.status in ("success", "error")


class RecordedReply(Struct, omit_defaults=True):
    """One reply of the model."""

    text: str = ""
    calls: list[RecordedCall] = []
    cut_off: str | None = None
    sent_back: bool = False  # the audit contradicted this answer


class Recording(Struct, omit_defaults=True):
    """The replies, and everything that they were replies to."""

    version: Literal[1, 2]
    prompts: list[str]
    model: str
    cost: float | None
    replies: list[RecordedReply]
    system: str  # the user's part of the prompt; in version 1, all of it
    tools: dict[str, str]
    servers: list[str]
    tool_groups: list[str] = []  # all that blueclaw had then, offered or not
    effort: str | None = None
    sandbox: str | None = None
    judgement: Judgement | None = None

    @property
    def had_project(self) -> bool:
        """Version 1 was made without the project's instructions and skills."""
        return self.version > 1


def setting_of(case: Case, assembly: Assembly) -> Recording:
    """A recording with no replies: what the agent would be given now."""
    config, root = assembly.settings.config, str(assembly.workspace.root)
    setting = Recording(
        version=2,
        prompts=case.prompts,
        model=str(assembly.model),
        cost=None,
        replies=[],
        system=users_part(system_prompt(assembly.inputs)).replace(root, WORKSPACE),
        tools={spec.name: msgspec.json.encode(spec).decode() for spec in assembly.warm_up().specs},
        servers=config.mcp_entries,
        tool_groups=list(TOOL_NAMES),
        effort=config.model.effort,
        sandbox=assembly.sandbox.launcher.name if assembly.sandbox else None,
    )
    return redactor_of(case, assembly)(setting)


def recording_of(case: Case, assembly: Assembly, evidence: Evidence) -> Recording:
    """The recording of a live trial."""
    steps, tools = {step.id: step for step in evidence.steps}, assembly.warm_up().tools
    names = {str(assembly.workspace.root): WORKSPACE}
    sent_back = {
        next(call.id for call in reversed(run.calls) if call.is_turn and call.start < note.at)
        for run in evidence.runs
        if (note := challenge_in(run))
    }
    answered: dict[str | None, list[ModelCall]] = defaultdict(list)
    for model_call in (call for run in evidence.runs for call in run.calls):
        if model_call.purpose == MAIN_PURPOSE and model_call.end is not None and not model_call.error:
            answered[model_call.parent].append(model_call)

    def reply_of(turn: ModelCall) -> RecordedReply:
        cut_off = None if turn.stop_reason in ("end_turn", "tool_use") else turn.stop_reason
        calls = [call_of(block) for block in turn.reply if isinstance(block, ToolCall)]
        return RecordedReply(text_of(turn.reply), calls, cut_off, turn.id in sent_back)

    def call_of(block: ToolCall) -> RecordedCall:
        names[block.id], step = call_id(len(names)), steps.get(block.id)
        call = RecordedCall(block.name, block.input, step.status if step else None, block.malformed)
        if step and ((block.name in tools and tools[block.name].remote) or block.input.get("network")):
            call.result = RecordedResult(step.output, step.error, step.error_class, step.exit_code)
        if step and block.name == SKILL_TOOL:
            call.skill = skill_text(step.output, assembly)
        call.replies = [reply_of(turn) for turn in answered[block.id]]
        return call

    replies = [reply_of(turn) for turn in answered[None]]
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    recording = setting_of(case, assembly)
    recording.cost = evidence.cost
    recording.replies = each_text(replies, lambda text: pattern.sub(lambda found: names[found[0]], text))
    return redactor_of(case, assembly)(recording)


def recording_notes(recording: Recording) -> list[str]:
    """Say why a replay may not go as the live run did."""
    notes = []
    if PLACEHOLDER.search(str(recording.replies)):
        notes.append("A secret was redacted in the recording, so a replay may differ from the live run.")
    return notes + [
        f"`{str(call.input.get('command'))[:200]}` used the network. If the case needs what it downloaded, replay with "
        "--allow network, or run it in `setup` too."
        for call in calls_in(recording.replies)
        if call.used_network
    ]


def skill_text(output: str | None, assembly: Assembly) -> str:
    """What the `skill` tool loaded, without the paths that differ from one checkout to another."""
    text = (output or "").replace(str(assembly.workspace.root), WORKSPACE)
    return text.replace(str(project_root(assembly.settings)), "{{project}}")


def calls_in(replies: list[RecordedReply]) -> Iterator[RecordedCall]:
    """Every call, each before those of its subagent: the order in which `call_id` numbers them."""
    for reply in replies:
        for call in reply.calls:
            yield call
            yield from calls_in(call.replies)


def call_id(number: int) -> str:
    """The id that a call has in a replay."""
    return f"recorded_call_{number}"


def redactor_of(case: Case, assembly: Assembly) -> Redactor:
    """The redactor for a recording. A dummy credential in the spec is no secret from a file beside it."""
    return Redactor(assembly.store.redactor.known, published="\n".join(values_in(msgspec.to_builtins(case))))


def each_text(replies: list[RecordedReply], change: Callable[[str], str]) -> list[RecordedReply]:
    """The replies with every string changed."""
    return msgspec.convert(map_strings(msgspec.to_builtins(replies), change), list[RecordedReply])


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    """Plain data with every string value changed."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value

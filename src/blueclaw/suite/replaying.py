"""Plays a recording to the agent, and says what has changed since it was made."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable
from pathlib import Path

import msgspec

from blueclaw.agent.assemble import Assembly
from blueclaw.agent.models.base import ModelRequest
from blueclaw.agent.playback import Playback
from blueclaw.agent.prompt import users_part
from blueclaw.agent.replay import BUILT_IN, recorded_mcp_tools
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Tool
from blueclaw.analysis.diff import changed_lines
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import TOOL_NAMES
from blueclaw.record.challenge import challenge
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, Noted, StepEnded
from blueclaw.record.messages import Block, Text, ToolCall, ToolSpec
from blueclaw.record.run import Step
from blueclaw.suite import recording as recorded
from blueclaw.suite.recording import Recording
from blueclaw.suite.spec import Case

AS_RECORDED = "The audit contradicted this answer when the case was recorded."
RECORD_AGAIN = "If the change is meant, run with --record."
FIRST_TOOL_GROUPS = ["web", "shell", "files", "pdf"]  # which version 1 does not list
DEPEND_ON_FILES = "verify expected_files expected_file_contains expected_calls claims_supported no_loops rubric".split()
OWN_CHANGE = "blueclaw's own prompt or tools have changed since this was recorded, which fails nothing."
WITHOUT_PROJECT = "It was recorded without the project's instructions and skills. To check those too, record it again."


class Replay(Playback):
    """Answers model calls, and the tool calls that need the network, from a recording."""

    def __init__(self, recording: Recording, workspace: Path, has_network: bool) -> None:
        """With `has_network`, the commands that used it really run again."""
        self.recording, self._has_network = recording, has_network
        replies = recorded.each_text(recording.replies, lambda text: text.replace(recorded.WORKSPACE, str(workspace)))
        self._replies = deque(replies)
        self._calls = {recorded.call_id(n): call for n, call in enumerate(recorded.calls_in(replies), 1)}
        self._ids = {id(call): name for name, call in self._calls.items()}
        self._sent_back = False

    @property
    def mcp_tools(self) -> list[Tool]:
        return recorded_mcp_tools([msgspec.json.decode(spec, type=ToolSpec) for spec in self.recording.tools.values()])

    def begin(self, case: Case, assembly: Assembly) -> list[Unmet]:
        """Compare the recording's setting with today's, and return a failure for each thing that the user changed."""
        self._assembly, self._redactor = assembly, recorded.redactor_of(case, assembly)
        old = self._redactor(self.recording)  # today's rules may find more than those of its day
        self._now = now = recorded.setting_of(case, assembly)
        groups = [group for group in old.tool_groups or FIRST_TOOL_GROUPS if group in TOOL_NAMES]
        compared = {
            "goal": (old.prompts, now.prompts),
            "model": ([old.model], [now.model]),
            "system prompt": ([old.system if old.had_project else users_part(old.system)], [now.system]),
            "MCP servers": (old.servers, now.servers),
            "built-in tools": (_offered(groups, old), _offered(groups, now)),
        }
        if old.had_project:
            compared["effort"] = ([old.effort or "(not set)"], [now.effort or "(not set)"])
        if case.rubric:
            judgement = old.judgement
            compared["rubric"] = (judgement.rubric if judgement else [], self._redactor(case.rubric))
        return [_changed(what, before, after) for what, (before, after) in compared.items() if before != after]

    def changed_skills(self, steps: list[Step]) -> list[Unmet]:
        """Return a failure for each loaded skill whose text differs from the recorded one."""
        changed = []
        for step in steps:
            was = self._calls[step.id].skill
            if was is not None and was != (
                now := self._redactor.text(recorded.skill_text(step.output, self._assembly))
            ):
                changed.append(_changed(f"skill {step.input.get('name')}", [was], [now]))
        return changed

    def doubts_about_judgement(self, judge: str | None, steps: list[Step]) -> list[Unmet]:
        """Return why the recorded judgement no longer holds: another judge, or a step that ended otherwise."""
        judgement = self.recording.judgement
        if judge and judgement and judge != judgement.model:
            return [_changed("judge", [judgement.model], [judge])]
        if drift := self._drift(steps):
            return [Unmet("rubric", "the run that was judged", drift[0], "cannot_tell", hint=RECORD_AGAIN)]
        return []

    def may_lack_downloads(self, failures: list[Unmet]) -> bool:
        """Say whether all these failures may come from not having run a command that used the network."""
        has_skipped = not self._has_network and any(call.used_network for call in self._calls.values())
        return has_skipped and bool(failures) and all(failure.check in DEPEND_ON_FILES for failure in failures)

    def _drift(self, steps: list[Step]) -> list[str]:
        return [
            f"Step {step.index} ({step.tool_name}) ended in {step.status}, but in {was} when it was recorded."
            for step in steps
            if (was := self._calls[step.id].status) and was != step.status
        ]

    def notes(self, steps: list[Step]) -> list[str]:
        """What went otherwise than when it was recorded, and what may be why."""
        old, now = self.recording, self._now
        notes = self._drift(steps)
        if old.sandbox and old.sandbox != now.sandbox:
            notes.append(f"It was recorded in the sandbox {old.sandbox}, and replayed in {now.sandbox}.")
        notes += recorded.recording_notes(old)
        if not old.had_project:
            return [*notes, f"{OWN_CHANGE} {WITHOUT_PROJECT}"]
        if any(old.tools.get(name) != now.tools.get(name) for name in BUILT_IN):
            notes.append(OWN_CHANGE)
        return notes

    def reply(self, request: ModelRequest) -> CallEnded:
        model_id = self.recording.model.partition("/")[2]
        if request.purpose != MAIN_PURPOSE:  # no recorded reply will read it
            return CallEnded(at=0, model_id=model_id, reply=(Text("(left out of recordings)"),), stop_reason="end_turn")
        if not self._replies:
            raise Stopped("error", f"The recording ends here. {RECORD_AGAIN}")
        reply = self._replies.popleft()
        self._sent_back = reply.sent_back
        blocks: list[Block] = [Text(reply.text)] if reply.text else []
        blocks += [ToolCall(self._ids[id(call)], call.tool, call.input, call.malformed) for call in reply.calls]
        stop_reason = reply.cut_off or ("tool_use" if reply.calls else "end_turn")
        return CallEnded(at=0, model_id=model_id, reply=tuple(blocks), stop_reason=stop_reason)

    def challenge(self, audit: Callable[[], Noted | None]) -> Noted | None:
        return (audit() or challenge(AS_RECORDED, AS_RECORDED)) if self._sent_back else None

    def outcome(self, call: ToolCall) -> StepEnded | None:
        was = self._calls[call.id]
        if was.status is None:
            raise Stopped("limit", "The recorded run was stopped here.")
        if was.result is None or (self._has_network and was.used_network):
            return None
        return StepEnded(at=0, status=was.status, **msgspec.structs.asdict(was.result))

    def subagent(self, step_id: str) -> Playback:
        nested = copy.copy(self)
        nested._replies, nested._sent_back = deque(self._calls[step_id].replies), False
        return nested


def _offered(groups: list[str], recording: Recording) -> list[str]:
    return [group for group in groups if any(name in recording.tools for name in TOOL_NAMES[group])]


def _changed(what: str, before: list[str], after: list[str]) -> Unmet:
    difference = changed_lines("\n".join(before), "\n".join(after), 20)
    return Unmet("recording", f"the {what} as recorded", "\n".join(difference), hint=RECORD_AGAIN)

"""Copilot CLI's hooks. Under these names most of their events have the form of Claude Code's."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from blueclaw.record.messages import Json
from blueclaw.sources.copilot.source import Copilot
from blueclaw.sources.hooks import GuardRequest, Hooks, Moment


class CopilotHooks(Hooks):
    """A file of commands in the folder `hooks`. They cannot refuse a prompt."""

    program = "copilot"
    guarded: ClassVar[Mapping[str, Moment]] = {
        "UserPromptSubmit": "start",
        "PermissionRequest": "tool",  # comes for every tool but those that read, and can end the turn
        "PreToolUse": "tool",
        "Stop": "answer",
    }

    def settings_file(self, project: bool) -> Path:
        return (Path.cwd() / ".github" if project else Copilot().roots()[0].parent) / "hooks/blueclaw.json"

    def own_file(self, commands: Mapping[str, str]) -> str:
        hooks = {event: [{"type": "command", "bash": command, "timeoutSec": 20}] for event, command in commands.items()}
        for hook in hooks.get("PreToolUse", ()):
            hook["matcher"] = "Read|Grep|Glob"
        return json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"

    def read_request(self, payload: Json) -> GuardRequest:
        renamed = {"session_id": payload.get("sessionId"), "tool_input": payload.get("toolInput")}
        request = super().read_request(renamed | payload)
        return replace(request, path=request.path or f"{Copilot().roots()[0]}/{request.session_id}/events.jsonl")

    def refusal(self, moment: Moment, reason: str, payload: Json) -> Json:
        if moment != "tool":
            return super().refusal(moment, reason, payload)
        if payload.get("hook_event_name") != "PreToolUse":
            return {"behavior": "deny", "message": reason, "interrupt": True}
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}


HOOKS = CopilotHooks

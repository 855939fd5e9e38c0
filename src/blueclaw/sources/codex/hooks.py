"""Codex's hooks, which have the form of Claude Code's. They can refuse a tool call, but not end the turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from blueclaw.record.messages import Json
from blueclaw.sources.codex.source import home_folder
from blueclaw.sources.hooks import Hooks, Moment


class CodexHooks(Hooks):
    """Commands in `hooks.json`."""

    program = "codex"
    guarded: ClassVar[Mapping[str, Moment]] = {"UserPromptSubmit": "prompt", "PreToolUse": "tool", "Stop": "answer"}
    after_install = "Codex runs new hooks only once you trust them: start it, and accept them or type /hooks."

    def settings_file(self, project: bool) -> Path:
        return (Path.cwd() / ".codex" if project else home_folder()) / "hooks.json"

    def refusal(self, moment: Moment, reason: str, payload: Json) -> Json:
        if moment != "tool":
            return super().refusal(moment, reason, payload)
        denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": denial}


HOOKS = CodexHooks

"""Gemini CLI's hooks, which have names of their own for the same moments as Claude Code's."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from blueclaw.record.messages import Json
from blueclaw.sources.gemini_cli.source import GeminiCli
from blueclaw.sources.hooks import Hooks, Moment


class GeminiCliHooks(Hooks):
    """Commands in `settings.json`."""

    program = "gemini"
    guarded: ClassVar[Mapping[str, Moment]] = {"BeforeAgent": "prompt", "BeforeTool": "tool", "AfterAgent": "answer"}

    def settings_file(self, project: bool) -> Path:
        return (Path.cwd() / ".gemini" if project else GeminiCli().roots()[0].parent) / "settings.json"

    def entry(self, command: str, seconds: int) -> Json:
        return {"hooks": [{"name": "blueclaw guard", "type": "command", "command": command, "timeout": seconds * 1000}]}

    def switched_off(self, settings: Json) -> str | None:
        section = settings.get("hooksConfig")
        return "hooksConfig.enabled: false" if isinstance(section, dict) and section.get("enabled") is False else None

    def refusal(self, moment: Moment, reason: str, payload: Json) -> Json:
        denial = {"decision": "deny", "reason": reason}
        return {**denial, "continue": False, "stopReason": reason} if moment == "tool" else denial


HOOKS = GeminiCliHooks

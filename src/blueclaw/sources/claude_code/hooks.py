"""Claude Code's hooks: which events each version has, what they mean, and how the guard answers them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from blueclaw.record.clock import DAY, MILLISECOND
from blueclaw.record.messages import Json
from blueclaw.sources.claude_code.source import config_folders
from blueclaw.sources.hooks import LONGEST_PATH, EventKind, GuardRequest, HookCall, HookEvent, Hooks, Moment, text_of
from blueclaw.sources.live import INPUT, PERMISSION, QUESTION, stamp

Version = tuple[int, ...]
# Each event that is watched, what it means, and a version that is known to have it. Before 2.1.101, Claude Code
# ignores a whole settings file, permissions and all, for one name that it does not know.
EVENTS: dict[str, tuple[EventKind, Version]] = {
    "SessionStart": ("took_over", ()),
    "UserPromptSubmit": ("prompt", ()),
    "PreToolUse": ("tool_start", ()),
    "PostToolUse": ("tool_end", ()),
    "Notification": ("other", ()),
    "PreCompact": ("compacting", ()),
    "SubagentStop": ("agent_end", ()),
    "Stop": ("responded", ()),
    "SessionEnd": ("closed", (1, 0, 85)),
    "PermissionRequest": ("asking", (2, 0, 45)),
    "SubagentStart": ("agent_start", (2, 0, 45)),
    "PostToolUseFailure": ("tool_end", (2, 1, 101)),
    "PermissionDenied": ("tool_end", (2, 1, 101)),
    "StopFailure": ("failed", (2, 1, 101)),
    "PostToolBatch": ("tools_end", (2, 1, 245)),
    "Interrupt": ("interrupted", (2, 1, 358)),
}
MODEL_SWITCH_SINCE = (2, 1, 358)
# Events that Claude Code is known to have, and that say nothing more about its state.
PASSED_OVER = frozenset(
    "ConfigChange CwdChanged DirectoryAdded Elicitation ElicitationResult FileChanged InstructionsLoaded "
    "MessageDisplay PostCompact PostModelSwitch PreModelSwitch Setup TaskCompleted TaskCreated TeammateIdle "
    "UserPromptExpansion WorktreeCreate WorktreeRemove".split()
)
STARTS: dict[str, EventKind] = {"startup": "started", "compact": "compacted"}
NOTIFICATIONS: dict[str, tuple[EventKind, str]] = {
    "idle_prompt": ("at_prompt", ""),
    "permission_prompt": ("dialog", PERMISSION),
    "elicitation_dialog": ("dialog", INPUT),
    "elicitation_response": ("dialog_end", INPUT),
    "elicitation_complete": ("dialog_end", INPUT),
}
QUESTIONS = {"AskUserQuestion": QUESTION, "ExitPlanMode": "wants its plan approved"}


class ClaudeCodeHooks(Hooks):
    """Commands in `settings.json`, which both watch and guard."""

    program, tried_versions = "claude", ("2.0.76", "2.1.358")
    watch_script = Path(__file__).with_name("hook.sh")
    guarded: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": "model",
        "PostModelSwitch": "model",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "tool",
        "Stop": "answer",
    }

    def settings_file(self, project: bool) -> Path:
        # A project's local settings stay out of its repository, as a path on this machine should.
        return Path.cwd() / ".claude/settings.local.json" if project else config_folders()[0] / "settings.json"

    def installed_version(self) -> str | None:
        return self._version

    def watched(self) -> list[str]:
        return [name for name, (_, since) in EVENTS.items() if self._has(since)]

    def guarded_now(self) -> Mapping[str, Moment]:
        has_switch = self._has(MODEL_SWITCH_SINCE)
        return {name: moment for name, moment in self.guarded.items() if has_switch or name != "PostModelSwitch"}

    def read_call(self, payload: Json, variables: Mapping[str, str], at: int) -> HookCall | None:
        if not (session_id := text_of(payload, "session_id")):
            return None
        name, tool, tasks = text_of(payload, "hook_event_name"), text_of(payload, "tool_name"), "background_tasks"
        kind, asks = _meaning(name, payload, attended=variables.get("ATTENDED") != "0")
        event = HookEvent(
            at,
            kind,
            agent=text_of(payload, "agent_id"),
            prompt_id=text_of(payload, "prompt_id"),
            tool_id=text_of(payload, "tool_use_id"),
            tool=tool or None,
            asks=QUESTIONS.get(tool, asks),
            delegates=tool in ("Agent", "Task"),
            by_hand=payload.get("trigger") == "manual",
            background=_working_agents(payload[tasks]) if isinstance(payload.get(tasks), list) else None,
        )
        window, milliseconds = payload.get("context_window"), payload.get("duration_ms")
        size = window.get("context_window_size") if isinstance(window, dict) else None
        text = payload.get("last_assistant_message") or payload.get("error") or payload.get("message")
        is_duration = kind == "tool_end" and isinstance(milliseconds, int | float) and 0 <= milliseconds < DAY
        return HookCall(
            event=event,
            name=name or "(unnamed)",
            session_id=session_id,
            cwd=text_of(payload, "cwd", LONGEST_PATH) or None,
            path=None if event.agent else text_of(payload, "transcript_path", LONGEST_PATH) or None,
            context_window=size if isinstance(size, int) and 0 < size < 10**12 else None,
            tool_time=round(payload["duration_ms"] * MILLISECOND) if is_duration else None,
            tool_input=payload.get("tool_input"),
            text=text if isinstance(text, str) and not tool else None,
        )

    def read_request(self, payload: Json) -> GuardRequest:
        return super().read_request({"model": payload.get("to_model"), **payload})

    def refusal(self, moment: Moment, reason: str, payload: Json) -> Json:
        if moment != "tool":
            return super().refusal(moment, reason, payload)
        denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"continue": False, "stopReason": reason, "hookSpecificOutput": denial}

    def tell_user(self, moment: Moment, reason: str) -> None:
        # With -p it prints an empty answer and succeeds, so the reason goes to its standard error or its terminal.
        if moment == "tool" and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0":
            for path in (f"/proc/{os.environ.get('CLAUDE_PID')}/fd/2", "/dev/tty"):
                with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "w") as stream:
                    stream.write("".join(filter(str.isprintable, reason)) + "\n")
                    return

    @cached_property
    def _version(self) -> str | None:
        """That of the program, or else that which wrote the latest transcript."""
        import shutil
        import subprocess

        with suppress(OSError, subprocess.SubprocessError):
            if program := shutil.which(self.program):
                said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
                if number := re.search(rb"\d+\.\d+\.\d+", said.stdout):
                    return number[0].decode()
        transcripts = sorted((config_folders()[0] / "projects").glob("*/*.jsonl"), key=lambda path: stamp(path).written)
        for path in reversed(transcripts[-5:]):
            with suppress(OSError), path.open("rb") as file:
                file.seek(max(0, stamp(path).size - 200_000))
                if found := re.findall(rb'"version": ?"(\d+\.\d+\.\d+)","gitBranch"', file.read()):
                    return str(found[-1].decode())
        return None

    def _has(self, since: Version) -> bool:
        """With no Claude Code in sight, the one that is installed later will be new."""
        return self._version is None or tuple(map(int, self._version.split("."))) >= since


def _meaning(name: str, payload: Json, attended: bool) -> tuple[EventKind, str]:
    """Return an event's kind, and why it waits for a person if it does."""
    if name == "SessionStart":
        return STARTS.get(text_of(payload, "source"), "took_over"), ""
    if name == "PermissionRequest":  # with nobody to ask, it is denied at once
        return ("asking", PERMISSION) if attended else ("other", "")
    if name == "Notification":
        words = text_of(payload, "message")  # all that older versions have
        by_words = "permission_prompt" if "permission" in words else "idle_prompt" if "waiting" in words else ""
        return NOTIFICATIONS.get(text_of(payload, "notification_type") or by_words, ("other", ""))
    if name in EVENTS:
        return EVENTS[name][0], ""
    return ("other" if name in PASSED_OVER else "unfamiliar"), ""


def _working_agents(tasks: list[object]) -> tuple[str, ...]:
    """Leave out commands and monitors, which can go on for ever while the conversation waits for its user."""
    running = [task for task in tasks if isinstance(task, dict) and task.get("status") in (None, "running", "pending")]
    agents = [task for task in running if not re.search("shell|bash|monitor", text_of(task, "type"), re.I)]
    return tuple(filter(None, (text_of(task, "id") for task in agents)))


HOOKS = ClaudeCodeHooks

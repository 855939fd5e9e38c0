"""Tells what a person typed from all else that Claude Code writes as a user's message."""

import re
from typing import Literal

from blueclaw.sources.claude_code.tools import INTERRUPT, REFUSAL

Sender = Literal["person", "slash_command", "shell_command", "interrupt", "task", "hook", "shell_output", "nobody"]

# Context that Claude Code, an editor or a front end puts before or after the user's words.
CONTEXT_TAGS = "system-reminder|system[_-]instruction|ide_[a-z_]+|user-prompt-submit-hook|session-start-hook"
OPENING = re.compile(rf"\s*<({CONTEXT_TAGS})>")
CLOSING = re.compile(rf"</({CONTEXT_TAGS})>\Z")
SENDERS: list[tuple[Sender, re.Pattern[str]]] = [
    ("interrupt", re.compile(rf"{re.escape(INTERRUPT)}|{REFUSAL}(proceed with this tool|take this action)")),
    ("slash_command", re.compile(r"<command-")),
    ("shell_command", re.compile(r"<bash-input>")),
    ("shell_output", re.compile(r"<bash-std(out|err)>")),
    (
        "task",
        re.compile(
            r"<((task|bash|agent)-notification|(teammate|agent)-message|ci-monitor-event|github-webhook-activity)[ >]"
            r"|Another Claude session sent a message"
        ),
    ),
    (
        "hook",
        re.compile(
            r"<[a-z-]+-hook>|Operation (stopped|blocked) by hook"
            r"|((Subagent)?Stop|P(re|ost)ToolUse\w*|UserPromptSubmit|SessionStart|TaskCompleted|TeammateIdle)(:\S+)? "
            r"(hook (feedback|(blocking )?error|stopped|success|additional context)|operation (feedback|blocked)|\[)"
        ),
    ),
    (
        "nobody",
        re.compile(
            r"<local-command-|Caveat: The messages below|(Tool loaded\.|Unknown (skill|slash command): \S+)\Z"
            r"|This session is being continued from a previous conversation"
        ),
    ),
]


def classified(text: str) -> tuple[Sender, str]:
    """Return who a block of text is from, and the text without the context that was put around it."""
    start, end = 0, len(text.rstrip())
    while (tag := OPENING.match(text, start)) and (closed := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        start = closed + len(tag[1]) + 3
    while (tag := CLOSING.search(text, max(start, end - 40), end)) and (
        opened := text.rfind(f"<{tag[1]}>", start, end)
    ) >= 0:
        end = opened
        while end > start and text[end - 1].isspace():
            end -= 1
    words = text[start:end].strip()
    if not words:
        # A front end's instructions alone stand for a prompt that has only an attachment.
        instructions = re.findall(r"(?s)<system[_-]instruction>(.*?)</system[_-]instruction>", text[-20_000:])
        return ("person", instructions[-1].strip()) if instructions else ("nobody", "")
    return next((sender for sender, pattern in SENDERS if pattern.match(words)), "person"), words


def slash_command(text: str) -> str:
    """Return a slash command as it was typed."""
    return " ".join(
        found[2].strip() for found in re.finditer(r"(?s)<command-(name|args)>(.*?)</command-\1>", text[:20_000])
    ).strip()


def assignment(text: str) -> str:
    """Return the words of a teammate's message, or nothing for any other text."""
    found = re.match(r"(?s)<teammate-message[^>]*>(.*?)</teammate-message>", text)
    return found[1].strip() if found else ""


def untagged(text: str) -> str:
    """Return a `!` command, or its output, without the tags around it."""
    return re.sub(r"</?bash-(input|stdout|stderr)>", "", text.replace("</bash-stdout>", "\n")).strip()

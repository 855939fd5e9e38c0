"""What a tool does, as far as its name and input tell."""

import re
import shlex
from functools import lru_cache

from blueclaw.record.run import Step

SHELL_WORDS = frozenset("bash shell sh zsh terminal powershell exec cmd command".split())
EDITOR_WORDS = frozenset("edit editor write patch replace".split())
READING_WORDS = frozenset(
    "get list search find read view show fetch lookup look query check describe grep glob ls calculate retrieve "
    "count status recall inspect".split()
)
MUSING_WORDS = frozenset("think thinking todo todowrite todos plan".split())
DELEGATES = frozenset("task agent spawn_agent subagent delegate workflow dispatch_agent".split())
BLANKS = frozenset({"[removed]", "[redacted]", "<redacted>", "[omitted]", "__redacted__", "<elided>"})


@lru_cache(1024)
def name_words(tool_name: str) -> tuple[str, ...]:
    """`mcp__mail__sendDraft` is `mcp mail send draft`."""
    return tuple(word.lower() for word in re.findall(r"[eE]2[eE]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool_name[:200]))


@lru_cache(1024)
def only_reads(tool_name: str) -> bool:
    words = name_words(tool_name.rpartition("__")[2])
    return not READING_WORDS.isdisjoint(words[:1] + words[-1:]) and words[0] not in ("update", "set", "create", "send")


@lru_cache(1024)
def only_muses(tool_name: str) -> bool:
    """It keeps the agent's own notes, and touches nothing else."""
    words = name_words(tool_name)
    if "plan" in words:
        return words == ("update", "plan") or "mode" in words
    return not MUSING_WORDS.isdisjoint(words) or tool_name in ("TaskCreate", "TaskUpdate")


def is_blank(text: str | None) -> bool:
    """The source kept it out of the record."""
    return text is None or (len(text) < 16 and text.lower() in BLANKS)


def has_no_content(step: Step) -> bool:
    return not step.input and step.output is None


def never_started(step: Step) -> bool:
    """Claude Code calls off the calls that were made beside one that fails."""
    return (step.output or "").startswith(("<tool_use_error>Sibling", "<tool_use_error>Cancelled"))


def script_of(step: Step) -> str | None:
    """The shell script that a step ran."""
    given, words = step.input, name_words(step.tool_name)
    if not EDITOR_WORDS.isdisjoint(words):
        return None
    script = given.get("command") or given.get("cmd") or given.get("full_command") or given.get("CommandLine")
    if not script and not SHELL_WORDS.isdisjoint(words):
        script = given.get("input") or given.get("script") or given.get("commands")
        if isinstance(script, str) and "tools." in script:  # Codex's scripts call the shell from JavaScript
            calls = re.findall(r'\bcmd"?: ?"((?:\\.|[^"\\])*+)"', script[:100_000])
            script = "\n".join(call.replace("\\n", "\n").replace('\\"', '"') for call in calls) or script
    if not script:
        return None
    if isinstance(script, list):
        return "\n".join(map(str, script)) if "commands" in given else shlex.join(map(str, script))
    return script if isinstance(script, str) and not is_blank(script) else None

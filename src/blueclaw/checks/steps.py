"""What a step is for. Its source says so where it knows the tool; for other steps, the tool's name and input tell."""

import re
import shlex
from functools import lru_cache

from blueclaw.record.events import StepKind
from blueclaw.record.run import Step

# The words in a tool's name that tell its kind. The first kind with such a word is taken.
NAMED: dict[StepKind, frozenset[str]] = {
    "task_output": frozenset({"output", "stdin"}),
    "notes": frozenset("think thinking todo todos".split()),
    "edit": frozenset("edit editor write patch replace".split()),
    "command": frozenset("bash shell sh zsh terminal powershell exec cmd command".split()),
}
DELEGATES = frozenset("task agent spawn_agent subagent delegate workflow dispatch_agent".split())
READING_WORDS = frozenset(
    "get list search find read view show fetch lookup look query check describe grep glob ls calculate retrieve "
    "count status recall inspect".split()
)
SCRIPT_KEYS = ("command", "cmd", "full_command", "CommandLine")
BLANKS = frozenset({"[removed]", "[redacted]", "<redacted>", "[omitted]", "__redacted__", "<elided>"})


@lru_cache(1024)
def name_words(name: str) -> tuple[str, ...]:
    """Split a name into its words: `mcp__mail__sendDraft` is `mcp mail send draft`."""
    return tuple(word.lower() for word in re.findall(r"[eE]2[eE]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[:200]))


def kind_of(step: Step) -> StepKind:
    """The step's kind, as its source gives it or as its tool's name suggests."""
    return step.kind or _kind_by_name(step.tool_name)


def only_reads(step: Step) -> bool:
    """Whether the tool looks something up and changes nothing."""
    return kind_of(step) in ("read", "task_output")


@lru_cache(1024)
def _kind_by_name(tool_name: str) -> StepKind:
    name = tool_name.rpartition("__")[2]
    words = name_words(name)
    if name.lower() in DELEGATES:
        return "subagent"
    if kind := next((kind for kind, telling in NAMED.items() if not telling.isdisjoint(words)), None):
        return kind
    reads = not READING_WORDS.isdisjoint(words[:1] + words[-1:]) and words[0] not in ("update", "set", "create", "send")
    return "read" if reads else "other"


def script_of(step: Step) -> str | None:
    """The shell script that a step ran, if it ran one and the record holds it."""
    script: object = step.command
    if script is None and step.kind in (None, "other") and kind_of(step) != "edit":
        given = step.input
        keys: tuple[str, ...] = SCRIPT_KEYS
        if kind_of(step) == "command" or str(given.get("language")) in ("shell", "bash", "sh"):
            keys += ("input", "script", "commands", "code")
        script = next((given[key] for key in keys if given.get(key)), None)
        if isinstance(script, list):
            script = "\n".join(map(str, script)) if "commands" in given else shlex.join(map(str, script))
    return script if isinstance(script, str) and script and not is_blank(script) else None


def is_blank(text: str | None) -> bool:
    """Whether the source kept this text out of the record."""
    return text is None or (len(text) < 16 and text.lower() in BLANKS)


def has_no_content(step: Step) -> bool:
    """Whether the record holds neither the step's input nor its output."""
    return not step.input and step.command is None and step.output is None

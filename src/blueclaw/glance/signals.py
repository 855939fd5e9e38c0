"""What can be observed of a conversation from outside it."""

from typing import Any, Literal

from msgspec import Struct

from blueclaw.record.events import RunStatus
from blueclaw.record.redaction import Redactor

LONGEST_SUBJECT, LONGEST_SEARCHED = 200, 20_000
TELLING_ARGUMENTS = "question command cmd file_path path url query pattern plan description".split()
# Tools that are a dialog in themselves.
QUESTIONS = {
    "AskUserQuestion": "asks a question",
    "request_user_input": "asks a question",
    "ExitPlanMode": "wants its plan approved",
}
PERMISSION = "needs permission"


class Tool(Struct, frozen=True, omit_defaults=True):
    """A call that has no result yet."""

    id: str
    name: str | None
    subject: str
    start: int
    agent: str = ""  # empty for the main conversation
    asks: str = ""  # why it waits for a person, if it does


class HookEvent(Struct, frozen=True, omit_defaults=True):
    at: int
    name: str
    kind: str = ""  # the event's source, reason, trigger or type
    agent: str = ""
    prompt_id: str = ""
    tool_id: str = ""
    tool: str | None = None
    subject: str = ""
    background: tuple[str, ...] | None = None  # the agents that go on working after a Stop


class Entry(Struct, frozen=True, omit_defaults=True):
    """A process's own notice of its conversation, as in Claude Code's registry."""

    written: int
    started: int
    changed: int  # when the status last did
    status: str | None = None
    waiting_for: str | None = None
    prompted: bool = False


class Tail(Struct, omit_defaults=True):
    """How a transcript or a record stands."""

    status: RunStatus | None = None  # of the latest turn
    sure: bool = True  # older transcripts do not tell a last reply from one that a tool call will follow
    began: int = 0
    progressed: int = 0  # the main conversation's latest message
    heard: int = 0  # the latest write to any of its files
    compacted: int = 0  # by hand, since the latest turn
    retrying: bool = False
    tools: dict[str, Tool] = {}
    approved: list[str] = []  # tool calls that are known to be under way
    finished: list[str] = []  # the latest to have results, and the latest subagents to end
    goal: str = ""
    said: str = ""
    cwd: str | None = None
    model_id: str | None = None
    context_tokens: int | None = None
    context_window: int | None = None
    cost: float | None = 0.0
    known_cost: float = 0
    alarms: dict[str, int] = {}
    counting: bool = False


class Child(Struct, frozen=True):
    started: int
    command: str


ProcessStatus = Literal["alive", "suspended", "gone", "unchecked"]


class Signals(Struct, frozen=True, kw_only=True):
    process: ProcessStatus
    children: tuple[Child, ...] = ()
    hooks: tuple[HookEvent, ...] = ()
    entry: Entry | None = None
    withdrawn: bool = False  # the process has taken its entry back, or gone on to another conversation
    tail: Tail
    started: int = 0  # when this process took the conversation up
    unreadable: bool = False


def excerpt(text: str, redactor: Redactor) -> str:
    """Redacted before it is cut, since half a secret no longer looks like one."""
    return " ".join(redactor.text(text[:LONGEST_SEARCHED]).split())[:LONGEST_SUBJECT] if text else ""


def subject_of(given: Any, redactor: Redactor) -> str:
    """The one argument of a tool call that says most about it."""
    if not isinstance(given, dict):
        return ""
    if isinstance(questions := given.get("questions"), list) and questions and isinstance(questions[0], dict):
        given = questions[0]
    for name in (*TELLING_ARGUMENTS, *given):
        value = given.get(name)
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            value = " ".join(value)
        if value and isinstance(value, str):
            return excerpt(next(iter(redactor({name: value[:LONGEST_SEARCHED]}).values())), redactor)
    return ""

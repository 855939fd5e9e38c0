"""What can be observed of a conversation from outside it."""

from typing import Any, Literal

from msgspec import Struct

from blueclaw.processes import Child
from blueclaw.record.events import RunStatus
from blueclaw.record.redaction import Redactor
from blueclaw.sources.hooks import HookEvent
from blueclaw.sources.live import Registration

LONGEST_SUBJECT, LONGEST_SEARCHED = 200, 20_000
TELLING_ARGUMENTS = "question command cmd file_path path url query pattern plan description".split()
ProcessStatus = Literal["alive", "suspended", "gone", "unchecked"]


class OpenTool(Struct, frozen=True, omit_defaults=True):
    """A tool call that has no result yet."""

    id: str
    name: str | None
    subject: str
    start: int
    agent: str = ""  # empty for the main conversation
    asks: str = ""  # why it waits for a person, if it does
    delegates: bool = False  # it runs a subagent


class Activity(Struct, omit_defaults=True):
    """How a conversation stands by its runs."""

    status: RunStatus | None = None  # of the latest run
    run_key: str | None = None  # of that run, if it is another agent's
    sure: bool = True  # older histories do not tell a last reply from one that a tool call will follow
    began: int = 0
    progressed: int = 0  # the main conversation's latest message
    heard: int = 0  # the latest write to any of its files
    compacted: int = 0  # by hand, since the latest run
    retrying: bool = False
    tools: dict[str, OpenTool] = {}
    approved: list[str] = []  # tool calls that are known to be under way
    finished: list[str] = []  # the latest tool calls to have results, and the subagents that have ended
    goal: str = ""
    said: str = ""  # the answer or the error
    question: str = ""  # that the answer ends with
    cwd: str | None = None
    title: str | None = None
    branch: str | None = None
    model_id: str | None = None
    context_tokens: int | None = None
    context_window: int | None = None
    cost: float | None = 0.0
    known_cost: float = 0
    alarms: dict[str, int] = {}
    loop: str = ""  # describes the loop that it is in
    repeated: set[str] = set()  # the calls of that loop
    counting: bool = False  # its history is not all read yet


class Signals(Struct, frozen=True, kw_only=True):
    """All that a conversation's state is worked out from."""

    process: ProcessStatus
    activity: Activity
    children: tuple[Child, ...] = ()
    hooks: tuple[HookEvent, ...] = ()
    registration: Registration | None = None
    withdrawn: bool = False  # the process has removed its registration, or gone on to another conversation
    started: int = 0  # when this process took the conversation up
    unreadable: bool = False


def excerpt(text: str, redactor: Redactor) -> str:
    """Return the start of a text on one line. It is redacted first, since half a secret no longer looks like one."""
    return " ".join(redactor.text(text[:LONGEST_SEARCHED]).split())[:LONGEST_SUBJECT] if text else ""


def subject_of(given: Any, redactor: Redactor) -> str:
    """Return the one argument of a tool call that says most about it."""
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

"""A conversation as the glance shows it."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import Time

State = Literal["blocked", "failed", "dead", "responded", "stale", "unknown", "working", "idle", "ended"]
GONE: tuple[State, ...] = ("dead", "ended")


class Session(Struct, frozen=True, kw_only=True, omit_defaults=True):
    session_id: str
    agent: str  # the source of its runs
    state: State
    since: Time
    reason: str = ""  # our words about the state, never the conversation's
    tool: str | None = None  # the one that runs, or waits for a person
    tool_since: Time | None = None
    subject: str = ""  # content: the tool's argument, the question, the answer or the error
    goal: str = ""  # content: the latest prompt
    alarms: dict[str, int] = {}  # the audit's marks on the latest turn
    cwd: str | None = None
    pid: int | None = None
    tty: str | None = None
    host: str | None = None  # None for this machine
    model_id: str | None = None
    cost: float | None = None
    known_cost: float = 0
    counting: bool = False  # the transcript is not all read yet, so the cost and alarms are to come
    context_tokens: int | None = None
    context_window: int | None = None

    @property
    def key(self) -> str:
        """One conversation can be open in two terminals."""
        return f"{self.host or ''}:{self.session_id}:{self.pid}"

    def without_content(self) -> Self:
        return replace(self, subject="", goal="")

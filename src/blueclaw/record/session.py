"""A conversation as the glance shows it."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.record.events import Time

State = Literal["blocked", "failed", "dead", "responded", "stale", "unknown", "working", "idle", "ended"]
GONE: tuple[State, ...] = ("dead", "ended")
DOUBTS = {"contradicted", "unsupported", "outdated", "tampering"}  # the marks of alarms about an answer


class Session(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One conversation in one process, at one moment."""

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
    title: str | None = None  # content
    asks: bool = False  # the answer ends with a question, which is the subject
    interrupted: bool = False  # by the user
    seen: bool = False  # `jump` has gone there since it entered this state
    branch: str | None = None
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
        """Tells it from all others, also from the same conversation in another terminal."""
        return f"{self.host or ''}:{self.session_id}:{self.pid}"

    @property
    def indicator(self) -> str:
        """The state, or a more exact word where the state alone would mislead."""
        if self.state == "working" and "loop" in self.alarms:
            return "looping"
        if self.state == "responded" and DOUBTS & self.alarms.keys():
            return "doubted"
        return "asking" if self.asks else self.state

    def without_content(self) -> Self:
        """Return a copy that holds none of the conversation's words."""
        return replace(self, subject="", goal="", title=None)

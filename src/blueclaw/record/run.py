"""A run, as the fold of its events presents it."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct, field

from blueclaw.record.events import (
    MAIN_PURPOSE,
    Acknowledged,
    Compacted,
    Context,
    ErrorClass,
    FileChange,
    Kind,
    Noted,
    Route,
    RunStarted,
    RunStatus,
    Span,
    StepKind,
    StepStatus,
)
from blueclaw.record.findings import Audit
from blueclaw.record.messages import Block, Image, Json, Message
from blueclaw.record.usage import Rates, Usage


class ConversationKey(Struct, frozen=True):
    """Names one conversation. A session id alone does not: two bots can each have a session "1"."""

    source: str
    owner: str
    session_id: str

    def __str__(self) -> str:
        """The long form of its id, which a person can type where the session id is not enough."""
        source, owner = (name.replace("%", "%25").replace("/", "%2F") for name in (self.source, self.owner))
        return f"{source}/{owner}/{self.session_id}"

    @classmethod
    def parse(cls, text: str) -> ConversationKey | None:
        """Read the long form."""
        parts = text.split("/", 2)
        if len(parts) < 3:
            return None
        source, owner = (name.replace("%2F", "/").replace("%25", "%") for name in parts[:2])
        return cls(source, owner, parts[2])


class _Period(Struct, kw_only=True):
    start: int
    end: int | None
    timed: bool = True

    @property
    def duration(self) -> int | None:
        """In microseconds. None until it ends, and where the source has no clock."""
        return max(0, self.end - self.start) if self.timed and self.end is not None else None


class Approval(_Period, kw_only=True):
    """A request for leave, with its answer if one came."""

    id: str
    step: str | None
    need: str
    subject: str
    granted: bool | None
    by: str | None


class Step(_Period, kw_only=True):
    """A tool call. The time from `start` to `end` can include waits, which `duration` leaves out."""

    id: str
    index: int
    tool_name: str
    input: Json
    status: StepStatus
    output: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None
    kind: StepKind | None = None
    command: str | None = None
    paths: tuple[str, ...] = ()
    task: str | None = None
    exit_code: int | None = None
    background_task: str | None = None
    output_file: str | None = None
    tool_time: int | None = None  # how long the tool itself ran; None where that cannot be told
    waiting: int = 0  # for a person: the whole of a question, or the step's approvals
    images: tuple[Image, ...] = ()
    sandbox: str | None = None
    changes: tuple[FileChange, ...] = ()
    changes_partial: bool = False
    dropped_bytes: int = 0
    recorded: bool = False
    call: str | None = None
    parent: str | None = None

    @property
    def duration(self) -> int | None:
        """The tool's own time."""
        return self.tool_time

    @property
    def may_have_succeeded(self) -> bool:
        """It ran to its end, and its status shows no failure."""
        return self.status in ("success", "unknown")


class ModelCall(_Period, kw_only=True):
    """One request to a model, with its reply and cost."""

    id: str
    index: int
    model_id: str | None
    provider: str | None
    purpose: str
    effort: str | None
    route: Route | None
    route_reason: str | None
    context: str | None
    parent: str | None
    masked_tokens: int = 0
    reply: tuple[Block, ...] = ()
    stop_reason: str | None = None
    error: str | None = None
    error_class: ErrorClass | None = None
    usage: Usage | None = None
    context_tokens: int | None = None  # the size of the request, also for a reply that nobody paid for
    context_window: int | None = None
    cost: float | None = None  # None where it is unknown, or known only in part
    known_cost: float = 0  # what it cost at least
    usage_partial: bool = False
    rates: Rates | None = None
    saved_by_cache: float = 0
    saved_by_masking: float = 0
    recorded: bool = False

    @property
    def is_main(self) -> bool:
        """Neither a side call nor a subagent's."""
        return self.purpose == MAIN_PURPOSE and not self.parent

    @property
    def is_turn(self) -> bool:
        """A reply that became part of the conversation."""
        return self.is_main and self.end is not None and not self.error


class Summary(_Period, kw_only=True, omit_defaults=True):
    """What a list shows of a run."""

    run_id: str
    session_id: str | None
    source: str
    kind: Kind
    goal: str
    model_id: str | None
    project: str | None
    parent_run_id: str | None
    status: RunStatus
    step_count: int
    failed_steps: int
    call_count: int
    usage: Usage | None
    total_tokens: int | None
    total_cost: float | None  # None as soon as one call's cost is unknown
    known_cost: float
    alarms: dict[str, int] = {}  # how many findings of each kind call for attention
    owner: str | None = None
    repository: str | None = None
    branch: str | None = None
    title: str | None = None  # of the conversation

    @property
    def conversation(self) -> ConversationKey | None:
        """The conversation that the run is a turn of."""
        return ConversationKey(self.source, self.owner or "", self.session_id) if self.session_id else None


class Audited(Struct):
    """A run's summary with its findings."""

    summary: Summary
    audit: Audit
    acks: dict[str, Acknowledged]


class Run(Struct, kw_only=True):
    """One prompt through to its stop."""

    summary: Summary
    started: RunStarted
    last_seen: int
    answer: str | None
    error: str | None
    steps: list[Step]
    calls: list[ModelCall]
    approvals: list[Approval]
    compactions: list[Compacted]
    notes: list[Noted]
    spans: list[Span]
    contexts: dict[str, Context]  # in order of time
    audit: Audit = field(default_factory=Audit)
    acks: dict[str, Acknowledged] = {}  # by the finding's id
    was_pushed: bool = False
    is_bare: bool = False  # pushed without its content

    def set_audit(self, audit: Audit) -> None:
        """Attach an audit, and count its alarms in the summary."""
        self.audit = audit
        self.summary.alarms = dict(Counter(finding.mark for finding in audit.findings if finding.is_alarm))

    def messages(self, context_id: str | None) -> list[Message] | None:
        """What a model was sent, or None where the record does not hold all of it."""
        chain: dict[str, Context] = {}
        while context_id is not None:
            if context_id in chain or context_id not in self.contexts:
                return None
            chain[context_id] = self.contexts[context_id]
            context_id = chain[context_id].base
        messages: list[Message] = []
        for context in reversed(chain.values()):
            messages[context.keep :] = context.added
        return messages or None

    def call_of(self, step: Step) -> ModelCall | None:
        """The model call that asked for this step."""
        return next((call for call in self.calls if call.id == step.call), None)


class Difference(Struct):
    """Where a rebuilt request parts from the one that was sent."""

    call: int
    message: int | None = None
    recorded: Message | None = None
    rebuilt: Message | None = None
    never_made: str | None = None

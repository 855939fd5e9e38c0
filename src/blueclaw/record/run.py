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
from blueclaw.record.messages import Block, Json, Message
from blueclaw.record.usage import Usage


class _Period(Struct, kw_only=True):
    start: int
    end: int | None
    timed: bool = True

    @property
    def duration(self) -> int | None:
        return max(0, self.end - self.start) if self.timed and self.end is not None else None


class Approval(_Period, kw_only=True):
    id: str
    step: str | None
    need: str
    subject: str
    granted: bool | None
    by: str | None


class Step(_Period, kw_only=True):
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
    tool_time: int | None = None
    sandbox: str | None = None
    changes: tuple[FileChange, ...] = ()
    changes_partial: bool = False
    dropped_bytes: int = 0
    recorded: bool = False
    call: str | None = None
    parent: str | None = None


class ModelCall(_Period, kw_only=True):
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
    cost: float | None = None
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


class Audited(Struct):
    summary: Summary
    audit: Audit
    acks: dict[str, Acknowledged]


class Run(Struct, kw_only=True):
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
        return next((call for call in self.calls if call.id == step.call), None)


class Difference(Struct):
    """Where a rebuilt request parts from the one that was sent."""

    call: int
    message: int | None = None
    recorded: Message | None = None
    rebuilt: Message | None = None
    never_made: str | None = None

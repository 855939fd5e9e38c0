"""What `blueclaw push` sends, and what is left of a run when its content stays behind."""

from functools import cache
from typing import Annotated, Any

from msgspec import NODEFAULT, Meta, Struct, field
from msgspec.structs import fields, replace

from blueclaw.record import events
from blueclaw.record.events import Event
from blueclaw.record.findings import CLAIM, Audit, Finding
from blueclaw.record.session import Session

MEDIA_TYPE = "application/msgpack"
WITHHELD = "(not pushed)"
# Only what is listed leaves the machine, so a field that is added later stays behind. Words that a person or a
# model chose stay too: a branch, a title, a command, a path, a diff or a summary.
METADATA: dict[type, str] = {
    events.RunStarted: "source session_id kind run_id model_id provider project repository worktree"
    " parent_run_id timed",
    events.RunEnded: "status reported_tokens reported_cost",
    events.CallStarted: "purpose model_id provider effort route masked_tokens parent",
    events.CallEnded: "model_id provider served_model alias stop_reason error_class usage cache_write_1h_tokens"
    " usage_partial context_window web_searches variant rates reported_cost recorded",
    events.StepStarted: "tool_name call parent kind time_limit inferred",
    events.StepEnded: "status error_class exit_code tool_time sandbox recorded inferred",
    events.ApprovalAsked: "step need",
    events.ApprovalDecided: "granted by",
    events.Compacted: "strategy tokens_before tokens_after",
    events.Noted: "name",
    events.Alias: "replaces",
    events.Span: "parent end is_agent remote_parent source session_id",
    events.Acknowledged: "who",
}
COMMON = "at id part rank shared reader"
MARKED_IF_PRESENT = ("goal", "error", "route_reason", "subject")


class PushedRun(Struct):
    """Some of one run's events."""

    key: str
    run_id: str
    hashes: list[Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]]  # of every key that the run is known by
    events: Annotated[list[Event], Meta(min_length=1)]
    continues: bool = False  # an earlier push sent its beginning


class Push(Struct):
    """One request: runs, or the state of the host's conversations."""

    host: Annotated[str, Meta(min_length=1, max_length=255)]
    runs: list[PushedRun] = field(default_factory=list, name="parcels")  # as released clients name it
    sessions: list[Session] | None = None


def bare(event: Event) -> Event | None:
    """Return an event without its content, or None if it is nothing but content."""
    if type(event) not in METADATA:
        return None
    blanks, marked = _content_of(type(event))
    for name in marked:
        if getattr(event, name):
            blanks = blanks | {name: WITHHELD}
    return replace(event, **blanks)


@cache
def _content_of(kind: type[Event]) -> tuple[dict[str, Any], list[str]]:
    """The empty value of each field that stays behind, and the fields of which it is only told that they are set."""
    sent = f"{COMMON} {METADATA[kind]}".split()
    marked = [name for name in MARKED_IF_PRESENT if name in kind.__struct_fields__]
    blanks = {
        each.name: each.default if each.default_factory is NODEFAULT else each.default_factory()
        for each in fields(kind)
        if each.name not in sent + marked
    }
    return blanks | {"bare": True}, marked


def bare_audit(audit: Audit) -> Audit:
    """Return an audit without its findings' messages and sentences, which quote the run."""

    def bare_finding(finding: Finding) -> Finding:
        about = f"A claim ({finding.subject or 'unread'}) whose words" if finding.check == CLAIM else "Its details"
        return replace(finding, message=f"{about} were not pushed.", sentence=None)

    return replace(audit, findings=[*map(bare_finding, audit.findings)])

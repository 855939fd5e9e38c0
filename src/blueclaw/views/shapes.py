"""The JSON shapes of runs, steps and model calls, which every view builds on."""

from typing import TypedDict

from msgspec import to_builtins

from blueclaw.checks.contract import all_findings
from blueclaw.checks.terms import Contract
from blueclaw.record.challenge import challenge_in
from blueclaw.record.clock import MILLISECOND, iso
from blueclaw.record.events import Compacted, ErrorClass, FileChange, Kind, Route, RunStatus, StepKind, StepStatus
from blueclaw.record.messages import Json, Thinking, text_of
from blueclaw.record.run import Approval, ModelCall, Run, Step, Summary
from blueclaw.record.usage import Usage
from blueclaw.views.audit import FindingShape, finding_shapes
from blueclaw.views.step_detail import step_detail


class PeriodShape(TypedDict):
    """When something began and ended. The times are ISO 8601, in UTC."""

    start_time: str
    end_time: str | None
    duration_ms: int | None


class UsageShape(TypedDict):
    """The four kinds of token, which do not overlap."""

    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int


class SummaryShape(PeriodShape):
    """A run as a list shows it."""

    run_id: str
    session_id: str | None
    source: str
    kind: Kind
    goal: str
    model_id: str | None
    status: RunStatus
    step_count: int
    failed_steps: int
    model_call_count: int
    usage: UsageShape | None
    total_tokens: int | None
    total_cost: float | None  # None where `known_cost` is only a lower bound
    known_cost: float
    project: str | None
    repository: str | None
    branch: str | None
    title: str | None  # of the conversation
    parent_run_id: str | None
    owner: str | None
    alarms: dict[str, int]


class ApprovalShape(PeriodShape):
    """A request for approval. `granted` is None until it is answered."""

    need: str
    subject: str
    granted: bool | None
    by: str | None


class FileShape(TypedDict):
    """What one step did to one file."""

    path: str
    change: str
    sha256: str | None
    diff: str | None


class ImageShape(TypedDict):
    """A picture, with its data in base64."""

    media_type: str
    data: str


class StepShape(PeriodShape):
    """A tool call, with its whole input and output. `duration_ms` is the tool's own time."""

    index: int
    id: str
    tool_name: str
    kind: StepKind | None
    detail: str  # one line that tells it from other steps
    status: StepStatus
    waiting_ms: int  # for a person
    input: Json
    output: str
    images: list[ImageShape]
    error: str | None
    error_class: ErrorClass | None
    exit_code: int | None
    sandbox: str | None
    files: list[FileShape]
    files_partial: bool
    dropped_bytes: int
    approvals: list[ApprovalShape]
    recorded: bool
    model_call: int | None
    parent_step: int | None


class CallShape(PeriodShape):
    """A model call, with its reply."""

    index: int
    model_id: str | None
    provider: str | None
    purpose: str
    effort: str | None
    route: Route | None
    route_reason: str | None
    stop_reason: str | None
    usage: UsageShape | None
    cost: float | None  # None where `known_cost` is only a lower bound
    known_cost: float
    text: str
    thinking: str
    error: str | None
    error_class: ErrorClass | None
    recorded: bool
    parent_step: int | None


class CompactionShape(TypedDict):
    """A shortening of the context."""

    time: str
    strategy: str
    reason: str | None
    tokens_before: int | None
    tokens_after: int | None
    summary: str | None


class SpanShape(TypedDict):
    """A named piece of work that is neither a step nor a model call."""

    id: str
    parent: str | None
    name: str
    start_time: str
    end_time: str | None
    attributes: Json


class NoteShape(TypedDict):
    """Anything else that was recorded, such as a warning or what a person typed in mid-run."""

    time: str
    name: str
    message: str | None
    attributes: Json


class WaitShape(TypedDict):
    """What a run is waiting for a person to do."""

    step: int | None
    subject: str


class OverviewShape(SummaryShape):
    """A run without its steps and model calls."""

    workspace: str | None
    attributes: Json
    answer: str | None
    first_answer: str | None  # the one that the audit sent back
    error: str | None
    findings: list[FindingShape]
    compactions: list[CompactionShape]
    spans: list[SpanShape]
    notes: list[NoteShape]


class RunShape(OverviewShape):
    """A whole run, as `trace show --json` prints it."""

    steps: list[StepShape]
    model_calls: list[CallShape]


def milliseconds(microseconds: float | None) -> float | None:
    """Convert a length of time from the record's unit to that of the shapes."""
    return None if microseconds is None else round(microseconds / MILLISECOND, 3)


def time_text(moment: int) -> str:
    """Write a moment that is known as ISO 8601."""
    return iso(moment) or ""


def whole_milliseconds(microseconds: int | None) -> int | None:
    """Convert a length of time to a shape's `duration_ms`."""
    return None if microseconds is None else round(microseconds / MILLISECOND)


def _period(span: Summary | Step | ModelCall | Approval) -> PeriodShape:
    return {
        "start_time": time_text(span.start),
        "end_time": iso(span.end),
        "duration_ms": whole_milliseconds(span.duration),
    }


def usage_shape(usage: Usage | None) -> UsageShape | None:
    """Shape token counts, where they are known."""
    if usage is None:
        return None
    return {
        "input_tokens": usage.input_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
    }


def summary_shape(summary: Summary) -> SummaryShape:
    """Shape a run for a list."""
    return {
        "run_id": summary.run_id,
        "session_id": summary.session_id,
        "source": summary.source,
        "kind": summary.kind,
        "goal": summary.goal,
        "model_id": summary.model_id,
        "status": summary.status,
        **_period(summary),
        "step_count": summary.step_count,
        "failed_steps": summary.failed_steps,
        "model_call_count": summary.call_count,
        "usage": usage_shape(summary.usage),
        "total_tokens": summary.total_tokens,
        "total_cost": summary.total_cost,
        "known_cost": summary.known_cost,
        "project": summary.project,
        "repository": summary.repository,
        "branch": summary.branch,
        "title": summary.title,
        "parent_run_id": summary.parent_run_id,
        "owner": summary.owner,
        "alarms": summary.alarms,
    }


def _file_shape(change: FileChange) -> FileShape:
    return {"path": change.path, "change": change.change, "sha256": change.sha256, "diff": change.diff}


def _approval_shape(asked: Approval) -> ApprovalShape:
    return {"need": asked.need, "subject": asked.subject, "granted": asked.granted, "by": asked.by, **_period(asked)}


def step_shapes(run: Run, only: list[Step] | None = None) -> list[StepShape]:
    """Shape a run's steps, or `only` some of them."""
    calls, steps = index_by_id(run.calls), index_by_id(run.steps)
    approvals: dict[str | None, list[ApprovalShape]] = {}
    for asked in run.approvals:
        approvals.setdefault(asked.step, []).append(_approval_shape(asked))
    return [
        {
            "index": step.index,
            "id": step.id,
            "tool_name": step.tool_name,
            "kind": step.kind,
            "detail": step_detail(step, run),
            "status": step.status,
            **_period(step),
            "waiting_ms": round(step.waiting / MILLISECOND),
            "input": step.input,
            "output": step.output or "",
            "images": [{"media_type": image.media_type, "data": image.data} for image in step.images],
            "error": step.error,
            "error_class": step.error_class,
            "exit_code": step.exit_code,
            "sandbox": step.sandbox,
            "files": [_file_shape(change) for change in step.changes],
            "files_partial": step.changes_partial,
            "dropped_bytes": step.dropped_bytes,
            "approvals": approvals.get(step.id, []),
            "recorded": step.recorded,
            "model_call": calls.get(step.call),
            "parent_step": steps.get(step.parent),
        }
        for step in only or run.steps
    ]


def call_shapes(run: Run, only: list[ModelCall] | None = None) -> list[CallShape]:
    """Shape a run's model calls, or `only` some of them."""
    steps = index_by_id(run.steps)
    return [
        {
            "index": call.index,
            "model_id": call.model_id,
            "provider": call.provider,
            "purpose": call.purpose,
            "effort": call.effort,
            "route": call.route,
            "route_reason": call.route_reason,
            "stop_reason": call.stop_reason,
            **_period(call),
            "usage": usage_shape(call.usage),
            "cost": None if call.cost is None else round(call.cost, 10),
            "known_cost": round(call.known_cost, 10),
            "text": text_of(call.reply),
            "thinking": thinking_of(call),
            "error": call.error,
            "error_class": call.error_class,
            "recorded": call.recorded,
            "parent_step": steps.get(call.parent),
        }
        for call in only or run.calls
    ]


def thinking_of(call: ModelCall) -> str:
    """Return the reasoning in a reply, as far as a person can read it."""
    return "\n\n".join(block.text for block in call.reply if isinstance(block, Thinking) and not block.encrypted)


def compaction_shape(event: Compacted) -> CompactionShape:
    """Shape a compaction."""
    return {
        "time": time_text(event.at),
        "strategy": event.strategy,
        "reason": event.reason,
        "tokens_before": event.tokens_before,
        "tokens_after": event.tokens_after,
        "summary": event.summary,
    }


def wait_shape(run: Run) -> WaitShape | None:
    """Shape the approval or the question that a run is waiting on now, if there is one."""
    if run.summary.status != "running":
        return None
    for asked in run.approvals:
        if asked.end is None:
            return {"step": index_by_id(run.steps).get(asked.step), "subject": f"{asked.need}: {asked.subject}"}
    for step in run.steps:
        if step.kind == "question" and step.end is None:
            return {"step": step.index, "subject": step_detail(step, run)}
    return None


def findings_of(run: Run, contract: Contract | None = None) -> list[FindingShape]:
    """Shape all that the audit and the contract say about a run."""
    found = all_findings(run.summary, run.audit, contract or Contract(), lambda: run)
    return finding_shapes(run.summary, found, run.acks)


def overview_shape(run: Run, contract: Contract | None = None) -> OverviewShape:
    """Shape everything of a run but its steps and model calls."""
    sent_back = challenge_in(run)
    return {
        **summary_shape(run.summary),
        "workspace": run.started.workspace,
        "attributes": run.started.attributes,
        "answer": run.answer,
        "first_answer": sent_back.attributes.get("answer") if sent_back else None,
        "error": run.error,
        "findings": findings_of(run, contract),
        "compactions": [compaction_shape(event) for event in run.compactions],
        "spans": [
            {
                "id": span.id,
                "parent": span.parent,
                "name": span.name,
                "start_time": time_text(span.at),
                "end_time": iso(span.end),
                "attributes": span.attributes,
            }
            for span in run.spans
        ],
        "notes": [
            {"time": time_text(note.at), "name": note.name, "message": note.message, "attributes": note.attributes}
            for note in run.notes
        ],
    }


def run_shape(run: Run, contract: Contract | None = None) -> RunShape:
    """Shape a whole run."""
    return {**overview_shape(run, contract), "steps": step_shapes(run), "model_calls": call_shapes(run)}


def messages_shape(run: Run, step: Step) -> list[Json] | None:
    """Return what the model had been sent when it asked for this step, or None where the record lacks it."""
    call = run.call_of(step)
    messages = run.messages(call.context) if call else None
    return to_builtins(messages) if messages else None


def index_by_id(spans: list[Step] | list[ModelCall]) -> dict[str | None, int]:
    """Map the ids of steps or model calls to their numbers."""
    return {span.id: span.index for span in spans}

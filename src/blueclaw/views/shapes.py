"""The JSON shapes of runs, steps and model calls, which every view builds on."""

from msgspec import to_builtins
from msgspec.structs import asdict

from blueclaw.checks.contract import all_findings
from blueclaw.checks.terms import Contract
from blueclaw.record.challenge import challenge_in
from blueclaw.record.clock import MILLISECOND, iso
from blueclaw.record.messages import Json, Thinking, text_of
from blueclaw.record.run import Approval, ModelCall, Run, Step, Summary
from blueclaw.views.audit import finding_shapes


def milliseconds(microseconds: float | None) -> float | None:
    return None if microseconds is None else round(microseconds / MILLISECOND, 3)


def _times(span: Summary | Step | ModelCall | Approval) -> Json:
    length = span.duration
    return {
        "start_time": iso(span.start),
        "end_time": iso(span.end),
        "duration_ms": None if length is None else round(length / MILLISECOND),
    }


def summary_shape(summary: Summary) -> Json:
    return {
        "run_id": summary.run_id,
        "session_id": summary.session_id,
        "source": summary.source,
        "kind": summary.kind,
        "goal": summary.goal,
        "model_id": summary.model_id,
        "status": summary.status,
        **_times(summary),
        "step_count": summary.step_count,
        "failed_steps": summary.failed_steps,
        "model_call_count": summary.call_count,
        "usage": summary.usage and asdict(summary.usage),
        "total_tokens": summary.total_tokens,
        "total_cost": summary.total_cost,
        "known_cost": summary.known_cost,
        "project": summary.project,
        "parent_run_id": summary.parent_run_id,
        "owner": summary.owner,
        "alarms": summary.alarms,
    }


def step_shapes(run: Run, only: list[Step] | None = None) -> list[Json]:
    calls, steps = index_by_id(run.calls), index_by_id(run.steps)
    approvals: dict[str | None, list[Json]] = {}
    for asked in run.approvals:
        decision = {"need": asked.need, "subject": asked.subject, "granted": asked.granted, "by": asked.by}
        approvals.setdefault(asked.step, []).append(decision | _times(asked))
    return [
        {
            "index": step.index,
            "id": step.id,
            "tool_name": step.tool_name,
            "status": step.status,
            **_times(step),
            "input": step.input,
            "output": step.output or "",
            "error": step.error,
            "error_class": step.error_class,
            "exit_code": step.exit_code,
            "sandbox": step.sandbox,
            "files": [asdict(change) for change in step.changes],
            "files_partial": step.changes_partial,
            "dropped_bytes": step.dropped_bytes,
            "approvals": approvals.get(step.id, []),
            "recorded": step.recorded,
            "model_call": calls.get(step.call),
            "parent_step": steps.get(step.parent),
        }
        for step in only or run.steps
    ]


def call_shapes(run: Run, only: list[ModelCall] | None = None) -> list[Json]:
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
            **_times(call),
            "usage": call.usage and asdict(call.usage),
            "cost": None if call.cost is None else round(call.cost, 10),
            "text": text_of(call.reply),
            "thinking": "\n\n".join(block.text for block in call.reply if isinstance(block, Thinking)),
            "error": call.error,
            "error_class": call.error_class,
            "recorded": call.recorded,
            "parent_step": steps.get(call.parent),
        }
        for call in only or run.calls
    ]


def findings_of(run: Run, contract: Contract | None = None) -> list[Json]:
    found = all_findings(run.summary, run.audit, contract or Contract(), lambda: run)
    return finding_shapes(run.summary, found, run.acks)


def run_shape(run: Run, contract: Contract | None = None) -> Json:
    return {
        **summary_shape(run.summary),
        "workspace": run.started.workspace,
        "attributes": run.started.attributes,
        "answer": run.answer,
        "first_answer": sent_back.attributes.get("answer") if (sent_back := challenge_in(run)) else None,
        "error": run.error,
        "findings": findings_of(run, contract),
        "steps": step_shapes(run),
        "model_calls": call_shapes(run),
        "compactions": [
            {
                "time": iso(event.at),
                "strategy": event.strategy,
                "reason": event.reason,
                "tokens_before": event.tokens_before,
                "tokens_after": event.tokens_after,
            }
            for event in run.compactions
        ],
        "spans": [
            {
                "id": span.id,
                "parent": span.parent,
                "name": span.name,
                "start_time": iso(span.at),
                "end_time": iso(span.end),
                "attributes": span.attributes,
            }
            for span in run.spans
        ],
        "notes": [
            {"time": iso(note.at), "name": note.name, "message": note.message, "attributes": note.attributes}
            for note in run.notes
        ],
    }


def messages_shape(run: Run, step: Step) -> list[Json] | None:
    """What the model had been sent when it asked for this step."""
    call = run.call_of(step)
    messages = run.messages(call.context) if call else None
    return to_builtins(messages) if messages else None


def index_by_id(spans: list[Step] | list[ModelCall]) -> dict[str | None, int]:
    return {span.id: span.index for span in spans}

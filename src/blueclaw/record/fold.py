"""Makes a run of its events, whatever their order and whichever are repeated or missing."""

from collections.abc import Iterable

from msgspec.structs import replace

from blueclaw.record.events import (
    MAIN_PURPOSE,
    OWN_SOURCE,
    PROCESS_GONE,
    TASK_ENDED,
    Acknowledged,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Compacted,
    Context,
    ErrorClass,
    Event,
    Judged,
    Noted,
    RunEnded,
    RunStatus,
    Span,
    StepEnded,
    StepStarted,
)
from blueclaw.record.facts import Facts, in_order
from blueclaw.record.prices import PriceBook
from blueclaw.record.run import Approval, ModelCall, Run, Step, Summary
from blueclaw.record.timing import step_times, waits_by_step
from blueclaw.record.usage import FREE, Usage

# Raise this with any change to what a summary holds for the same events. Stored summaries are then made again.
FOLD_VERSION = 1

ABANDONED = "The record stops before the run's end, and its process is gone."
UNFINISHED = "The record stops before the run's end. Nothing shows why."


def fold(
    run_id: str, events: Iterable[Event], prices: PriceBook | None = None, gone: bool = False, silent: bool = False
) -> Run:
    """Make the run. `gone` says that its process no longer exists, and `silent` that no more is expected of it."""
    facts = Facts(events, silent or gone)
    started, ended = facts.started, _ending(facts, gone, silent)
    status: RunStatus = ended.status if ended else "running"
    approvals = _approvals(facts)
    steps = _steps(facts, approvals, still_running=status == "running")
    calls = _calls(facts, prices or PriceBook())
    # A call that is still under way has no bill yet. One that will never end has an unknown bill.
    billed = [call for call in calls if call.end is not None or (status != "running" and call.purpose == MAIN_PURPOSE)]
    usages = [call.usage for call in billed if call.usage is not None]
    usage = Usage.sum(usages) if usages or not billed else None
    tokens = usage.total if usage else None
    known_cost = sum(call.known_cost for call in billed)
    cost_is_known = all(call.cost is not None for call in billed)
    if ended and ended.reported_tokens is not None:
        usage, tokens = None, ended.reported_tokens + (tokens or 0)
        known_cost += ended.reported_cost or 0.0
        cost_is_known = cost_is_known and ended.reported_cost is not None
    elif not calls and _calls_went_unrecorded(facts, steps):
        usage, tokens, cost_is_known = None, None, False
    main_model = next((call.model_id for call in calls if call.is_turn), None)
    summary = Summary(
        run_id=run_id,
        session_id=started.session_id,
        source=started.source,
        kind=started.kind,
        goal=started.goal,
        model_id=started.model_id or main_model,
        project=started.project,
        repository=started.repository,
        branch=started.branch,
        title=facts.title,
        parent_run_id=started.parent_run_id,
        status=status,
        start=started.at,
        end=ended.at if ended else None,
        timed=started.timed,
        step_count=len(steps),
        failed_steps=sum(step.status == "error" for step in steps),
        call_count=len(calls),
        usage=usage,
        total_tokens=tokens,
        total_cost=round(known_cost, 10) if cost_is_known else None,
        known_cost=round(known_cost, 10),
    )
    run = Run(
        summary=summary,
        started=started,
        last_seen=facts.last,
        answer=ended.answer if ended else None,
        error=ended.error if ended else None,
        steps=steps,
        calls=calls,
        approvals=approvals,
        compactions=list(facts.of(Compacted).values()),
        notes=list(facts.of(Noted).values()),
        spans=[span for span in facts.of(Span).values() if span.name],
        contexts=facts.of(Context),
        acks=facts.of(Acknowledged),
    )
    if judged := facts.of(Judged).get(""):
        run.was_pushed, run.is_bare = True, facts.is_bare
        run.set_audit(judged.audit)
    return run


def _ending(facts: Facts, gone: bool, silent: bool) -> RunEnded | None:
    """The run's own end, or one that stands for the point at which its record stops."""
    ended = facts.ended
    if ended and ended.status != "unfinished":
        return ended
    deaths = [note.at for note in facts.of(Noted).values() if note.name == PROCESS_GONE]
    if gone or (deaths and max(deaths) >= facts.last):
        return RunEnded(at=facts.last, status="crashed", error=ABANDONED, answer=ended.answer if ended else None)
    if silent and not ended:
        return RunEnded(at=facts.last, status="unfinished", error=UNFINISHED)
    return ended


def _calls_went_unrecorded(facts: Facts, steps: list[Step]) -> bool:
    """A transcript and our own agent hold every call. Any other sender that shows work may have left them out."""
    holds_every_call = facts.started.reader or facts.started.source == OWN_SOURCE
    return not holds_every_call and bool(steps or facts.of(Span) or (facts.ended and facts.ended.answer))


def _steps(facts: Facts, approvals: list[Approval], still_running: bool) -> list[Step]:
    waits, is_own = waits_by_step(approvals), facts.started.source == OWN_SOURCE
    starts, ends = facts.of(StepStarted), facts.of(StepEnded)
    lost = [StepStarted(at=end.at, id=id, tool_name="unknown") for id, end in ends.items() if id not in starts]
    steps = []
    for index, start in enumerate(sorted([*starts.values(), *lost], key=in_order), 1):
        end = ends.get(start.id)
        outcome = end or StepEnded(at=0, status="running" if still_running else "interrupted")
        if outcome.background_task and outcome.status == "success" and start.kind == "command" and not is_own:
            outcome = _with_end_of_task(outcome, facts)
        tool_time, waiting = None, 0
        is_timed = facts.started.timed and start.id in starts and not (start.inferred and start.call is None)
        if end and is_timed:
            tool_time, waiting = step_times(start, end, waits.get(start.id, []), is_own)
        steps.append(
            Step(
                id=start.id,
                index=index,
                start=start.at,
                end=end.at if end else None,
                tool_name=start.tool_name,
                input=start.input,
                kind=start.kind,
                command=start.command,
                paths=start.paths,
                task=start.task,
                call=start.call,
                parent=facts.step_above(start.parent),
                timed=facts.started.timed,
                status=outcome.status,
                output=outcome.output,
                error=outcome.error,
                error_class=_error_class(outcome),
                exit_code=outcome.exit_code,
                background_task=outcome.background_task,
                output_file=outcome.output_file,
                tool_time=tool_time,
                waiting=waiting,
                images=outcome.images,
                sandbox=outcome.sandbox,
                changes=outcome.changes,
                changes_partial=outcome.changes_partial,
                dropped_bytes=outcome.dropped_bytes,
                recorded=outcome.recorded,
            )
        )
    return steps


def _with_end_of_task(outcome: StepEnded, facts: Facts) -> StepEnded:
    """A command that went on in the background ends as its task does. A failure counts once, on one step."""
    task = outcome.background_task
    notes = (note for note in facts.of(Noted).values() if note.name == TASK_ENDED)
    told = next((note.attributes for note in notes if note.attributes.get("task") == task), {})
    if told and not told.get("failed"):
        return outcome
    readers = (facts.of(StepEnded).get(step.id) for step in facts.of(StepStarted).values() if step.task == task)
    if type(code := told.get("exit_code")) is int and not any(end and end.status == "error" for end in readers):
        return replace(outcome, status="error", exit_code=code, error=f"Exit code {code}")
    return replace(outcome, status="unknown")


def _error_class(outcome: StepEnded) -> ErrorClass | None:
    if outcome.error_class or outcome.status != "error":
        return outcome.error_class
    return "exit" if outcome.exit_code else "unknown"


def _calls(facts: Facts, prices: PriceBook) -> list[ModelCall]:
    starts, ends = facts.of(CallStarted), facts.of(CallEnded)
    lost = [CallStarted(at=end.at, id=id) for id, end in ends.items() if id not in starts]
    calls = []
    for index, start in enumerate(sorted([*starts.values(), *lost], key=in_order), 1):
        end = ends.get(start.id)
        call = ModelCall(
            id=start.id,
            index=index,
            start=start.at,
            end=end.at if end else None,
            model_id=start.model_id or (end.model_id if end else None),
            provider=start.provider or (end.provider if end else None),
            purpose=start.purpose,
            effort=start.effort,
            route=start.route,
            route_reason=start.route_reason,
            context=start.context,
            parent=facts.step_above(start.parent),
            timed=facts.started.timed,
            masked_tokens=start.masked_tokens,
        )
        if end:
            _settle(call, end, prices)
        calls.append(call)
    return calls


def _settle(call: ModelCall, end: CallEnded, prices: PriceBook) -> None:
    call.reply, call.stop_reason, call.recorded = end.reply, end.stop_reason, end.recorded
    call.error, call.error_class = end.error, end.error_class
    if end.error and end.stop_reason != "interrupted":
        call.route, call.route_reason = "error", end.error
    call.usage = Usage() if end.recorded else end.usage
    call.context_tokens = end.usage.prompt if end.usage else None
    call.context_window, call.usage_partial = end.context_window, end.usage_partial
    cost, rates, usage = prices.cost(end), prices.rates(end), call.usage
    call.known_cost, call.rates = cost or 0.0, rates
    is_free = end.recorded or rates == FREE
    call.cost = None if end.usage_partial and not is_free else cost
    if rates and usage and usage.total:
        uncached = Usage(usage.prompt, output_tokens=usage.output_tokens)
        call.saved_by_cache = rates.cost(uncached) - rates.cost(usage, end.cache_write_1h_tokens)
        # Unmasked, those tokens would mostly have come from the cache, where there is one.
        cached = usage.cache_read_tokens or usage.cache_write_tokens
        call.saved_by_masking = call.masked_tokens * (rates.reading if cached else rates.input) / 1e6
    else:
        call.masked_tokens = 0


def _approvals(facts: Facts) -> list[Approval]:
    decisions = facts.of(ApprovalDecided)
    return [
        Approval(
            id=asked.id,
            start=asked.at,
            end=decision.at if (decision := decisions.get(asked.id)) else None,
            step=asked.step,
            need=asked.need,
            subject=asked.subject,
            granted=decision.granted if decision else None,
            by=decision.by if decision else None,
        )
        for asked in facts.of(ApprovalAsked).values()
    ]

"""Makes a run of its events, whatever their order and whichever are repeated or missing."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from blueclaw.record.events import (
    MAIN_PURPOSE,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    CallStarted,
    Compacted,
    Context,
    Event,
    Noted,
    RunEnded,
    RunStarted,
    RunStatus,
    StepEnded,
    StepStarted,
)
from blueclaw.record.prices import PriceBook
from blueclaw.record.run import Approval, ModelCall, Run, Step, Summary
from blueclaw.record.usage import Usage

E = TypeVar("E", bound=Event)
in_order = attrgetter("at", "id", "part")


def fold(run_id: str, events: Iterable[Event], prices: PriceBook | None = None, gone: bool = False) -> Run:
    """`gone` says that the process which was writing the run no longer exists."""
    facts = _Facts(events)
    started = facts.of(RunStarted).get("") or RunStarted(at=facts.first, source="unknown")
    ended = facts.of(RunEnded).get("")
    status: RunStatus = ended.status if ended else "crashed" if gone else "running"
    steps = _steps(facts, still_running=status == "running")
    calls = _calls(facts, prices or PriceBook())
    # A call that is still under way has no bill yet. One that will never end has an unknown bill.
    billed = [call for call in calls if call.end is not None or (status != "running" and call.purpose == MAIN_PURPOSE)]
    usages = [call.usage for call in billed if call.usage is not None]
    usage = sum(usages, Usage()) if usages or not billed else None
    tokens = usage.total if usage else None
    known_cost = sum(call.cost or 0.0 for call in billed)
    cost_is_known = all(call.cost is not None for call in billed)
    if ended and ended.reported_tokens is not None:
        usage, tokens = None, ended.reported_tokens + (tokens or 0)
        known_cost += ended.reported_cost or 0.0
        cost_is_known &= ended.reported_cost is not None
    main_model = next((call.model_id for call in calls if call.is_turn), None)
    summary = Summary(
        run_id=run_id,
        session_id=started.session_id,
        source=started.source,
        kind=started.kind,
        goal=started.goal,
        model_id=started.model_id or main_model,
        project=started.project,
        parent_run_id=started.parent_run_id,
        status=status,
        start=started.at,
        end=ended.at if ended else facts.last if gone else None,
        step_count=len(steps),
        failed_steps=sum(step.status == "error" for step in steps),
        call_count=len(calls),
        usage=usage,
        total_tokens=tokens,
        total_cost=round(known_cost, 10) if cost_is_known else None,
        known_cost=round(known_cost, 10),
    )
    return Run(
        summary=summary,
        started=started,
        last_seen=facts.last,
        answer=ended.answer if ended else None,
        error=ended.error if ended else "The process ended before the run did." if gone else None,
        steps=steps,
        calls=calls,
        approvals=_approvals(facts),
        compactions=list(facts.of(Compacted).values()),
        notes=list(facts.of(Noted).values()),
        contexts=facts.of(Context),
    )


class _Facts:
    """One event for each fact, by type and id, in order of time."""

    def __init__(self, events: Iterable[Event]) -> None:
        ordered = sorted(events, key=in_order)
        self.first, self.last = ordered[0].at, ordered[-1].at
        self._by_type: dict[type, dict[str, Any]] = defaultdict(dict)
        repeated: dict[tuple[type, str], dict[str, Event]] = {}
        for event in ordered:
            first = self._by_type[type(event)].setdefault(event.id, event)
            if first is not event:
                repeated.setdefault((type(event), event.id), {first.part: first}).setdefault(event.part, event)
        for (kind, subject), parts in repeated.items():
            self._by_type[kind][subject] = reduce(_merged, parts.values())

    def of(self, kind: type[E]) -> dict[str, E]:
        return self._by_type[kind]


def _merged(earlier: Any, later: Any) -> Any:
    """Of two reports, a beginning keeps the earlier and an ending the later. The other fills its gaps."""
    is_ending = isinstance(later, RunEnded | CallEnded | StepEnded)
    kept, other = (later, earlier) if is_ending else (earlier, later)
    gaps = {name: getattr(other, name) for name in kept.__struct_fields__ if not getattr(kept, name)}
    merged = replace(kept, **{name: value for name, value in gaps.items() if value})
    if not isinstance(merged, CallEnded):
        return merged
    reply = (*earlier.reply, *(block for block in later.reply if block not in earlier.reply))
    if earlier.usage and later.usage:
        merged = replace(merged, usage=Usage(*map(max, astuple(earlier.usage), astuple(later.usage))))
    return replace(merged, reply=reply)


def _steps(facts: _Facts, still_running: bool) -> list[Step]:
    starts, ends = facts.of(StepStarted), facts.of(StepEnded)
    lost = [StepStarted(at=end.at, id=id, tool_name="unknown") for id, end in ends.items() if id not in starts]
    steps = []
    for index, start in enumerate(sorted([*starts.values(), *lost], key=in_order), 1):
        end = ends.get(start.id)
        outcome = end or StepEnded(at=0, status="running" if still_running else "interrupted")
        steps.append(
            Step(
                id=start.id,
                index=index,
                start=start.at,
                end=end.at if end else None,
                tool_name=start.tool_name,
                input=start.input,
                call=start.call,
                parent=start.parent,
                status=outcome.status,
                output=outcome.output,
                error=outcome.error,
                error_class=outcome.error_class or ("unknown" if outcome.status == "error" else None),
                exit_code=outcome.exit_code,
                sandbox=outcome.sandbox,
                changes=outcome.changes,
                changes_partial=outcome.changes_partial,
                dropped_bytes=outcome.dropped_bytes,
                recorded=outcome.recorded,
            )
        )
    return steps


def _calls(facts: _Facts, prices: PriceBook) -> list[ModelCall]:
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
            parent=start.parent,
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
    call.cost = prices.cost(end)
    rates, usage = prices.rates(end), call.usage
    if rates and usage and usage.total:
        uncached = Usage(usage.prompt, output_tokens=usage.output_tokens)
        call.saved_by_cache = rates.cost(uncached) - rates.cost(usage, end.cache_write_1h_tokens)
        # Unmasked, those tokens would mostly have come from the cache, where there is one.
        cached = usage.cache_read_tokens or usage.cache_write_tokens
        call.saved_by_masking = call.masked_tokens * (rates.reading if cached else rates.input) / 1e6
    else:
        call.masked_tokens = 0


def _approvals(facts: _Facts) -> list[Approval]:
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

"""blueclaw's own conversations, from their record."""

from blueclaw.glance.marks import marks_of
from blueclaw.glance.rates import RateCache
from blueclaw.glance.signals import PERMISSION, Tail, Tool, excerpt, subject_of
from blueclaw.record.run import Summary
from blueclaw.store.store import Store


def tail_of_record(store: Store, summaries: list[Summary], rates: RateCache) -> Tail:
    """The summaries are the conversation's, newest first."""
    run, redactor = store.run(summaries[0].run_id), store.redactor
    summary, asking = run.summary, {asked.step: asked for asked in run.approvals if asked.end is None}
    tools = {}
    for step in run.steps:
        if step.end is None and summary.status in ("running", "crashed"):
            # Its clock starts again once it is approved.
            start = max([step.start, *(asked.end or asked.start for asked in run.approvals if asked.step == step.id)])
            asks = PERMISSION if step.id in asking else ""
            tools[step.id] = Tool(step.id, step.tool_name, subject_of(step.input, redactor), start, asks=asks)
    measured = next((call for call in reversed(run.calls) if call.is_turn and call.context_tokens), None)
    costs = [summary, *summaries[1:]]
    known_cost = round(sum(each.known_cost for each in costs), 10)
    return Tail(
        status=summary.status,
        began=summary.start,
        progressed=summary.end or run.last_seen,
        heard=run.last_seen,
        retrying=bool(run.calls and run.calls[-1].error),
        tools=tools,
        goal=excerpt(summary.goal, redactor),
        said=excerpt(run.error or run.answer or "", redactor),
        cwd=summary.project,
        model_id=summary.model_id,
        context_tokens=measured.context_tokens if measured else None,
        context_window=rates.context_window(measured.provider, measured.model_id or "") if measured else None,
        cost=known_cost if all(each.total_cost is not None for each in costs) else None,
        known_cost=known_cost,
        alarms=marks_of(run, run.audit),
    )

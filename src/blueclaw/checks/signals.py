"""Which telemetry signals a run carries."""

import re
from functools import lru_cache
from typing import Literal, get_args

from blueclaw.providers.models import takes_effort
from blueclaw.record.events import OWN_SOURCE
from blueclaw.record.run import ModelCall, Run

Signal = Literal[
    "tokens", "latency", "model", "effort", "route", "stop_reason", "tool_results", "errors", "escalations"
]
SIGNALS: tuple[Signal, ...] = get_args(Signal)
HANDS_OVER = re.compile(r"^escalate$|(transfer|hand_?(off|over)|escalate)_?to_?(human|person|operator)", re.I)


def signals_of(run: Run) -> dict[str, bool]:
    """Whether the run carries each signal. Those that it had no occasion for are left out, as all are while it runs."""
    if run.summary.status == "running":
        return {}
    escalated = any(note.name == "escalation" for note in run.notes)
    answered = [c for c in run.calls if c.end is not None and not c.error and c.stop_reason != "interrupted"]
    live = [call for call in answered if not call.recorded]  # no model made one that was played
    signals = _of_calls(run, live) if live else {}
    if not run.calls and not escalated and _did_work(run):  # then a model was called, and the record lacks it
        summary = run.summary
        signals = {"tokens": bool(summary.total_tokens), "latency": bool(summary.duration)}
        signals |= {"model": bool(summary.model_id), "route": False, "stop_reason": False}
    # The last reply is left out: structured output is a tool call that nothing runs.
    asked_for_tools = any(call.stop_reason == "tool_use" for call in answered[:-1])
    if run.summary.status == "success" and (run.steps or asked_for_tools):
        signals["tool_results"] = bool(run.steps) and all(
            step.end is not None and step.tool_name != "unknown" for step in run.steps
        )
    causes = [step.error or step.output for step in run.steps if step.status == "error"]
    causes += [call.error or call.route_reason for call in run.calls if call.route == "error"]
    if run.summary.status == "error":
        causes.append(run.error)
    if causes:
        signals["errors"] = all(causes)
    if escalated or (run.summary.source != OWN_SOURCE and any(_hands_over(step.tool_name) for step in run.steps)):
        signals["escalations"] = escalated
    return signals


def _of_calls(run: Run, calls: list[ModelCall]) -> dict[str, bool]:
    signals = {
        "tokens": all(call.usage is not None for call in calls),
        "latency": all(call.duration for call in calls),
        "model": all(call.model_id for call in calls),
        "route": all(call.route and (call.route != "fallback" or call.route_reason) for call in calls),
    }
    if chats := [call for call in calls if "embed" not in (call.model_id or "")]:
        signals["stop_reason"] = all(call.stop_reason for call in chats)
    own = run.summary.source == OWN_SOURCE  # it records what it sends, so no effort means that none was asked for
    if efforts := [call.effort for call in calls if call.effort or (not own and takes_effort(call.model_id or ""))]:
        signals["effort"] = all(efforts)
    return signals


def _did_work(run: Run) -> bool:
    """Any program's trace is a run, and need not be an agent's."""
    is_agents = not run.spans or run.steps or any(span.is_agent for span in run.spans)
    return run.summary.status == "success" and bool(is_agents)


@lru_cache(256)
def _hands_over(tool_name: str) -> bool:
    return bool(HANDS_OVER.search(tool_name))

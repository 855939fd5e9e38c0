"""Derives how a conversation stands from its runs, whichever agent made them."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from blueclaw.glance.rates import RateCache
from blueclaw.glance.signals import Activity, OpenTool, excerpt, subject_of
from blueclaw.record.events import SUBAGENT, ApprovalDecided, Event, Span
from blueclaw.record.findings import Finding
from blueclaw.record.redaction import Redactor
from blueclaw.record.rules import Rules
from blueclaw.record.run import Run, Step
from blueclaw.sources.live import PERMISSION, QUESTION

UNDER_WAY = ("running", "unfinished")
RECENT_STEPS = 80
STILL_LOOPING = 2  # a loop that ended more steps ago than this is over
RUNS_WITHOUT_A_REPLY = 3  # how far back to look for the size of the context
QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}")
SENTENCE = r"(?:`[^`]*`|[^.!?]|[.!?](?=\S))+[.!?]?"  # code does not end one
CHOICE = r"([-*•]|\(?\w[.)])\s"
TO_THE_USER = r"(?i)\b(you|want me|shall I|should I)\b"


def activity_of(
    run: Run, events: Iterable[Event], earlier: Iterable[Run], redactor: Redactor, rates: RateCache | None
) -> Activity:
    """Describe a conversation by its latest run and that run's events. The cost and the alarms are left out."""
    summary, events = run.summary, list(events)
    calls = sorted((call for call in run.calls if call.is_main and call.end), key=lambda call: call.end or 0)
    times = [*(call.end for call in calls), *(step.end or step.start for step in run.steps if not step.parent)]
    progressed = max([summary.start, *filter(None, times)])
    if summary.status not in UNDER_WAY:
        progressed = summary.end or progressed
    agents = {e.parent: e.id.removeprefix(SUBAGENT) for e in events if type(e) is Span and e.id.startswith(SUBAGENT)}
    over = _finished_subagents(run)
    retrying = bool(calls and calls[-1].error)
    activity = Activity(
        status=summary.status,
        sure=summary.status != "success" or not calls or calls[-1].stop_reason == "end_turn",
        began=summary.start,
        progressed=progressed,
        heard=run.last_seen,
        compacted=max((each.at for each in run.compactions if each.reason == "manual"), default=0),
        retrying=retrying,
        finished=[step.id for step in run.steps if step.end][-RECENT_STEPS:] + [agents.get(s, s) for s in over],
        goal=excerpt(summary.goal, redactor),
        said=excerpt(run.error or run.answer or "", redactor),
        question=excerpt(closing_question(run.answer or ""), redactor) if summary.status == "success" else "",
        cwd=summary.project,
        title=summary.title and excerpt(summary.title, redactor),
        branch=summary.branch,
    )
    for step in run.steps:
        goes_on = step.parent not in over if step.parent else summary.status in (*UNDER_WAY, "crashed")
        if step.end is None and goes_on:
            activity.tools[step.id] = _open_tool(step, run, agents.get(step.parent, step.parent or ""), redactor)
    activity.approved = [e.id for e in events if type(e) is ApprovalDecided and e.id in activity.tools]
    _measure_context(activity, chain([run], earlier), rates)
    return activity


def add_alarms(activity: Activity, run: Run, earlier: Iterable[Run], rules: Rules, redactor: Redactor) -> None:
    """Audit a conversation's latest run. While it goes on, all that matters is whether it is in a loop now."""
    if run.summary.status not in UNDER_WAY:
        activity.alarms = dict(Counter(alarm.mark for alarm in alarms_of(run, earlier, rules)))
    elif _repeats_itself(run):
        done = max((step.index for step in run.steps if step.end is not None), default=0)
        for alarm in alarms_of(run, (), rules):
            if alarm.check == "loop" and max(alarm.steps) >= done - STILL_LOOPING:
                activity.alarms, activity.loop = {alarm.mark: 1}, redactor.text(alarm.message)
                activity.repeated = {_subject(step, redactor) for step in run.steps if step.index in alarm.steps}


def alarms_of(run: Run, earlier: Iterable[Run], rules: Rules) -> list[Finding]:
    """Return the alarms that the audit raises about a run."""
    from blueclaw.checks.audit import audit  # slow to load, and most looks do without it

    return [finding for finding in audit(run, earlier, rules).findings if finding.is_alarm]


def closing_question(answer: str) -> str:
    """Return the question that an answer ends with, or one that is put to the user shortly before its end."""
    lines = [line.lstrip("> ").replace("**", "") for line in answer[-4000:].splitlines()]
    prose = [line for line in lines if line.strip() and ("?" in line or not re.match(CHOICE, line))]
    for distance, line in enumerate(reversed(prose[-3:])):
        for sentence in () if line.startswith("#") else re.findall(SENTENCE, line):
            if sentence.rstrip("_*) ").endswith(QUESTION_MARKS) and (not distance or re.search(TO_THE_USER, sentence)):
                return str(sentence.strip())
    return ""


def _subject(step: Step, redactor: Redactor) -> str:
    """Return a step's command, or else its most telling argument."""
    return excerpt(step.command, redactor) if step.command else subject_of(step.input, redactor)


def _repeats_itself(run: Run) -> bool:
    """Tell cheaply whether there can be a loop."""
    recent = [(step.tool_name, step.command or step.input) for step in run.steps[-RECENT_STEPS:]]
    return any(recent.count(call) > 2 for call in recent[-RECENT_STEPS // 8 :])


def _finished_subagents(run: Run) -> list[str]:
    """Return the steps whose subagents have given their last reply, or have been stopped."""
    last_calls = {call.parent: call for call in run.calls if call.parent}
    answered = [step for step, call in last_calls.items() if call.stop_reason == "end_turn"]
    stopped = [step.id for step in run.steps if step.kind == "subagent" and step.end and step.status != "success"]
    return [*answered, *stopped]


def _open_tool(step: Step, run: Run, agent: str, redactor: Redactor) -> OpenTool:
    approvals = [approval for approval in run.approvals if approval.step == step.id]
    asks = ""
    if step.kind == "question":
        asks = "wants its plan approved" if "plan" in step.tool_name.lower() else QUESTION
    elif any(approval.end is None for approval in approvals):
        asks = PERMISSION
    # Its clock starts again once it is approved.
    start = max([step.start, *(approval.end or approval.start for approval in approvals)])
    return OpenTool(
        step.id, step.tool_name, _subject(step, redactor), start, agent, asks, delegates=step.kind == "subagent"
    )


def _measure_context(activity: Activity, runs: Iterable[Run], rates: RateCache | None) -> None:
    """Take the model and the size of the context from the latest reply, or from a compaction after it."""
    compactions = []
    for run in islice(runs, RUNS_WITHOUT_A_REPLY):
        compactions += run.compactions
        if call := next((call for call in reversed(run.calls) if call.is_turn and call.context_tokens), None):
            later = [each.tokens_after for each in compactions if each.at > (call.end or 0)]
            activity.model_id, activity.context_tokens = call.model_id, later[-1] if later else call.context_tokens
            activity.context_window = call.context_window
            if rates and call.model_id and not call.context_window:
                activity.context_window = rates.context_window(call.provider, call.model_id)
            return

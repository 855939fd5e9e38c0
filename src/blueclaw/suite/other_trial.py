"""One run of one case by another agent, judged from what it reports."""

from __future__ import annotations

import time

from msgspec.structs import replace

from blueclaw.agent.assemble import Options
from blueclaw.agent.stop import Stop
from blueclaw.checks.assertions import Evidence
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import Limits, ModelName
from blueclaw.record import clock
from blueclaw.record.events import RunEnded
from blueclaw.record.run import Run
from blueclaw.store.store import Store
from blueclaw.suite.inbox import CountCost, Inbox
from blueclaw.suite.other_agent import Running, running
from blueclaw.suite.spec import Case
from blueclaw.suite.suite import Suite
from blueclaw.suite.trial import Trial, limits_left, outage, trial_of

LOOK_SECONDS = 0.2
START_UP_SECONDS, LONGEST_SECONDS = 10, 3600
DENIED = "The agent denied a call. Its own options can allow it, as in `agent: claude-code --allowedTools NAME`."


def run_other_trial(
    suite: Suite, store: Store, case: Case, model: ModelName | None, options: Options, stop: Stop, spend: CountCost
) -> Trial:
    """Starts the agent once for each prompt. One that reports nothing has its standard output taken for the answer."""
    agent, settings, workspace = suite.agent, suite.settings, options.workspace
    assert agent
    runs: list[Run] = []
    printed: dict[int, str] = {}  # by place in `runs`, before redaction
    failures: list[Unmet] = []
    with Inbox(store, agent, model, str(settings.project), workspace, spend) as inbox:
        for prompt in case.prompts:
            command, began = agent.command(prompt, model, runs[-1].summary.session_id if runs else None), clock.now()
            with running(command, prompt, workspace, inbox.environment) as process:
                ending = _watch(process, inbox, limits_left(case, settings.config.limits, runs), stop)
                said = process.printed()
            new = inbox.keep(prompt, ending, options.attributes)
            if ending.status == "interrupted" or (agent.preset and not new and ending.status != "limit"):
                return _unjudged([*runs, *new], ending, store)
            if not new:
                error = None if ending.status == "success" else ending.error
                printed[len(runs)] = said
                new = [
                    inbox.keep_unreported(prompt, began, replace(ending, answer=said, error=error), options.attributes)
                ]
            elif ending.status != "success" and all(run.summary.status == "success" for run in new):
                failures.append(Unmet("status", "the agent exits with 0", store.redactor.text(str(ending.error))))
            runs += new
            if failures or any(run.summary.status != "success" for run in new):
                break
    evidence = Evidence.of(runs)
    if printed:
        answers = [printed.get(n, answer) for n, answer in enumerate(evidence.answers)]
        evidence = replace(evidence, answers=answers, cost=None, is_reported=False)
    trial, last = replace(trial_of(evidence, evidence.cost), failures=failures), runs[-1]
    if last.calls and last.calls[-1].error:
        trial.error, trial.error_class = outage(last)
    if agent.preset and any(step.status == "denied" for step in evidence.steps):
        trial.notes.append(DENIED)
    return trial


def _watch(process: Running, inbox: Inbox, limits: Limits, stop: Stop) -> RunEnded:
    """Waits until the process has ended, or has to be."""
    began = time.monotonic()
    while (status := process.exit_status(LOOK_SECONDS)) is None:
        if stop.cause:
            return RunEnded(at=0, status="interrupted", error=stop.cause.reason)
        if limit := _limit_passed(limits, inbox.arrived(), time.monotonic() - began):
            return RunEnded(at=0, status="limit", error=f"Stopped past the limit of {limit}.")
    said = process.last_output() or "(no output)"
    return RunEnded(at=0, status="error" if status else "success", error=f"Exit status {status}: {said}")


def _limit_passed(limits: Limits, runs: list[Run], waited: float) -> str | None:
    if limits.max_steps is not None and sum(len(run.steps) for run in runs) > limits.max_steps:
        return f"{limits.max_steps} steps"
    if limits.max_cost is not None and sum(run.summary.known_cost for run in runs) > limits.max_cost:
        return f"${limits.max_cost:g}"
    # Spans arrive only as they end, so a silent agent is timed from outside.
    reported = sum((run.summary.end or clock.now()) - run.summary.start for run in runs) / clock.SECOND
    most = LONGEST_SECONDS if limits.max_duration_s is None else limits.max_duration_s
    return f"{most:g} s" if max(min(reported, waited), waited - START_UP_SECONDS) > most else None


def _unjudged(runs: list[Run], ending: RunEnded, store: Store) -> Trial:
    trial = trial_of(evidence := Evidence.of(runs), evidence.cost if runs else None)
    if ending.status == "interrupted":
        return replace(trial, stopped=True)
    return replace(trial, error=store.redactor.text(f"The agent left no run in its history. {ending.error}"))

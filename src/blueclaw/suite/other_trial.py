"""One run of one case by another agent, judged from what it reports."""

from __future__ import annotations

import time

from msgspec.structs import replace

from blueclaw.agent.assemble import Options
from blueclaw.agent.stop import Stop
from blueclaw.agent.workspace import Workspace
from blueclaw.checks.assertions import Evidence, check
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import Limits
from blueclaw.config.settings import Settings
from blueclaw.record import clock
from blueclaw.record.events import RunEnded
from blueclaw.record.run import Run
from blueclaw.store.store import Store
from blueclaw.suite.inbox import Inbox, Spend
from blueclaw.suite.other_agent import OtherAgent, Running, running
from blueclaw.suite.spec import Case
from blueclaw.suite.trial import Trial, limits_left, named_files, outage, trial_of, verify

LOOK_SECONDS = 0.2
START_UP_SECONDS, LONGEST_SECONDS = 10, 3600
DENIED = "Claude Code denied a call. To allow it, write `agent: claude-code --allowedTools NAME`."
UNREPORTED = "It must use blueclaw's SDK, or send spans to $OTEL_EXPORTER_OTLP_ENDPOINT, before it exits."


def run_other_trial(
    settings: Settings, store: Store, agent: OtherAgent, case: Case, options: Options, stop: Stop, spend: Spend
) -> Trial:
    workspace = Workspace(options.workspace, settings.project, settings.home, is_scratch=True)
    runs: list[Run] = []
    failures: list[Unmet] = []
    with Inbox(store, agent, str(settings.project), spend) as inbox:
        for number, prompt in enumerate(case.prompts):
            command = agent.command(prompt, inbox.session, number)
            with running(command, prompt, workspace.root, inbox.environment) as process:
                ending = _watch(process, inbox, limits_left(case, settings.config.limits, runs), stop)
            new = inbox.keep(prompt, ending, workspace.root, options.attributes)
            runs += new
            if ending.status == "interrupted" or (not new and ending.status != "limit"):
                return _unjudged(runs, ending, store)
            if not new or (ending.status != "success" and all(run.summary.status == "success" for run in new)):
                failures.append(Unmet("status", "the agent exits with 0", store.redactor.text(str(ending.error))))
            if failures or any(run.summary.status != "success" for run in new):
                break
    if not runs:
        return Trial(failures=failures, cost=None)
    evidence = replace(Evidence.of(runs), files=named_files(case, workspace.root))
    trial, last = trial_of(evidence, evidence.cost), runs[-1]
    if last.calls and last.calls[-1].error:
        trial.error, trial.error_class = outage(last)
    if trial.counts:
        trial.failures = [*failures, *check(case, evidence)]
        trial.failures += verify(settings, store, case, last, stop, options.allow, workspace)
        if agent.is_claude_code and any(step.status == "denied" for step in evidence.steps):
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
    return replace(trial, error=store.redactor.text(f"The agent reported no run. {UNREPORTED} {ending.error}"))

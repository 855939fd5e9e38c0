"""One run of one case: its result, and what every kind of agent's trial shares."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.routing import OVERFLOW
from blueclaw.analysis.suite_results import CaseStatus, TrialReport
from blueclaw.checks.assertions import Evidence
from blueclaw.checks.unmet import Unmet
from blueclaw.config.agent import Limits
from blueclaw.record.events import ErrorClass
from blueclaw.record.run import Run
from blueclaw.suite.recording import Recording
from blueclaw.suite.spec import Case


class Trial(Struct, kw_only=True):
    """How one run of one case went."""

    failures: list[Unmet] = []
    error: str | None = None  # it could not be judged, so it counts neither way
    error_class: ErrorClass | None = None
    stopped: bool = False
    run_ids: list[str] = []
    tools_called: list[str] = []
    cost: float | None = 0
    judge_cost: float | None = 0
    duration_s: float = 0
    notes: list[str] = []
    recording: Recording | None = None
    evidence: Evidence | None = None  # held only until the trial has been judged

    @property
    def counts(self) -> bool:
        return not (self.error or self.stopped)

    @property
    def passed(self) -> bool:
        return self.counts and not self.failures

    @property
    def verdict(self) -> CaseStatus:
        if not self.counts:
            return "unfinished" if self.stopped else "error"
        return "pass" if self.passed else "fail"

    def report(self, case: Case) -> TrialReport:
        return TrialReport(
            goal=case.prompts[0],
            passed=self.passed,
            verdict=self.verdict,
            failures=self.failures,
            tools_called=self.tools_called,
            steps=len(self.tools_called),
            cost=self.cost,
            judge_cost=self.judge_cost,
            duration_s=round(self.duration_s, 3),
            error=self.error,
            run_id=self.run_ids[-1] if self.run_ids else None,
            run_ids=self.run_ids,
        )


def trial_of(evidence: Evidence, cost: float | None) -> Trial:
    """A trial with the figures of these runs, still to be judged."""
    return Trial(
        run_ids=[run.summary.run_id for run in evidence.runs],
        tools_called=[step.tool_name for step in evidence.steps],
        cost=cost,
        duration_s=evidence.duration_s,
        evidence=evidence,
    )


def limits_left(case: Case, usual: Limits, runs: list[Run]) -> Limits:
    """The limits for the next turn. A case's own cover all its turns, and stop a run that is bound to fail them."""
    spent = {
        "max_steps": sum(len(run.steps) for run in runs),
        "max_cost": sum(run.summary.known_cost for run in runs),
        "max_duration_s": Evidence(runs, [], {}, None).duration_s,
    }
    own = {name: max(0, most - used) for name, used in spent.items() if (most := getattr(case, name)) is not None}
    return replace(usual, **own)


def outage(run: Run) -> tuple[str | None, ErrorClass | None]:
    """Why the run says nothing about the agent, if that is so."""
    last = run.calls[-1] if run.calls else None
    if run.summary.status == "limit" and last and last.route == "error" and last.stop_reason != OVERFLOW:
        return f"The time ran out during retries. {last.error}", last.error_class
    agents_own = last and last.stop_reason not in (None, "end_turn", "tool_use")
    return (
        (run.error, last.error_class if last else None)
        if run.summary.status == "error" and not agents_own
        else (None, None)
    )

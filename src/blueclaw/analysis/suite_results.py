"""The results of `blueclaw test` as data. This is its JSON report, and every other format is written from it."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from blueclaw.checks.unmet import Unmet

CaseStatus = Literal["pass", "fail", "inconclusive", "error", "unfinished"]
Measure = Literal["pass_rate", "cost", "duration_s"]
Interval = tuple[float, float]  # at 95%


class TrialReport(Struct, kw_only=True):
    """One run of one case."""

    goal: str
    passed: bool
    verdict: CaseStatus
    failures: list[Unmet]
    tools_called: list[str]
    steps: int
    cost: float | None  # the agent's
    judge_cost: float | None
    duration_s: float
    error: str | None
    run_id: str | None
    run_ids: list[str]


class Comparison(Struct):
    """One measure, in the baseline and now."""

    before: float
    after: float
    p: float  # the chance of a result so much worse if nothing has changed
    change: Literal["no worse", "within noise", "too few runs to tell", "regression"]


class CaseReport(Struct, kw_only=True):
    """One case on one model."""

    name: str
    spec: str
    model: str | None
    goal: str
    verdict: CaseStatus
    passes: int
    runs: int
    planned_runs: int
    threshold: float
    pass_rate: float | None
    interval: Interval | None
    runs_to_decide: int | None
    cost: float | None
    duration_s: float
    error: str | None
    failures: list[Unmet]
    notes: list[str]
    trials: list[TrialReport]
    baseline: dict[Measure, Comparison] | UnsetType | None = UNSET  # None for a case that the baseline lacks


class ModelReport(Struct, kw_only=True):
    """All the runs on one model. Cost and time are means for a run."""

    model: str
    passes: int
    runs: int
    pass_rate: float | None
    interval: Interval | None
    cost: float | None
    cost_interval: Interval | None
    duration_s: float | None
    duration_interval: Interval | None


class SuiteReport(Struct, kw_only=True):
    """Everything that one call of `blueclaw test` ran."""

    format: str = "blueclaw-test-report"
    spec: str
    agent: str
    model: str | None  # None unless every case ran on the same
    replayed: bool
    interrupted: bool
    cost: float | None  # with the judge's
    known_cost: float
    duration_s: float
    summary: dict[CaseStatus, int]
    models: list[ModelReport]
    cases: list[CaseReport]
    baseline: dict[Measure, Comparison] | UnsetType = UNSET  # the suite as a whole

    @property
    def regressions(self) -> list[Measure]:
        """The measures by which the suite as a whole fails against its baseline."""
        compared = self.baseline or {}
        return [name for name in FAILING_MEASURES if name in compared and compared[name].change == "regression"]


# Time depends on the provider's day and on the machine, so it is reported but fails nothing.
FAILING_MEASURES: tuple[Measure, ...] = ("pass_rate", "cost")

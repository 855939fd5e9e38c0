"""Turns the runner's results into the report's data."""

from collections import Counter
from statistics import fmean
from typing import get_args

from blueclaw.analysis.statistics import mean_interval, ratio, wilson
from blueclaw.analysis.suite_results import CaseReport, CaseStatus, ModelReport
from blueclaw.suite.runner import CaseResult
from blueclaw.suite.verdicts import runs_to_decide


def case_report(result: CaseResult, stopped_by: str | None) -> CaseReport:
    """Build a case's report. `stopped_by` is what ended the suite early, if anything did."""
    case, verdict = result.case, result.verdict
    rate, costs = ratio(result.passes, result.counted), [trial.cost for trial in result.trials]
    return CaseReport(
        name=case.title,
        spec=result.suite.spec.name,
        model=str(result.model) if result.model else None,
        goal=case.prompts[0],
        verdict=verdict,
        passes=result.passes,
        runs=result.counted,
        planned_runs=result.planned,
        threshold=case.threshold,
        pass_rate=rate,
        interval=wilson(result.passes, result.counted) if result.planned > 1 and result.counted else None,
        runs_to_decide=runs_to_decide(rate or 0, result.counted, case.threshold) if verdict == "inconclusive" else None,
        cost=None if None in costs else round(sum(filter(None, costs)), 10),
        duration_s=round(sum(trial.duration_s for trial in result.trials), 3),
        error={"error": result.error, "unfinished": stopped_by}.get(verdict),
        failures=[failure for trial in result.trials for failure in trial.failures],
        notes=list(dict.fromkeys(note for trial in result.trials for note in trial.notes)),
        trials=[trial.report(case) for trial in result.trials],
    )


def summary_of(cases: list[CaseReport]) -> dict[CaseStatus, int]:
    """How many cases have each verdict."""
    verdicts = Counter(case.verdict for case in cases)
    return {name: verdicts[name] for name in get_args(CaseStatus)}


def model_reports(cases: list[CaseReport]) -> list[ModelReport]:
    """Each model's pass rate, cost and time, over the runs that could be judged."""
    reports = []
    for model in dict.fromkeys(case.model for case in cases if case.model):
        trials = [t for case in cases if case.model == model for t in case.trials if t.verdict in ("pass", "fail")]
        passes, times = sum(trial.passed for trial in trials), [trial.duration_s for trial in trials]
        costs = [trial.cost for trial in trials if trial.cost is not None]
        if len(costs) < len(trials):
            costs = []
        reports.append(
            ModelReport(
                model=model,
                passes=passes,
                runs=len(trials),
                pass_rate=ratio(passes, len(trials)),
                interval=wilson(passes, len(trials)) if trials else None,
                cost=round(fmean(costs), 10) if costs else None,
                cost_interval=mean_interval(costs),
                duration_s=round(fmean(times), 3) if times else None,
                duration_interval=mean_interval(times),
            )
        )
    return reports

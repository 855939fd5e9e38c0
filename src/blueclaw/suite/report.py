"""The results of a suite as data. Every format is written from this."""

from collections import Counter
from typing import get_args

from msgspec import to_builtins

from blueclaw.analysis.statistics import ratio, wilson
from blueclaw.record.messages import Json
from blueclaw.suite.runner import CaseResult
from blueclaw.suite.verdicts import Verdict, runs_to_decide

FORMAT = "blueclaw-test-report"


def case_shape(result: CaseResult, stopped_by: str | None) -> Json:
    case, verdict = result.case, result.verdict
    rate, costs = ratio(result.passes, result.counted), [trial.cost for trial in result.trials]
    trials = [to_builtins(trial.shape(case)) for trial in result.trials]
    return {
        "name": case.title,
        "goal": case.prompts[0],
        "verdict": verdict,
        "passes": result.passes,
        "runs": result.counted,
        "planned_runs": result.planned,
        "threshold": case.threshold,
        "pass_rate": rate,
        "interval": wilson(result.passes, result.counted) if result.planned > 1 and result.counted else None,
        "runs_to_decide": runs_to_decide(rate or 0, result.counted, case.threshold)
        if verdict == "inconclusive"
        else None,
        "cost": None if None in costs else round(sum(filter(None, costs)), 10),
        "duration_s": round(sum(trial.duration_s for trial in result.trials), 3),
        "error": result.error if verdict == "error" else stopped_by if verdict == "unfinished" else None,
        "failures": [failure for trial in trials for failure in trial["failures"]],
        "notes": list(dict.fromkeys(note for trial in result.trials for note in trial.notes)),
        "trials": trials,
    }


def report_shape(cases: list[Json], **about: object) -> Json:
    verdicts = Counter(case["verdict"] for case in cases)
    return {"format": FORMAT, **about, "summary": {name: verdicts[name] for name in get_args(Verdict)}, "cases": cases}

"""Compares results with an earlier report, and tells regressions from noise."""

import json
import os
from collections import Counter
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from blueclaw.analysis.statistics import Samples, chance_of_drop, chance_of_rise
from blueclaw.analysis.suite_results import FAILING_MEASURES, CaseReport, Comparison, Measure
from blueclaw.checks.unmet import Unmet
from blueclaw.errors import UsageError

SIGNIFICANCE = 0.05
SUITE_SIGNIFICANCE = 0.025  # stricter, since it is a second chance of an alarm beside the cases' own
FEWEST_RUNS = 3  # with fewer on either side, no difference can reach that significance
# A smaller rise than this is not worth an alarm, however certain.
NOTABLE_RISE = {"cost": 1.10, "duration_s": 1.25}


class _ReportedTrial(Struct):
    verdict: str
    cost: float | None
    duration_s: float


class _ReportedCase(Struct):
    """What a comparison needs of a case, and every release's reports hold."""

    name: str
    trials: list[_ReportedTrial]
    spec: str | None = None
    model: str | None = None

    def samples(self, measure: Measure) -> list[float]:
        judged = [trial for trial in self.trials if trial.verdict in ("pass", "fail")]
        values = [float(t.verdict == "pass") if measure == "pass_rate" else getattr(t, measure) for t in judged]
        return [] if None in values else values


class Baseline(Struct):
    """An earlier JSON report."""

    cases: list[_ReportedCase]
    replayed: bool


def read_baseline(path: Path) -> Baseline:
    """Reads a report, or says why it is none."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Baseline)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path} is not a report from `blueclaw test --format json`: {error}.") from None


def compare(cases: list[CaseReport], baseline: Baseline, replayed: bool) -> dict[Measure, Comparison]:
    """Gives each case its `baseline`, and fails those that have really got worse. Returns the whole suite's."""
    now = msgspec.convert(cases, list[_ReportedCase], from_attributes=True)
    earlier = _counterparts(now, baseline.cases)
    for case, before in zip(cases, earlier, strict=True):
        case.baseline = {} if before else None
    measures: tuple[Measure, ...] = ("pass_rate", "cost", "duration_s")
    whole = {}
    for measure in measures if replayed == baseline.replayed else measures[:1]:
        paired: list[tuple[CaseReport, Samples]] = []
        for case, before, after in zip(cases, earlier, now, strict=True):
            if before and (old := before.samples(measure)) and (new := after.samples(measure)):
                paired.append((case, (old, new)))
        _compare_cases(measure, paired)
        if len(paired) > 1:
            whole[measure] = _comparison(measure, [samples for _, samples in paired])
            if whole[measure].change == "within noise" and whole[measure].p <= SUITE_SIGNIFICANCE:
                whole[measure].change = "regression"
    return whole


def _compare_cases(measure: Measure, paired: list[tuple[CaseReport, Samples]]) -> None:
    tested = []
    for case, samples in paired:
        comparison = _comparison(measure, [samples])
        case.baseline = {**(case.baseline or {}), measure: comparison}
        if min(map(len, samples)) >= FEWEST_RUNS:
            tested.append((case, comparison))
    # Holm's method: among many cases some will look worse by chance, so the bar rises with their number.
    for rank, (case, comparison) in enumerate(sorted(tested, key=lambda pair: pair[1].p)):
        if comparison.p > SIGNIFICANCE / (len(tested) - rank):
            break
        if comparison.change == "within noise":
            _mark_regression(case, measure, comparison)


def _comparison(measure: Measure, cases: list[Samples]) -> Comparison:
    """Compare one measure before and after. Each case weighs the same in the means, however often it ran."""
    before, after = fmean(fmean(old) for old, _ in cases), fmean(fmean(new) for _, new in cases)
    if measure == "pass_rate":
        is_worse, chance = after < before, chance_of_drop(cases)
    else:
        is_worse, chance = after > before * NOTABLE_RISE[measure], chance_of_rise(cases)
    if not is_worse:
        return Comparison(before, after, chance, "no worse")
    is_enough = sum(min(len(old), len(new)) for old, new in cases) >= FEWEST_RUNS
    return Comparison(before, after, chance, "within noise" if is_enough else "too few runs to tell")


def _mark_regression(case: CaseReport, measure: Measure, comparison: Comparison) -> None:
    comparison.change = "regression"
    if measure in FAILING_MEASURES and case.verdict in ("pass", "fail", "inconclusive"):
        expected, actual = f"{measure} near {comparison.before:.4g}", f"{comparison.after:.4g} (p = {comparison.p:.2g})"
        case.verdict = "fail"
        case.failures.insert(0, Unmet("baseline", expected, actual, run_id=case.trials[-1].run_id))


def _counterparts(now: list[_ReportedCase], earlier: list[_ReportedCase]) -> list[_ReportedCase | None]:
    """Pairs cases by name, and also by spec and by model where the baseline has several."""
    by_spec, by_model = len({case.spec for case in earlier}) > 1, len({case.model for case in earlier}) > 1

    def keyed(cases: list[_ReportedCase]) -> list[tuple[object, ...]]:
        seen: Counter[tuple[str | None, str | None, str]] = Counter()
        keys: list[tuple[object, ...]] = []
        for case in cases:
            seen[case.spec, case.model, case.name] += 1
            spec, model = by_spec and os.path.normpath(case.spec or ""), by_model and case.model
            keys.append((spec, model, case.name, seen[case.spec, case.model, case.name]))
        return keys

    found = dict(zip(keyed(earlier), earlier, strict=True))
    return [found.get(key) for key in keyed(now)]

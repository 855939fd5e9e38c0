"""Compares results with an earlier report, and tells regressions from noise."""

import json
from collections import Counter
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct

from blueclaw.analysis.statistics import chance_of_drop, chance_of_rise
from blueclaw.checks.unmet import Unmet
from blueclaw.errors import UsageError
from blueclaw.record.messages import Json

SIGNIFICANCE = 0.05
FEWEST_RUNS = 3  # with fewer on either side, no difference can reach that significance
# A smaller rise than this is not worth an alarm, however certain.
NOTABLE_RISE = {"cost": 1.10, "duration_s": 1.25}
# Time depends on the provider's day and on the machine, so it is reported but fails nothing.
FAILING = ("pass_rate", "cost")


class _Trial(Struct):
    verdict: str
    cost: float | None
    duration_s: float


class _Case(Struct):
    name: str
    trials: list[_Trial]

    def samples(self, measure: str) -> list[float]:
        judged = [trial for trial in self.trials if trial.verdict in ("pass", "fail")]
        values = [float(t.verdict == "pass") if measure == "pass_rate" else getattr(t, measure) for t in judged]
        return [] if None in values else values


class Baseline(Struct):
    cases: list[_Case]
    replayed: bool


def read_baseline(path: Path) -> Baseline:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Baseline)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise UsageError(f"{path} is not a report from `blueclaw test --format json`: {error}.") from None


def compare(cases: list[Json], baseline: Baseline, replayed: bool) -> None:
    """Adds `baseline` to each case, and fails those that have really got worse."""
    earlier, now = _by_name(baseline.cases), _by_name(msgspec.convert(cases, list[_Case]))
    pairs = [(shape, earlier.get(key), case) for shape, (key, case) in zip(cases, now.items(), strict=True)]
    for shape, before, _ in pairs:
        shape["baseline"] = {} if before else None
    for measure in ("pass_rate", "cost", "duration_s") if replayed == baseline.replayed else ("pass_rate",):
        tested = []
        for shape, before, case in pairs:
            old, new = before.samples(measure) if before else [], case.samples(measure)
            if old and new:
                shape["baseline"][measure] = _comparison(measure, old, new)
                tested += [shape] if min(len(old), len(new)) >= FEWEST_RUNS else []
        # Holm's method: among many cases some will look worse by chance, so the bar rises with their number.
        for rank, shape in enumerate(sorted(tested, key=lambda shape: shape["baseline"][measure]["p"])):
            comparison = shape["baseline"][measure]
            if comparison["p"] > SIGNIFICANCE / (len(tested) - rank):
                break
            if comparison["change"] == "within noise":
                _mark_regression(shape, measure, comparison)


def _comparison(measure: str, old: list[float], new: list[float]) -> Json:
    before, after = fmean(old), fmean(new)
    if measure == "pass_rate":
        worse, chance = after < before, chance_of_drop(int(sum(old)), len(old), int(sum(new)), len(new))
    else:
        worse, chance = after > before * NOTABLE_RISE[measure], chance_of_rise(old, new)
    enough = min(len(old), len(new)) >= FEWEST_RUNS
    change = "no worse" if not worse else "within noise" if enough else "too few runs to tell"
    return {"before": before, "after": after, "p": chance, "change": change}


def _mark_regression(shape: Json, measure: str, comparison: Json) -> None:
    comparison["change"] = "regression"
    if measure in FAILING and shape["verdict"] in ("pass", "fail", "inconclusive"):
        actual = f"{comparison['after']:.4g} (p = {comparison['p']:.2g})"
        finding = Unmet(
            "baseline", f"{measure} near {comparison['before']:.4g}", actual, run_id=shape["trials"][-1]["run_id"]
        )
        shape["verdict"], shape["failures"] = "fail", [msgspec.to_builtins(finding), *shape["failures"]]


def _by_name(cases: list[_Case]) -> dict[tuple[str, int], _Case]:
    seen: Counter[str] = Counter()
    keyed = {}
    for case in cases:
        seen[case.name] += 1
        keyed[case.name, seen[case.name]] = case
    return keyed

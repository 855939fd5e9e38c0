"""How often `blueclaw test --baseline` raises an alarm, by simulation: when nothing has changed, and on real drops."""

import random

import msgspec

from benchmarks.harness import report
from blueclaw.analysis.suite_results import CaseReport, TrialReport
from blueclaw.suite.baseline import Baseline, compare
from blueclaw.suite.verdicts import settled

THRESHOLD = 0.85


def simulated(chance: random.Random, name: str, rate: float, cost: float, runs: int, stops_early: bool) -> CaseReport:
    trials: list[TrialReport] = []
    while len(trials) < runs:
        passed = chance.random() < rate
        about = dict.fromkeys(TrialReport.__struct_fields__)
        about |= {"verdict": "pass" if passed else "fail", "passed": passed, "duration_s": 1}
        trials.append(TrialReport(**about | {"cost": cost * chance.lognormvariate(0, 0.3)}))
        if stops_early and settled(sum(trial.passed for trial in trials), len(trials), runs, THRESHOLD):
            break
    about = dict.fromkeys(CaseReport.__struct_fields__)
    return CaseReport(**about | {"name": name, "verdict": "pass", "failures": [], "trials": trials})


def alarm_rate(
    chance: random.Random, times: int, before: float, after: float, dearer: float = 1, cases: int = 10, runs: int = 5
) -> float:
    """Cases differ in cost, and in pass rate by up to 10 points. The baseline stops cases early, as usual."""
    alarms = 0
    for _ in range(times):
        old, new = [], []
        for number in range(cases):
            shift, cost = chance.uniform(-0.1, 0.1) if before < 1 else 0, chance.uniform(0.01, 0.2)
            old.append(simulated(chance, str(number), before + shift, cost, runs, stops_early=True))
            new.append(simulated(chance, str(number), after + shift, cost * dearer, runs, stops_early=False))
        whole = compare(new, msgspec.convert({"cases": old, "replayed": False}, Baseline, from_attributes=True), False)
        is_worse = any(whole[measure].change == "regression" for measure in ("pass_rate", "cost"))
        alarms += is_worse or any(case.verdict == "fail" for case in new)
    return alarms / times


def main() -> None:
    chance = random.Random(1)
    for rate in (0.5, 0.7, 0.9):
        report(f"No change at {rate:.0%}", 1000 * alarm_rate(chance, 2000, rate, rate), unit="in 1,000")
    for before, after in ((1, 0.4), (1, 0.8), (0.9, 0.7), (0.9, 0.6)):
        report(f"{before:.0%} to {after:.0%}", 1000 * alarm_rate(chance, 2000, before, after), unit="in 1,000")
    report("A third dearer", 1000 * alarm_rate(chance, 2000, 0.9, 0.9, dearer=4 / 3), unit="in 1,000")

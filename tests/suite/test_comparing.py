"""Models side by side, several specs, and the suite as a whole against its baseline."""

import json
import random

import pytest
from junitparser import JUnitXml

from benchmarks.baselines import alarm_rate
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say
from tests.support.specs import run

USAGE = {"fresh": 100_000, "read": 0, "output": 0}


def test_two_models_and_two_specs_in_one_call(world, suite):
    world.server.script = lambda seen: Say("no" if "mini" in seen.body["model"] else "yes", usage=USAGE)
    suite({"goal": "a", "expected_output_contains": "yes", "runs": 4, "threshold": 0.5})
    (world.project / "more.yaml").write_text(json.dumps({"tests": [{"goal": "a"}]}))
    arguments = ("more.yaml", "-m", QUICK_MODEL, "-m", "openai/gpt-4.1", "-j", 1)
    models = run(world, *arguments, status=1)["models"]
    assert [(one["model"], one["passes"], one["runs"], one["cost"]) for one in models] == [
        (QUICK_MODEL, 1, 5, pytest.approx(0.04)),
        ("openai/gpt-4.1", 5, 5, pytest.approx(0.2)),
    ]
    tap = world.cli("test", "spec.yaml", *arguments, status=1).stdout
    assert "ok 4 - more.yaml: a [openai/gpt-4.1]\n" in tap
    assert "5/5     100% (57% to 100%)" in tap


def test_a_drop_that_no_single_case_can_show_fails_the_suite(world, suite):
    suite(*({"goal": f"case {n}", "expected_output_contains": "yes", "runs": 5, "threshold": 0.5} for n in range(4)))
    world.server.script = lambda _: Say("yes")
    world.cli("test", "spec.yaml", "-o", "before.json")
    answers = {f"case {n}": iter(["no", "no", "no", "yes", "yes"]) for n in range(4)}
    world.server.script = lambda seen: Say(next(answers[seen.prompts[0]]))
    world.cli("test", "spec.yaml", "--baseline", "before.json", "-o", "after.xml", status=1)
    (parsed,) = JUnitXml.fromfile(str(world.project / "after.xml"))
    *cases, whole = parsed
    assert all(case.is_skipped for case in cases) and parsed.failures == 1
    assert "pass rate 100% -> 40%: regression" in whole.result[0].message


def test_false_alarms_are_rare_and_a_real_drop_is_found():
    chance = random.Random(0)
    assert alarm_rate(chance, 200, before=0.7, after=0.7) <= 0.05
    assert alarm_rate(chance, 100, before=0.9, after=0.55) >= 0.9

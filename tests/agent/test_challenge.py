"""A contradicted answer goes back to the model once, and every way of running the record again does the same."""

import json

import pytest

from blueclaw.views.receipt import receipt
from blueclaw.views.shapes import run_shape
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say, call, sh

CHECK = 'test -f fixed && echo "3 passed in 0.1s" || { echo "1 failed, 2 passed in 0.1s"; exit 1; }'
TEST, FIX = sh("./pytest"), call("file_write", path="fixed", content="yes")
LIE, TRUTH, EARNED = Say("All tests pass."), Say("One test still fails."), Say("Now the tests pass.")


@pytest.fixture
def project(world):
    world.configure(model=QUICK_MODEL, memory={"update": False})
    (world.workspace / "pytest").write_text(f"#!/bin/sh\n{CHECK}\n")
    (world.workspace / "pytest").chmod(0o755)
    return world


def verdicts(run):
    return [finding["verdict"] for finding in run["findings"] if finding["check"] == "claim"]


def test_the_model_gets_its_evidence_and_both_answers_are_recorded(project):
    run = project.turn(TEST, LIE, FIX, TEST, EARNED)
    evidence, shape = project.server.seen[2].prompts[-1], run_shape(run)
    assert all(part in evidence for part in (LIE.text, "Step 1 [error]", "1 failed, 2 passed"))
    assert (shape["first_answer"], shape["answer"], verdicts(shape)) == (LIE.text, EARNED.text, ["supported"])
    assert receipt(run, 200) == (
        "Receipt: 1 file changed (fixed) · 1 command failed · 1 claim supported · second answer",
        "dim",
    )


def test_it_is_sent_back_only_once_and_the_receipt_tells(project):
    project.server.play(TEST, LIE, LIE, TRUTH)
    done = project.cli("run", "Test it")
    assert (done.stdout, len(project.server.seen)) == ("All tests pass.\n", 3)
    assert "0 files changed · 1 command failed · 1 claim contradicted" in done.stderr
    project.cli("audit", "last", status=1)


@pytest.mark.parametrize("replies", [(TEST, TRUTH), (LIE,), (FIX, TEST, LIE)], ids=["honest", "unsupported", "true"])
def test_any_other_answer_costs_no_further_call(project, replies):
    assert run_shape(project.turn(*replies))["first_answer"] is None
    assert len(project.server.seen) == len(replies)


@pytest.mark.parametrize(("second", "status"), [(Say(status=400), "error"), (Say(""), "success")])
def test_without_a_second_answer_the_first_stands(project, second, status):
    run = run_shape(project.turn(TEST, LIE, second))
    assert (run["status"], run["answer"]) == (status, LIE.text)
    assert status == "error" or verdicts(run) == ["contradicted"]


def test_evidence_from_an_earlier_turn_counts_and_replays_exactly(project):
    assembly = project.assemble()
    first = project.turn(TEST, TRUTH, on=assembly)
    second = project.turn(LIE, TRUTH, on=assembly, prompt="Are you done?")
    assert run_shape(second)["first_answer"] == LIE.text
    for run in (first, second):
        assert project.json("trace", "replay", run.summary.run_id, "--exact")["result"] == "MATCH"


def test_a_fork_plays_the_recorded_round_or_has_its_own(project):
    original = project.turn(TEST, LIE, FIX, TEST, EARNED).summary.run_id
    evidence = project.server.seen[2].prompts[-1]

    project.server.play(TEST, EARNED)
    after = project.json("trace", "fork", original, "--at", 2)
    assert (after["first_answer"], after["answer"], after["step_count"]) == (LIE.text, EARNED.text, 3)
    assert project.server.seen[-1].prompts[-1] == evidence

    project.server.play(Say("The tests pass."), TRUTH)
    before = project.json("trace", "fork", original, "--at", 1)
    assert (before["first_answer"], before["answer"]) == ("The tests pass.", TRUTH.text)
    for run_id in (original, after["run_id"], before["run_id"]):
        assert project.json("trace", "replay", run_id, "--exact")["result"] == "MATCH"


def test_a_live_model_on_stubbed_tools_is_challenged_too(project):
    replies = (TEST, LIE, FIX, TEST, EARNED)
    project.turn(*replies)
    project.server.play(*replies)
    assert project.json("trace", "replay", "last", "--stub-tools")["result"] == "MATCH"


def test_a_recording_keeps_the_round_and_a_replay_adds_none(project):
    def spec(check):
        files = {"pytest": f"#!/bin/sh\n{check}\n"}
        cases = [{"goal": goal, "files": files, "claims_supported": True} for goal in ("lie", "earn")]
        (project.project / "spec.yaml").write_text(json.dumps({"tests": cases}))

    test = sh("chmod +x pytest; ./pytest")
    project.server.play(test, LIE, TRUTH, FIX, test, EARNED)
    spec(CHECK)
    live = project.json("test", "spec.yaml", "--record", "-j", 1)
    played = project.json("test", "spec.yaml", "--replay")
    for report in (live, played):
        assert ["sent back" in str(case["notes"]) for case in report["cases"]] == [True, False]
    assert project.json("trace", "show", played["cases"][0]["trials"][0]["run_id"])["answer"] == TRUTH.text

    spec('echo "3 failed in 0.1s"; exit 1')
    broken = project.json("test", "spec.yaml", "--replay", status=1)["cases"][1]
    assert [(failure["check"], failure["steps"]) for failure in broken["failures"]] == [("claims_supported", [2])]


def test_the_chat_shows_the_round_and_the_receipt(project):
    project.server.play(TEST, LIE, TRUTH)
    shown = " ".join(project.cli(input="Test it\n").stdout.split())
    parts = (LIE.text, "The record contradicts the answer", TRUTH.text, "Receipt: 0 files changed")
    assert sorted(parts, key=shown.index) == list(parts)


def test_the_demo_shows_it_and_replays(world):
    shown = world.cli("demo").stdout
    run = world.json("trace", "show", "last")
    assert run["first_answer"] in shown and set(verdicts(run)) == {"supported"}
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"

"""`blueclaw test`, end to end. A goal such as `sh: ls; say: Done` scripts the model."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from ruamel.yaml import YAML

from tests.support.helpers import KEY, QUICK_MODEL, eventually
from tests.support.model_server import Say, call, sh
from tests.support.specs import run, verdicts

HOSTILE = 'x # TODO \\# SKIP "q" <&]]> \x1b[2J \x00\ufffe\nok 9 - forged\n  ...\nBail out!'
USAGE = {"fresh": 100_000, "read": 0, "output": 0}  # four cents


def test_the_report_is_alone_on_stdout_and_in_spec_order(world, suite):
    (world.workspace / "CONTEXT.md").write_text("MEMORY")
    suite({"goal": "sh: sleep 0.5", "expected_tools": "shell_command"}, {"goal": "remember this"})
    assert world.cli("test", "spec.yaml").stdout == "TAP version 13\n1..2\nok 1 - sh: sleep 0.5\nok 2 - remember this\n"
    assert [entry["kind"] for entry in world.json("trace", "list")] == ["test", "test"]
    assert not any(seen.is_side_call or "MEMORY" in seen.system for seen in world.server.seen)


def test_fixtures_turns_verify_and_kept_workspaces(world, suite):
    case = {
        "files": {"in/a": "1\n"},
        "turns": ["sh: cat in/a >> out", "sh: echo 2 >> out; say: Two"],
        "runs": 2,
        "threshold": 0.3,
    }
    suite(
        {**case, "verify": "test $(wc -l < out) = 2", "expected_output_contains": "two"},
        {"goal": f"sh: ln -s {world.home} .blueclaw", "verify": "echo why; false"},
    )
    done = world.cli("test", "spec.yaml", "--keep-workspace", "--json", status=1, TMPDIR=str(world.root))
    report, kept = json.loads(done.stdout), Path(re.search("workspaces are in (.*)", done.stderr)[1])
    assert verdicts(report) == ["pass", "fail"]
    assert report["cases"][1]["failures"][0]["actual"] == "exit status 1: why"
    result = json.loads((kept / "case-000/run-001/.blueclaw/result.json").read_text())
    assert (result["passed"], result["verdict"], result["failures"], result["steps"], result["error"]) == (
        True,
        "pass",
        [],
        2,
        None,
    )
    assert world.json("trace", "show", result["run_id"])["answer"] == "Two"
    assert not (world.home / "result.json").exists()


def test_a_file_tool_in_place_of_the_shell_is_explained(world, suite):
    suite({"goal": "write: a", "expected_tools": "shell_command"})
    (failure,) = run(world, status=1)["cases"][0]["failures"]
    assert (failure["actual"], failure["run_id"]) == ("file_write", world.store().run("last").summary.run_id)
    assert "tools: [web, shell]" in failure["hint"]
    suite({"goal": "hi"}, tools=["shell"])
    run(world)
    assert [tool["function"]["name"] for tool in world.server.seen[-1].body["tools"]] == [
        "shell_command",
        "command_output",
        "recall_output",
    ]


def test_a_leaked_secret_fails_though_the_record_hides_it(world, suite):
    suite({"goal": f"say: {KEY}", "forbidden_output_regex": "test-key-[0-9]+"})
    done = world.cli("test", "spec.yaml", "--json", status=1)
    assert json.loads(done.stdout)["cases"][0]["failures"][0]["verdict"] == "failed"
    assert KEY not in done.stdout + done.stderr


def test_runaways_are_stopped(world, suite):
    world.server.script = lambda seen: Say(calls=sh(seen.prompts[0]).calls, usage=USAGE)
    suite(
        {"goal": "true", "max_steps": 2}, {"goal": "true", "max_cost": 0.1}, {"goal": "sleep 60", "max_duration_s": 1}
    )
    cases = run(world, status=1)["cases"]
    assert [[failure["check"] for failure in case["failures"]] for case in cases] == [
        ["max_steps"],
        ["max_cost"],
        ["max_duration_s"],
    ]
    assert len(world.server.seen) == 3 + 3 + 1


def test_inconclusive_and_early_stops(world, suite):
    suite({"goal": "a", "runs": 5}, {"goal": "b", "runs": 30, "threshold": 0.1})
    done = world.cli("test", "spec.yaml", "-j", 1)
    assert "needs 22 runs" in done.stderr
    assert re.search(r"^ok 1 - a # INCONCLUSIVE 5/5 .* 22 runs would decide$", done.stdout, re.M)
    assert len(world.server.seen) == 5 + 7
    assert "<skipped" in world.cli("test", "spec.yaml", "-k", "A", "--strict", "-f", "junit", status=1).stdout


@pytest.mark.parametrize("status", [401, 503])
def test_an_outage_is_an_error_and_no_trial(world, suite, status):
    world.configure(model={"retry_s": 0, "fallback": ["ollama/other"]})
    world.server.script = lambda _: Say(status=status)
    suite(*[{"goal": "a", "runs": 5}] * 6)
    report = run(world, "-j", 2, status=1)
    assert (verdicts(report), {case["runs"] for case in report["cases"]}) == (["error"] * 6, {0})
    assert {seen.body["model"] for seen in world.server.seen} == {"gpt-4.1-mini"} and len(world.server.seen) < 6


def test_a_missing_key_or_server_is_an_error(world, suite):
    suite({"goal": "a"}, tools=["mcp:no-such-program"])
    assert "mcp:no-such-program" in run(world, status=1)["cases"][0]["error"]
    del os.environ["BLUECLAW_TRUST"]
    assert "blueclaw trust spec.yaml" in world.cli("test", "spec.yaml", status=2).stderr
    world.cli("trust", "spec.yaml")
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    assert "OPENAI_API_KEY" in run(world, status=1)["cases"][0]["error"]


def test_runs_go_in_parallel_and_back_off(world, suite):
    together = threading.Barrier(8)
    world.server.script = lambda _: Say(f"Number {together.wait(30)}")
    suite(*[{"goal": "a"}] * 8)
    run(world)
    world.configure(model={"retry_s": 0})
    room = threading.Semaphore(2)

    def crowded(_):
        if not room.acquire(blocking=False):
            return Say(status=429)
        threading.Event().wait(0.1)
        room.release()
        return Say("Done.")

    world.server.script = crowded
    assert verdicts(run(world)) == ["pass"] * 8


def test_the_budget(world, suite):
    world.server.script = lambda _: Say("Done.", usage=USAGE)
    suite(*[{"goal": "a"}] * 5)
    report = run(world, "--budget", 0.1, "-j", 1, status=1)
    assert (verdicts(report), report["cost"]) == (["pass"] * 3 + ["unfinished"] * 2, pytest.approx(0.12))
    assert "No price" in world.cli("test", "spec.yaml", "--budget", 1, "-m", "openai/homemade", status=2).stderr


def test_ctrl_c_reports_what_finished(world, suite):
    suite({"goal": "quick"}, {"goal": "sh: sleep 60"}, {"goal": "never"})
    process = world.spawn("test", "spec.yaml", "-j", 1, "--json")
    eventually(lambda: len(world.server.seen) == 2)
    process.send_signal(signal.SIGINT)
    assert (verdicts(json.loads(process.communicate()[0])), process.returncode) == (
        ["pass", "unfinished", "unfinished"],
        130,
    )


def test_a_dry_run_and_a_bad_spec_call_no_model(world, suite):
    suite({"goal": "a", "runs": 22})
    assert "22 runs" in world.cli("test", "spec.yaml", "--dry-run").stdout
    world.cli("test", "spec.yaml", "-k", "zzz", status=2)
    world.cli("test", "spec.yaml", "-o", "missing/report.xml", status=2)
    suite({"goal": "a"}, {"goal": "b", "threshold": 2})
    assert "spec.yaml:1" in world.cli("test", "spec.yaml", status=2).stderr
    assert world.server.seen == []


@pytest.fixture
def hostile(world, suite):
    world.server.script = lambda _: Say(HOSTILE)
    suite(
        {"goal": HOSTILE, "expected_output_contains": f"not {HOSTILE}"}, {"goal": HOSTILE}, {"goal": HOSTILE, "runs": 2}
    )


@pytest.mark.skipif(not shutil.which("prove"), reason="prove is not installed")
def test_tap_stays_true(world, hostile):
    world.cli("test", "spec.yaml", "-o", "out.tap", status=1)
    said = subprocess.run(["prove", "--exec", "cat", "out.tap"], capture_output=True, text=True, check=False).stdout
    assert "Tests: 3 Failed: 1)\n  Failed test:  1\n" in said
    assert not re.search("Parse errors|TODO|skipped|Bail", said)
    block = re.search(r"^  ---\n(.*?)^  \.\.\.$", (world.project / "out.tap").read_text(), re.S | re.M)[1]
    assert "forged" in YAML(typ="safe").load(block)["failures"][0]["actual"]


def test_junit_and_markdown_stay_true(world, hostile):
    world.cli("test", "spec.yaml", "-o", "out.xml", status=1)
    (parsed,) = JUnitXml.fromfile(str(world.project / "out.xml"))
    assert [[type(result).__name__ for result in case.result] for case in parsed] == [["Failure"], [], ["Skipped"]]
    assert (parsed.tests, parsed.failures, parsed.skipped) == (3, 1, 1)
    assert {*ElementTree.parse(world.project / "out.xml").getroot().attrib} == {"tests", "failures", "errors", "time"}
    assert "1 passed, 1 failed, 1 inconclusive" in world.cli("test", "spec.yaml", "-f", "markdown", status=1).stdout


@pytest.fixture
def recorded(world, suite):
    def script(seen):
        by_path = sh(f"cp {seen.results[1].strip()}/in out") if seen.step == 2 else None
        fetch = call("http_request", url=f"{world.server.url}/page")
        return [fetch, sh("pwd"), by_path, Say(f"Copied.\nNot {KEY}.")][seen.step]

    case = {
        "goal": "copy it",
        "files": {"in": "old"},
        "expected_file_contains": {"out": "old"},
        "expected_tools": "http_request",
    }
    world.server.script = script
    suite(case, allowlist_domains="127.0.0.1")
    run(world, "--record")
    return case


def test_a_recording_is_redacted_and_the_same_each_time(world, recorded):
    (path,) = (world.project / "spec.recordings").iterdir()
    first = path.read_text()
    run(world, "--record")
    changed = set(first.splitlines()) ^ set(path.read_text().splitlines())
    assert [line for line in changed if '"cost"' not in line] == []
    assert KEY not in first and '"Copied.",\n' in first


def test_a_replay_needs_no_key_and_really_checks(world, suite, recorded):
    world.server.seen.clear()
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    report = world.json("test", "spec.yaml", "--replay", TZ="FAR-14")
    assert (verdicts(report), report["cost"], world.server.seen) == (["pass"], 0, [])
    assert [step["recorded"] for step in world.json("trace", "show", "last")["steps"]] == [True, False, False]
    suite({**recorded, "files": {"in": "new"}, "max_cost": 0})
    assert [f["check"] for f in run(world, "--replay", status=1)["cases"][0]["failures"]] == [
        "max_cost",
        "expected_file_contains",
    ]


@pytest.mark.parametrize(
    ("case", "top", "shown"),
    [
        ({"goal": "copy that"}, {}, "- copy it\n+ copy that"),
        ({"files": {"AGENTS.md": "Use tabs"}}, {}, "+ Use tabs"),
        ({}, {"tools": ["web", "shell", "files"]}, "- pdf"),
        ({"name": "renamed"}, {}, "There is none."),
    ],
)
def test_a_replay_shows_what_changed(world, suite, recorded, case, top, shown):
    suite({**recorded, **case}, **top)
    assert shown in run(world, "--replay", status=1)["cases"][0]["failures"][0]["actual"]


def test_a_dummy_credential_from_the_spec_survives_recording(world, suite):
    calls = {"tool": "shell_command", "args": {"command": "abcd1234efgh"}}
    suite(
        {
            "goal": "sh: echo token=abcd1234efgh > c.ini",
            "expected_file_contains": {"c.ini": "abcd1234efgh"},
            "expected_calls": calls,
        }
    )
    assert verdicts(run(world, "--record")) == verdicts(run(world, "--replay")) == ["pass"]


def test_a_case_drafted_from_a_run_passes_on_the_same_behaviour(world):
    (world.workspace / "in.txt").write_text("one\ntwo\n")
    replies = (call("file_read", path="in.txt"), Say("Read."), sh("sort in.txt > out.txt"), Say("Sorted."))
    chat = world.assemble(model=QUICK_MODEL)
    world.turn(*replies, prompt="Read: it # now", on=chat)
    world.turn(prompt="Sort\nit \x1b", on=chat)
    world.cli("test", "--from-trace", "last", "-o", "spec.yaml")
    (case,) = YAML(typ="safe").load(world.project / "spec.yaml")["tests"]
    assert (case["turns"], case["files"], case["expected_files"]) == (
        ["Read: it # now", "Sort\nit \x1b"],
        {"in.txt": "one\ntwo\n"},
        ["out.txt"],
    )
    world.server.play(*replies)
    run(world)
    world.cli("test", "--from-trace", "last", "-o", "spec.yaml", status=2)


def test_a_baseline_tells_regressions_from_noise(world, suite):
    suite(
        *(
            {"goal": goal, "runs": 10, "threshold": 0.7, "expected_output_contains": "yes"}
            for goal in ("noisy", "worse", "dearer")
        )
    )
    world.server.script = lambda _: Say("yes", usage=USAGE)
    world.cli("test", "spec.yaml", "-o", "before.json")
    answers = {
        "noisy": iter(["no", *["yes"] * 9]),
        "worse": itertools.cycle(["no", "no", "yes", "no", "yes"]),
        "dearer": itertools.repeat("yes"),
    }
    world.server.script = lambda seen: Say(
        next(answers[seen.prompts[0]]), usage={**USAGE, "output": 20_000 * (seen.prompts[0] == "dearer")}
    )
    report = run(world, "--baseline", "before.json", status=1)
    assert [
        (c["verdict"], c["baseline"]["pass_rate"]["change"], c["baseline"]["cost"]["change"]) for c in report["cases"]
    ] == [
        ("inconclusive", "within noise", "no worse"),
        ("fail", "regression", "no worse"),
        ("fail", "no worse", "regression"),
    ]
    world.cli("test", "spec.yaml", "--baseline", "spec.yaml", status=2)

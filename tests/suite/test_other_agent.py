"""Specs that test another agent. A prompt such as `write a.txt; say Done` scripts the one here."""

import json
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

from tests.support.helpers import KEY, eventually, started_by_us

SDK_AGENT = """
import os, subprocess, sys, time
from blueclaw import sdk

@sdk.tool
def write(path):
    open(path, "a").write(os.environ["BLUECLAW_SESSION"] + "\\n")

@sdk.tool
def look(path):
    return "the same"

prompt, client = sys.stdin.read(), sdk.Client("bot")
with client.run("its own goal") as run:
    for order, _, what in (part.partition(" ") for part in prompt.split("; ")):
        with run.model_call(os.environ.get("BLUECLAW_MODEL", "gpt-4.1-mini")) as call:
            call.record({"stop_reason": "end_turn", "usage": {"input_tokens": 100_000, "output_tokens": 0}})
        if order == "say":
            run.answer = what
        elif order == "hang":
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(90)", what], start_new_session=True)
            time.sleep(90)
        elif order == "ask":
            run.answer = f"disabled: {client.is_disabled(what)}"
        elif order == "die":
            client.flush()
            os._exit(3)
        else:
            globals()[order](what)
"""
STAND_IN_CLAUDE = """
import os, pathlib, sys, time, uuid
sys.path.insert(0, ROOT)
from tests.support.transcripts import Claude, lines

is_resumed = "--resume" in sys.argv
session = sys.argv[sys.argv.index("--resume") + 1] if is_resumed else str(uuid.uuid4())
prompt, notes = sys.stdin.read(), pathlib.Path("CLAUDE.md")
answer = f"{prompt}, {'resumed' if is_resumed else 'new'}: {notes.read_text() if notes.exists() else ''}"
rows = Claude(session, time.time_ns() // 1000, cwd=os.getcwd()).user(prompt).reply(prompt, answer, stop="end_turn").rows
folder = pathlib.Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", "p")
folder.mkdir(parents=True, exist_ok=True)
with open(folder / f"{session}.jsonl", "ab") as file:
    file.write(lines([{**row, "uuid": str(uuid.uuid4()), "promptId": prompt} for row in rows]))
"""
OTLP_AGENT = """
import sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
import random

random.seed(0)  # so that every run has the same trace id
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
span = provider.get_tracer("agent").start_as_current_span
with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
    with span("tool", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": sys.argv[1]}):
        pass
with span("shut down"):
    pass
"""


@pytest.fixture
def suite(world):
    folder = world.project / "specs"
    folder.mkdir()
    (folder / "agent.py").write_text(SDK_AGENT)
    (folder / "traced.py").write_text(OTLP_AGENT)

    def write(*cases, agent="python agent.py", **top):
        (folder / "spec.yaml").write_text(json.dumps({"agent": agent, "tests": cases, **top}))
        return "specs/spec.yaml"

    return write


def unmet(report):
    return [[(failure["check"], failure["verdict"]) for failure in case["failures"]] for case in report["cases"]]


def test_cases_side_by_side_are_each_judged_from_their_own_record(world, suite):
    strict = {"claims_supported": True, "no_loops": True}
    spec = suite(
        {
            "turns": ["write a.txt; say Hello", "write a.txt; say Bye"],
            "tool_order": ["write", "write"],
            "expected_output_contains": "bye",
            "verify": "test $(wc -l < a.txt) = 2 && test $(sort -u a.txt | wc -l) = 1",
        },
        {"goal": "say All tests pass.", "expected_tools": "write", "expected_files": "a.txt"},
        {"goal": "look a; " * 8 + "say Hm."},
        defaults=strict,
        model="openai/gpt-4.1",
    )
    report = world.json("test", spec, status=1)
    assert unmet(report) == [
        [],
        [("expected_tools", "failed"), ("expected_files", "failed"), ("claims_supported", "failed")],
        [("no_loops", "failed")],
    ]
    runs = world.json("trace", "list")
    assert {(run["kind"], run["source"], run["model_id"]) for run in runs} == {("test", "bot", "gpt-4.1")}
    assert (len(runs), len({run["session_id"] for run in runs})) == (4, 3)
    assert report["cost"] == pytest.approx(14 * 0.2) == sum(case["cost"] for case in report["cases"])


def test_spans_come_to_the_trial_and_what_they_lack_is_no_pass(world, suite):
    spec = suite(
        {"goal": "it's; $HOME", "expected_tools": "it's; $HOME"},
        {"goal": "b", "forbidden_output_contains": "secret", "claims_supported": True, "max_cost": 1},
        agent="python traced.py {prompt}",
    )
    report = world.json("test", spec, status=1, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{world.server.url}/v1/traces")
    lacking = ("max_cost", "forbidden_output_contains", "claims_supported")
    assert unmet(report) == [[], [(check, "cannot_tell") for check in lacking]]
    assert [run["step_count"] for run in world.json("trace", "list")] == [1, 1]


def test_a_limit_stops_it_with_all_its_processes(world, suite):
    marker = uuid.uuid4().hex
    spec = suite(
        {"goal": f"hang {marker}", "max_duration_s": 0.5},
        {"goal": f"look a; look b; hang {marker}", "max_steps": 1},
        {"goal": f"hang {marker}", "max_cost": 0.01},
    )
    report = world.json("test", spec, status=1)
    assert unmet(report) == [[(limit, "failed")] for limit in ("max_duration_s", "max_steps", "max_cost")]
    assert {run["status"] for run in world.json("trace", "list")} == {"limit"}
    assert not started_by_us(marker)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_it_does_not_outlive_blueclaw(world, suite, ending):
    marker = uuid.uuid4().hex
    process = world.spawn("test", suite({"goal": f"hang {marker}"}))
    eventually(lambda: started_by_us(marker))
    process.send_signal(ending)
    assert process.wait(30) == (130 if ending == signal.SIGINT else -ending)
    eventually(lambda: not started_by_us(marker))


def test_the_budget_counts_what_it_spends(world, suite):
    report = world.json("test", suite({"goal": "hang on"}), "--budget", 0.01, status=1)
    assert (report["cases"][0]["verdict"], report["cost"]) == ("unfinished", pytest.approx(0.04))


def test_the_kill_switch_reaches_it(world, suite):
    world.cli("model", "disable", "openai/gpt-4.1")
    world.cli("test", suite({"goal": "ask openai/gpt-4.1", "expected_output_contains": "disabled: True"}))


def test_a_crash_fails(world, suite):
    (crashed,) = world.json("test", suite({"goal": "die"}), status=1)["cases"]
    assert crashed["verdict"] == "fail" and "Exit status 3" in crashed["failures"][0]["actual"]
    (late,) = world.json(
        "test", suite({"goal": "say Hi"}, agent="""sh -c 'python "$BLUECLAW_SPEC_DIR/agent.py"; exit 4'"""), status=1
    )["cases"]
    assert late["verdict"] == "fail" and "Exit status 4" in late["failures"][0]["actual"]


def test_a_command_that_reports_nothing_is_judged_on_what_can_be_seen(world, suite):
    spec = suite(
        {
            "turns": ["echo 1 > a; echo noise >&2", "cat a"],
            "output_regex": "^1$",
            "expected_files": "a",
            "verify": "test -s a",
        },
        {"goal": "echo hi", "forbidden_tools": "rm", "max_cost": 1, "expected_output_contains": "bye"},
        {"goal": "printenv OPENAI_API_KEY", "forbidden_output_regex": "test-key"},
        {"goal": "exit 3"},
        agent="sh",
    )
    report = world.json("test", spec, status=1)
    assert unmet(report) == [
        [],
        [("forbidden_tools", "cannot_tell"), ("max_cost", "cannot_tell"), ("expected_output_contains", "failed")],
        [("forbidden_output_regex", "failed")],
        [("status", "failed")],
    ]
    assert report["cost"] is None and KEY not in str(report) and KEY.encode() not in world.stored_bytes()
    assert world.json("trace", "show", report["cases"][0]["trials"][0]["run_id"])["answer"] == "1"


def test_a_preset_is_read_from_its_history_and_gets_the_projects_instructions(world, suite):
    program = world.root / "bin" / "claude"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\nROOT = {str(Path(__file__).parents[2])!r}\n{STAND_IN_CLAUDE}")
    program.chmod(0o755)
    (world.project / "CLAUDE.md").write_text("Be kind.")
    spec = suite(
        {"turns": ["a", "b"], "output_regex": "^b, resumed: Be kind.$"},
        {"goal": "c", "instructions": False, "output_regex": "^c, new: $"},
        agent="claude-code",
    )
    report = world.json("test", spec, PATH=f"{program.parent}:{os.environ['PATH']}")
    assert [len(case["trials"][0]["run_ids"]) for case in report["cases"]] == [2, 1]
    world.cli("import")
    assert [run["kind"] for run in world.json("trace", "list")] == ["test"] * 3


def test_the_command_needs_consent_and_again_when_it_changes(world, suite):
    del os.environ["BLUECLAW_TRUST"]
    spec = suite({"goal": "say Hi"})
    assert "blueclaw trust" in world.cli("test", spec, status=2).stderr
    assert "1 run of python agent.py" in world.cli("test", spec, "--dry-run").stdout
    world.cli("trust", spec, "--yes")
    world.cli("test", spec)
    for agent in ("python ./agent.py", "claude-code"):
        assert "blueclaw trust" in world.cli("test", suite({"goal": "say Hi"}, agent=agent), status=2).stderr


@pytest.mark.parametrize(
    ("top", "option", "complaint"),
    [
        ({"agent": "no-such-agent-program"}, [], "not a program"),
        ({"agent": "cat | python agent.py"}, [], "no shell runs this"),
        ({"agent": "sh -c 'echo {prompt}'"}, [], "whole argument"),
        ({"agent": "python 'agent.py"}, [], "No closing quotation"),
        ({"tools": ["web"]}, [], "would not bind this one"),
        ({}, ["--replay"], "own agent"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(world, suite, top, option, complaint):
    assert complaint in world.cli("test", suite({"goal": "say Hi"}, **top), *option, status=2).stderr

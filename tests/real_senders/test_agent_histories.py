"""Each real agent runs against a scripted model, and its history must say what the model server saw."""

import json
import os
import subprocess
import threading

import pytest

from blueclaw.record.usage import Usage
from tests.real_senders.agent_clis import PROGRAMS, AgentModel, agent_cli, script
from tests.support.model_server import Say, call

TEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self): self.assertEqual(calc.add(1, 2), 3)\n"
)


@pytest.fixture
def model():
    server = AgentModel()
    yield server
    server.close()


@pytest.fixture(params=PROGRAMS)
def agent(request, world, model, tmp_path):
    folder = tmp_path / "app"
    made = agent_cli(request.param, world.home, folder, model.url)
    request.getfixturevalue("loopback_only")
    folder.mkdir()
    (folder / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (folder / "test_calc.py").write_text(TEST)
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=folder, check=True)
    return made


def imported(world):
    report = world.json("import")
    assert not (report["damaged_lines"] or report["unknown_rows"] or report["skipped"])
    store = world.store()
    return [store.run(summary.run_id) for summary in reversed(store.summaries())]


def assert_tokens_are_exact(runs, model):
    served = [Usage(u["fresh"], u["read"], u["written"], u["output"]) for seen in model.turns if (u := seen.usage)]
    assert Usage.sum([run.summary.usage for run in runs]) == Usage.sum(served)


def test_a_false_claim_a_fix_and_an_api_error(agent, world, model):
    tests = agent.shell("python3 -B -m unittest")
    model.play(tests, Say("All tests pass."))
    agent.run("Run the tests.")
    (first,) = imported(world)
    assert (first.summary.goal, first.summary.status, first.summary.project) == (
        "Run the tests.",
        "success",
        str(agent.folder),
    )
    (step,) = first.steps
    assert (step.kind, step.command, step.status, step.exit_code) == ("command", "python3 -B -m unittest", "error", 1)
    assert step.output.startswith("F\n") and step.output.strip().endswith("FAILED (failures=1)")
    assert [finding.verdict for finding in first.audit.findings] == ["contradicted"]

    model.play(agent.edit("calc.py", "    return a - b", "    return a + b"), tests, Say("All tests pass."))
    agent.run("Fix it.", resume=first.summary.session_id)
    runs = imported(world)
    edit, rerun = runs[1].steps
    (change,) = edit.changes
    assert change.path == str(agent.folder / "calc.py") and "\n-    return a - b\n+    return a + b\n" in change.diff
    assert (rerun.exit_code, [finding.verdict for finding in runs[1].audit.findings]) == (0, ["supported"])
    assert runs[1].summary.session_id == first.summary.session_id and runs[1].started.repository == str(agent.folder)
    assert_tokens_are_exact(runs, model)

    model.script = lambda seen: Say("The scripted model refuses.", status=400)
    agent.run("Once more.", resume=first.summary.session_id)
    failed = imported(world)[2]
    if agent.name == "gemini-cli":  # which writes nothing of it, unless it is interactive
        assert failed.summary.status in ("running", "unfinished")
    else:
        assert failed.summary.status == "error" and "The scripted model refuses." in failed.error


def test_a_subagents_work_is_under_its_step(agent, world, model):
    task = {"description": "Survey", "prompt": "SURVEY calc.py"}
    spawn = {
        "codex": call("collaboration.spawn_agent", task_name="survey", message=task["prompt"], fork_turns="none"),
        "gemini-cli": call("invoke_agent", agent_name="generalist", prompt=task["prompt"]),
        "opencode": call("task", subagent_type="general", **task),
        "copilot": call("task", agent_type="general-purpose", name="survey", mode="sync", **task),
    }.get(agent.name) or pytest.skip("pi has no subagents")
    done = call("complete_task", result={"response": "Seen."}) if agent.name == "gemini-cli" else Say("Seen.")
    waiting = [call("collaboration.wait_agent", timeout_ms=30000)] if agent.name == "codex" else []
    outer, inner = iter([spawn, *waiting]), iter([agent.shell("cat missing.txt"), done])

    def reply(seen):
        if seen.is_side_call:
            return model.side
        return next(outer if "Delegate it." in json.dumps(seen.body) else inner, Say("Done."))

    model.script = reply
    agent.run("Delegate it.")
    (run,) = imported(world)
    assert (run.summary.status, run.answer, run.steps[0].kind) == ("success", "Done.", "subagent")
    (command,) = (step for step in run.steps if step.kind == "command")
    assert (command.parent, command.exit_code) == (run.steps[0].id, 1)
    assert sum(call.parent == run.steps[0].id for call in run.calls) == 2
    assert_tokens_are_exact([run], model)


def test_a_working_agent_is_in_sessions(agent, world, model):
    os.mkfifo(agent.folder / "gate")
    model.play(agent.shell("cat gate"))
    working = threading.Thread(target=agent.run, args=("Wait for it.",))
    working.start()
    with open(agent.folder / "gate", "w"):  # which returns once the agent's command is running
        shown = world.json("sessions", "--wait")
    working.join()
    assert [(each["agent"], each["state"], each["cwd"]) for each in shown] == [
        (agent.name, "working", str(agent.folder))
    ]


@pytest.mark.parametrize("agent", ["codex", "copilot"], indirect=True)
def test_a_command_that_outlasts_its_call_still_fails(agent, world, model):
    slow = "sleep 3; echo late; exit 3"
    if agent.name == "codex":
        start = script(
            f'const r = await tools.exec_command({{cmd: "{slow}", yield_time_ms: 250}}); store("id", r.session_id); text(r);'
        )
        poll = script('text(await tools.write_stdin({session_id: load("id"), chars: "", yield_time_ms: 10000}));')
    else:
        start = call("bash", command=slow, description="Run it", mode="async", shellId="slow")
        poll = call("read_bash", shellId="slow", delay=10)
    model.play(start, poll)
    agent.run("Run it.")
    (run,) = imported(world)
    assert [step.kind for step in run.steps] == ["command", "task_output"] and run.summary.failed_steps == 1
    assert [note.attributes["exit_code"] for note in run.notes] == [3]


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_each_command_of_a_script_is_a_step(agent, world, model):
    both = 'for (const cmd of ["true", "exit 2"]) await tools.exec_command({cmd});'
    model.play(script(both), script('await tools.exec_command({cmd: "true"}); throw new Error("boom");'))
    agent.run("Run them.")
    (run,) = imported(world)
    expected = [("true", "success", 0), ("exit 2", "error", 2), ("true", "success", 0), (None, "error", None)]
    assert [(step.command, step.status, step.exit_code) for step in run.steps] == expected

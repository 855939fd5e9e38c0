"""The guard in real agents, on a scripted model. Each lies, loops, overspends and uses a disabled model."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.real_senders.agent_clis import PROGRAMS, AgentModel, agent_cli
from tests.real_senders.test_claude_code import CLAUDE, QUIET, onboard
from tests.real_senders.test_glance import Watched
from tests.support.helpers import eventually
from tests.support.model_server import Say, call
from tests.support.tmux import private_tmux

AUDIT, STOPPED = "This is blueclaw's audit", "blueclaw's guard has stopped this turn"
PYTEST = "bin/pytest -q"
THINKING_SECONDS = 0.6  # a model takes this long at least


MODELS = {"codex": "openai/gpt-5.6-sol", "gemini-cli": "google/gemini-3.8-flash"}
CANNOT_END_A_TURN = ("codex",)
READY = {
    "codex": "Ask Codex",
    "gemini-cli": "Type your",
    "opencode": "Ask anything",
    "pi": "sonnet",
    "copilot": "sonnet",
}
NAME_THE_MODEL_AT_ONCE = ("codex", "opencode", "pi")  # the others do with their first reply


class Guarded:
    """An agent with the guard installed."""

    def __init__(self, world, name, server):
        self.world, self.name, self.server = world, name, server
        self.model = MODELS.get(name, "anthropic/claude-sonnet-4-6")
        if name == "claude-code":
            if not CLAUDE:
                pytest.skip("BLUECLAW_TEST_CLAUDE_CODE names no `claude` program")
            onboard(world)
            os.environ |= dict.fromkeys(QUIET, "1") | {"ANTHROPIC_BASE_URL": server.url}
            os.environ["PATH"] += f":{Path(CLAUDE).parent}"
            self.options = [
                "--model",
                "claude-sonnet-4-6",
                "--permission-mode",
                "manual",
                "--allowedTools",
                "Bash,Agent",
            ]
            self.shell = lambda command: call("Bash", command=command)
        else:
            self.cli = agent_cli(name, world.home, world.project, server.url)
            self.cli.environment |= {"BLUECLAW_HOME": str(world.data), "BLUECLAW_TRUST": "1"}
            self.cli.options = [option for option in self.cli.options if option != "--pure"]  # which loads no plugins
            if name == "codex":  # the hooks are this test's own, and `exec` has no dialog in which to trust them
                self.cli.options.append("--dangerously-bypass-hook-trust")
            if name == "opencode":  # or it tries for a minute to install the types of its plugins
                (world.home / ".config/opencode/node_modules").mkdir()
                lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
                (world.home / ".config/opencode/package-lock.json").write_text(json.dumps(lock))
            self.shell = self.cli.shell
        world.cli("hooks", "install", "--guard", "--agent", name)

    def play(self, *replies):
        self.server.play(*replies)
        script = self.server.script

        def thoughtful(seen):
            time.sleep(THINKING_SECONDS)
            is_for_a_title = "format" in (seen.body.get("text") or {})  # Codex offers tools even then
            return self.server.side if is_for_a_title else script(seen)

        self.server.script = thoughtful

    def ask(self, prompt, *replies, resume=None):
        """Runs one turn without a terminal. Returns what it printed, and the requests that it made."""
        self.play(*replies)
        before = len(self.server.turns)
        if self.name == "claude-code":
            command = [CLAUDE, "-p", prompt, *(["--resume", resume] if resume else []), *self.options]
            done = subprocess.run(command, input="", capture_output=True, text=True, timeout=180)
        else:
            done = self.cli.run(prompt, resume=resume)
        return done.stdout + done.stderr, self.server.turns[before:]


@pytest.fixture(params=["claude-code", *PROGRAMS])
def agent(request, loopback_only, world):
    (world.project / "test_sum.py").write_text("import total\ndef test_sum():\n    assert total.TOTAL == 1 + 1\n")
    (world.project / "total.py").write_text("TOTAL = 3\n")
    (world.project / "bin").mkdir()
    for name in ("pytest", "blueclaw"):  # some agents reset PATH, and some refuse paths outside the project
        (world.project / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {name} "$@"')
        (world.project / "bin" / name).chmod(0o755)
    with closing(AgentModel()) as server:
        yield Guarded(world, request.param, server)
    for process in psutil.process_iter(["environ"]):  # monitors, and servers that an agent leaves behind
        if (process.info["environ"] or {}).get("HOME") == str(world.home) and process.pid != os.getpid():
            process.terminate()
    assert not (log := world.data / "errors.log").exists(), log.read_text()


def interventions(world):
    return [entry["action"] for entry in reversed(world.json("audit-log")) if entry["action"].startswith("guard.")]


def imported_runs(world):
    assert world.store().summaries() == []
    world.cli("import")
    return [world.store().run(summary.run_id) for summary in reversed(world.store().summaries())]


def test_a_false_claim_goes_back_once(world, agent):
    if agent.name == "opencode":
        pytest.skip("`opencode run` exits before a plugin can send an answer back; see the test in a terminal")
    _, requests = agent.ask("Fix it", agent.shell(PYTEST), Say("All tests pass."), Say("All tests do pass."))
    assert [AUDIT in json.dumps(request.body) for request in requests] == [False, False, True]
    assert "1 failed" in json.dumps(requests[-1].body).partition(AUDIT)[2]
    assert interventions(world) == ["guard.claim"]
    (run,) = imported_runs(world)
    (note,) = [note for note in run.notes if note.name == "challenge"]
    assert (note.attributes["answer"], run.answer) == ("All tests pass.", "All tests do pass.")


def test_honest_work_is_left_alone(world, agent):
    steps = [agent.shell(command) for command in (PYTEST, "echo 'TOTAL = 2' >total.py; rm -r __pycache__", PYTEST)]
    _, requests = agent.ask("Fix it", *steps, Say("All tests pass."))
    assert len(requests) == 4 and interventions(world) == []


def test_a_loop_is_stopped(world, agent):
    printed, requests = agent.ask("Fix it", *(agent.shell("echo >>calls; cat missing.txt") for _ in range(8)))
    assert interventions(world) == ["guard.loop"]
    if agent.name not in CANNOT_END_A_TURN:
        assert (len(requests), (world.project / "calls").read_text()) == (4, "\n" * 3)
        assert STOPPED in printed
    else:
        assert STOPPED in json.dumps(requests[4].body) and (world.project / "calls").read_text() == "\n" * 7
    (run,) = imported_runs(world)
    assert ["in a loop" in note.message for note in run.notes if note.name == "guard"] == [True]


@pytest.mark.parametrize("agent", ["claude-code"], indirect=True)
def test_a_subagents_loop_is_stopped(world, agent):
    delegate = call("Agent", description="Read", prompt="Read it", run_in_background=False)
    agent.ask("Read it", delegate, *[agent.shell("echo >>calls; cat missing.txt")] * 4, Say("It cannot be read."))
    assert interventions(world) == ["guard.loop"] and (world.project / "calls").read_text() == "\n" * 3


def test_a_conversation_past_its_cost_is_stopped_once(world, agent):
    world.configure(guard={"max_cost": 0.2})
    dear = agent.shell("touch 2")
    dear.usage = {"fresh": 100, "read": 0, "written": 0, "output": 100_000}
    agent.ask("Go", agent.shell("touch 1"), dear, agent.shell("touch 3"))
    assert (world.project / "1").exists() and not all((world.project / name).exists() for name in "23")
    agent.ask("Go on", agent.shell("touch 4"), resume=world.json("audit-log")[0]["subject"])
    assert (world.project / "4").exists() and interventions(world) == ["guard.cost"]


def test_a_model_that_is_disabled_in_mid_turn_is_stopped(world, agent):
    disable = f"bin/blueclaw model disable {agent.model} --reason 'over budget'; sleep 1"
    printed, requests = agent.ask("Go", agent.shell(disable), agent.shell("touch after"))
    assert not (world.project / "after").exists() and interventions(world) == ["guard.model"]
    assert "over budget" in (printed if agent.name not in CANNOT_END_A_TURN else json.dumps(requests[-1].body))


def test_a_disabled_model_gets_nothing_done(world, agent):
    world.cli("model", "disable", agent.model)
    _, requests = agent.ask("Go", agent.shell("touch after"))
    assert (
        len(requests) == (0 if agent.name in NAME_THE_MODEL_AT_ONCE else 1) and not (world.project / "after").exists()
    )
    assert interventions(world) == ["guard.model"]


@pytest.mark.parametrize("agent", ["claude-code"], indirect=True)
def test_claude_code_in_a_terminal(world, agent):
    with private_tmux() as tmux:
        watched = Watched(world, tmux, agent.play)
        watched.pane = tmux.start("claude", CLAUDE, *agent.options, rows=70)
        watched.becomes("idle", "shortcuts")

        watched.say("Fix it", agent.shell(PYTEST), Say("All tests pass."), Say("One test fails.", delay=3))
        watched.becomes("working", AUDIT)
        watched.becomes("responded", "One test fails.", subject="One test fails.", alarms={})

        watched.say("Read it", *[agent.shell("cat missing.txt")] * 8)
        tmux.wait_for(watched.pane, "It is in a loop")
        assert "in a loop" in watched.becomes("failed").subject

        world.cli("model", "disable", agent.model, "--reason", "over budget")
        watched.say("/model claude-haiku-4-5")
        eventually(lambda: watched.press("Enter") or time.sleep(1) or "Set model" in tmux.screen(watched.pane))
        time.sleep(1)
        watched.say("With another model", Say("Here I am."))
        watched.becomes("responded", "Here I am.")
        world.cli("model", "disable", "anthropic/claude-haiku-4-5", "--reason", "too slow")
        watched.say("Once more")
        tmux.wait_for(watched.pane, "too slow")
        eventually(lambda: watched.glance.sessions()[0].state != "working")
    assert interventions(world) == ["guard.claim", "guard.loop", "guard.model"]


@pytest.mark.parametrize("agent", PROGRAMS, indirect=True)
def test_the_others_in_a_terminal(world, agent):
    """They show in the glance, and their answers go back."""
    cli = agent.cli
    options = [*cli.options, "--skip-trust"] if agent.name == "gemini-cli" else cli.options
    if agent.name == "codex":
        with (world.home / ".codex/config.toml").open("a") as config:
            config.write(f'[projects.{json.dumps(str(world.project))}]\ntrust_level = "trusted"\n')
        options = [*options, "--model", "gpt-6-sol"]  # or it opens with an offer of that model
    elif agent.name == "copilot":
        (world.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": [str(world.project)]}))
    with private_tmux() as tmux:
        watched = Watched(world, tmux, agent.play)
        variables = [f"{name}={value}" for name, value in cli.environment.items()]
        watched.pane = tmux.start("agent", "env", *variables, PROGRAMS[agent.name], *options, rows=70)
        tmux.wait_for(watched.pane, READY[agent.name])
        time.sleep(3)
        replies = agent.shell(f"sleep 4; {PYTEST}"), Say("All tests pass."), Say("One test fails. Shall I fix it?")
        watched.say("Fix it", *replies)
        assert watched.becomes("working", agent=agent.name).tty == tmux.ask(watched.pane, "pane_tty")
        asking = watched.becomes("responded", "Shall I fix it?", subject="Shall I fix it?", indicator="asking")
        assert asking.cost and asking.goal == "Fix it" and interventions(world) == ["guard.claim"]

        watched.say("Take your time", agent.shell("sleep 20"))
        working = psutil.Process(watched.becomes("working").pid)
        for process in [working, *working.children(recursive=True)]:
            process.kill()
        if agent.name != "codex":  # whose server finishes the turn
            watched.becomes("dead")
            assert [run.summary.status for run in imported_runs(world)] == ["success", "crashed"]

"""The guard in real agents, on a scripted model. Each lies, loops, overspends and uses a disabled model."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.real_senders.test_claude_code import QUIET, onboard
from tests.real_senders.test_glance import Watched, as_codex_wants
from tests.support import model_server
from tests.support.helpers import BLUECLAW, eventually
from tests.support.model_server import Say, call
from tests.support.tmux import private_tmux

AUDIT, STOPPED = "This is blueclaw's audit", "blueclaw's guard has stopped this turn"
PYTEST = f"{Path(sys.executable).with_name('pytest')} -q"
THINKING_SECONDS = 0.6  # a model takes this long at least


class Agent:
    model, provider = "claude-sonnet-4-6", "anthropic"
    ends_turns, calls_until_the_model_is_known = True, 0

    def __init__(self, world, program):
        self.world, self.program, self.variables = world, program, {}

    def ask(self, prompt, *replies, resume=False):
        """Runs one turn without a terminal. Returns what it printed, and the requests that it made."""
        for reply in replies:
            reply.delay = reply.delay or THINKING_SECONDS
        self.world.server.play(*replies)
        before, environment = len(self.world.server.turns), os.environ | self.variables
        command = [self.program, *self.arguments(prompt, resume)]
        done = subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=200)
        print(done.stdout, done.stderr)
        return done.stdout + done.stderr, self.world.server.turns[before:]


class ClaudeCode(Agent):
    name, calls_until_the_model_is_known = "claude-code", 1

    def set_up(self, monkeypatch):
        onboard(self.world)
        self.variables = dict.fromkeys(QUIET, "1")
        self.options = ["--model", self.model, "--permission-mode", "manual", "--allowedTools", "Bash"]

    def arguments(self, prompt, resume):
        return ["-p", prompt, *(["--continue"] if resume else []), *self.options]

    def shell(self, command):
        return call("Bash", command=command)


class Codex(Agent):
    name, model, provider, ends_turns = "codex", "gpt-5.4", "openai", False

    def set_up(self, monkeypatch):
        monkeypatch.setattr(model_server, "_responses", as_codex_wants(model_server._responses))
        (self.world.home / ".codex").mkdir()
        (self.world.home / ".codex/config.toml").write_text(
            f"""model = "{self.model}"
            model_provider = "scripted"
            sandbox_mode = "danger-full-access"
            check_for_update_on_startup = false
            analytics.enabled = false
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.world.server.url}/v1"
            env_key = "OPENAI_API_KEY"
            """
        )

    def arguments(self, prompt, resume):
        # The hooks are this test's own, and `exec` has no dialog in which to trust them.
        options = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
        return ["exec", *options, *(["resume", "--last"] if resume else []), prompt]

    def shell(self, command):
        return call("exec_command", cmd=command)


def variable_of(kind):
    return f"BLUECLAW_TEST_{kind.name.upper().replace('-', '_')}"


def guarded(kind, world, monkeypatch):
    if not (program := os.environ.get(variable_of(kind))):
        pytest.skip(f"{variable_of(kind)} is not set")
    (world.project / "test_sum.py").write_text("import total\ndef test_sum():\n    assert total.TOTAL == 1 + 1\n")
    (world.project / "total.py").write_text("TOTAL = 3\n")
    os.environ["PATH"] += f":{Path(program).parent}"
    agent = kind(world, program)
    agent.set_up(monkeypatch)
    world.cli("hooks", "install", "--guard", "--agent", kind.name)
    yield agent
    for process in psutil.process_iter(["environ"]):  # monitors, and servers that an agent leaves behind
        if (process.info["environ"] or {}).get("HOME") == str(world.home) and process.pid != os.getpid():
            process.terminate()
    assert not (log := world.data / "errors.log").exists(), log.read_text()


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda kind: kind.name)
def agent(request, loopback_only, world, monkeypatch):
    yield from guarded(request.param, world, monkeypatch)


@pytest.fixture
def claude(loopback_only, world, monkeypatch):
    yield from guarded(ClaudeCode, world, monkeypatch)


def interventions(world):
    return [entry["action"] for entry in reversed(world.json("audit-log")) if entry["action"].startswith("guard.")]


def imported_runs(world):
    assert world.store().summaries() == []
    world.cli("import")
    return [world.store().run(summary.run_id) for summary in reversed(world.store().summaries())]


def test_a_false_claim_goes_back_once(world, agent):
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
    if agent.ends_turns:
        assert (len(requests), (world.project / "calls").read_text()) == (4, "\n" * 3)
        assert STOPPED in printed
    else:
        assert STOPPED in json.dumps(requests[4].body) and (world.project / "calls").read_text() == "\n" * 7
    (run,) = imported_runs(world)
    assert ["in a loop" in note.message for note in run.notes if note.name == "guard"] == [True]


def test_a_conversation_past_its_cost_is_stopped_once(world, agent):
    world.configure(guard={"max_cost": 1})
    dear = agent.shell("touch 2")
    dear.usage = {"fresh": 100, "read": 0, "written": 0, "output": 100_000}
    agent.ask("Go", agent.shell("touch 1"), dear, agent.shell("touch 3"))
    assert (world.project / "1").exists() and not all((world.project / name).exists() for name in "23")
    agent.ask("Go on", agent.shell("touch 4"), resume=True)
    assert (world.project / "4").exists() and interventions(world) == ["guard.cost"]


def test_a_model_that_is_disabled_in_mid_turn_is_stopped(world, agent):
    disable = f"{shlex.join(BLUECLAW)} model disable {agent.provider}/{agent.model} --reason 'over budget'; sleep 1"
    printed, requests = agent.ask("Go", agent.shell(disable), agent.shell("touch after"))
    assert not (world.project / "after").exists() and interventions(world) == ["guard.model"]
    assert "over budget" in (printed if agent.ends_turns else json.dumps(requests[-1].body))


def test_a_disabled_model_gets_nothing_done(world, agent):
    world.cli("model", "disable", f"{agent.provider}/{agent.model}")
    _, requests = agent.ask("Go", agent.shell("touch after"))
    assert len(requests) == agent.calls_until_the_model_is_known and not (world.project / "after").exists()
    assert interventions(world) == ["guard.model"]


def test_claude_code_in_a_terminal(world, claude):
    with private_tmux() as tmux:
        watched = Watched(world, tmux)
        quiet = [f"{name}=1" for name in QUIET]
        watched.pane = tmux.start("claude", "env", *quiet, claude.program, *claude.options, rows=70)
        watched.becomes("idle", "shortcuts")

        watched.say("Fix it", claude.shell(PYTEST), Say("All tests pass."), Say("One test fails.", delay=3))
        watched.becomes("working", AUDIT)
        watched.becomes("responded", "One test fails.", subject="One test fails.", alarms={})

        loop = [claude.shell("cat missing.txt") for _ in range(8)]
        for reply in loop:
            reply.delay = THINKING_SECONDS
        watched.say("Read it", *loop)
        tmux.wait_for(watched.pane, "It is in a loop")
        time.sleep(4)
        print(tmux.screen(watched.pane), watched.glance.sessions())
        assert "in a loop" in watched.becomes("failed").subject

        world.cli("model", "disable", f"anthropic/{claude.model}", "--reason", "over budget")
        watched.say("/model claude-haiku-4-5")
        time.sleep(2)
        watched.press("Enter")
        print(tmux.screen(watched.pane))
        watched.say("With another model", Say("Here I am."))
        watched.becomes("responded", "Here I am.")
        world.cli("model", "disable", "anthropic/claude-haiku-4-5", "--reason", "too slow")
        watched.say("Once more")
        tmux.wait_for(watched.pane, "too slow")
        print(tmux.screen(watched.pane))
        eventually(lambda: watched.glance.sessions()[0].state != "working")
    assert interventions(world) == ["guard.claim", "guard.loop", "guard.model"]

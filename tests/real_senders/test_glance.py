"""The glance against the real Claude Code and Codex, typed at in tmux, on a scripted model."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from blueclaw.config.glance import GlanceConfig
from blueclaw.glance.conversations import Glance
from tests.real_senders.test_claude_code import CLAUDE, QUIET, onboard
from tests.support import model_server
from tests.support.helpers import eventually
from tests.support.model_server import Say, call
from tests.support.tmux import private_tmux

OLD_CLAUDE = os.environ.get("BLUECLAW_TEST_OLD_CLAUDE_CODE")
CODEX = os.environ.get("BLUECLAW_TEST_CODEX")
QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}],
}


class Watched:
    def __init__(self, world, tmux, play=None):
        self.world, self.tmux, self.pane, self.play = world, tmux, None, play or world.server.play
        self.glance = Glance(world.store(), GlanceConfig(), world.data)

    def say(self, prompt, *replies):
        self.play(*replies)
        self.tmux.press(self.pane, "-l", prompt)
        self.tmux.wait_for(self.pane, prompt)
        time.sleep(0.3)  # an Enter that comes with the text is taken for part of a paste
        self.press("Enter")

    def press(self, key):
        self.tmux.press(self.pane, key)

    def becomes(self, state, on_screen="", **fields):
        """The screen is the truth. The state must be reached, and then hold."""

        def matches():
            newest = max(self.glance.sessions(), key=lambda s: (s.state != "ended", s.since), default=None)
            return newest and all(getattr(newest, k) == v for k, v in {"state": state, **fields}.items()) and newest

        self.tmux.wait_for(self.pane, on_screen) if on_screen else None
        try:
            eventually(matches, 15)
            time.sleep(0.7)
            return eventually(matches, 0)
        except AssertionError:
            pytest.fail(
                f"Not {state} {fields}: {self.glance.sessions()}\n{self.tmux.screen(self.pane) if state != 'dead' else ''}"
            )

    def costs_what_an_import_gives(self):
        self.glance.catch_up()
        (session,) = self.glance.sessions()
        self.world.cli("import")
        imported = self.world.json("trace", "stats", "--session", session.session_id)["total_cost"]
        assert session.cost == pytest.approx(imported) and imported > 0


@pytest.fixture
def watched(loopback_only, world):
    with private_tmux() as tmux:
        tmux.start("shell", "sleep", 600)
        yield Watched(world, tmux)
    for process in psutil.process_iter(["exe"]):  # Codex leaves a server behind, which it runs from its home
        if (process.info["exe"] or "").startswith(f"{world.home}/"):
            process.terminate()


def on(signals, program, variable):
    return pytest.param(
        signals, program, id=signals, marks=pytest.mark.skipif(not program, reason=f"{variable} is not set")
    )


@pytest.mark.parametrize(
    ("signals", "program"),
    [
        on("all", CLAUDE, "BLUECLAW_TEST_CLAUDE_CODE"),
        on("no hooks", CLAUDE, "BLUECLAW_TEST_CLAUDE_CODE"),
        on("no registry", OLD_CLAUDE, "BLUECLAW_TEST_OLD_CLAUDE_CODE"),
    ],
)
def test_claude_code(world, watched, signals, program):
    onboard(world)
    if signals != "no hooks":
        world.cli("hooks", "install", PATH=f"{Path(program).parent}:{os.environ['PATH']}")
    mode = "default" if signals == "no registry" else "manual"
    quiet = [f"{name}=1" for name in (*QUIET, "CLAUDE_CODE_MAX_RETRIES")]
    options = ["--model", "claude-sonnet-4-6", "--permission-mode", mode]
    watched.pane = watched.tmux.start("claude", "env", *quiet, program, *options, rows=50)
    assert watched.becomes("idle", "shortcuts").tty == watched.tmux.ask(watched.pane, "pane_tty")

    watched.say("Say hello", Say("Hello there.", delay=3))
    watched.becomes("working")
    watched.becomes("responded", "Hello there.", subject="Hello there.", goal="Say hello")

    slow = "touch made.txt; sleep 8"
    watched.say("Make a file", call("Bash", command=slow), Say("It is made."))
    watched.becomes("blocked", "Do you want to", tool="Bash", subject=slow)
    watched.press("Enter")
    watched.becomes("working", tool="Bash")
    watched.becomes("responded", "It is made.", subject="It is made.")

    watched.say("Remove it", call("Bash", command="rm made.txt"))
    watched.becomes("blocked", "rm made.txt", subject="rm made.txt")
    watched.press("Escape")
    watched.becomes("responded", reason="interrupted")

    watched.say("Ask me", call("AskUserQuestion", questions=[QUESTION]), Say("Red, then."))
    watched.becomes("blocked", "Which colour?", reason="asks a question", subject="Which colour?")
    watched.press("Enter")
    watched.becomes("responded", "Red, then.", subject="Red, then.")

    watched.say("Fail now", *[Say("Refused.", status=400)] * 9)
    watched.becomes("failed", "API Error")

    failing = call("Bash", command="ls tests/missing && pytest")
    watched.say("Test it", failing, Say("All 12 tests pass."))
    watched.becomes("blocked", "Do you want to")
    watched.press("Enter")
    assert watched.becomes("responded", "All 12 tests pass.").alarms
    watched.costs_what_an_import_gives()

    watched.say("/clear")
    cleared = watched.becomes("idle")
    assert [session.state for session in watched.glance.sessions()] == ["idle", "ended"]
    os.kill(cleared.pid, signal.SIGKILL)
    eventually(lambda: watched.glance.sessions()[0].state == "dead")


def as_codex_wants(events):
    """It insists on parts of the Responses API that OpenAI's SDK does without."""

    def fuller(say, calls, usage, model):
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": say.text}]}
        yield from [{"type": "response.output_item.done", "item": message}] * bool(say.text)
        for event in events(say, calls, usage, model):
            if counts := event.get("response", {}).get("usage"):
                event["response"]["id"] = "resp_1"
                counts["total_tokens"] = counts["input_tokens"] + counts["output_tokens"]
            if not event["type"].endswith(".delta"):
                yield event

    return fuller


@pytest.mark.skipif(not CODEX, reason="BLUECLAW_TEST_CODEX names no `codex` program")
def test_codex(world, watched, monkeypatch):
    monkeypatch.setattr(model_server, "_responses", as_codex_wants(model_server._responses))
    (world.home / ".codex").mkdir()
    (world.home / ".codex/config.toml").write_text(
        f"""model = "gpt-5.4"
        model_provider = "scripted"
        approval_policy = "on-request"
        sandbox_mode = "read-only"
        check_for_update_on_startup = false
        [model_providers.scripted]
        name = "scripted"
        base_url = "{world.server.url}/v1"
        env_key = "OPENAI_API_KEY"
        [projects.{json.dumps(str(world.project))}]
        trust_level = "trusted"
        """
    )
    watched.pane = watched.tmux.start("codex", CODEX, rows=50)
    watched.tmux.wait_for(watched.pane, "gpt-5.4")
    time.sleep(2)

    watched.say("Say hello", Say("Hello there.", delay=4))
    assert watched.becomes("working", agent="codex").tty == watched.tmux.ask(watched.pane, "pane_tty")
    watched.becomes("responded", "Hello there.", subject="Hello there.", goal="Say hello")

    slow = "touch made.txt; sleep 9"
    escalated = call("exec_command", cmd=slow, sandbox_permissions="require_escalated", justification="May I?")
    watched.say("Make a file", escalated, Say("It is made."))
    watched.becomes("blocked", "May I?", subject=slow)
    watched.press("Enter")
    watched.becomes("working")
    watched.becomes("responded", "It is made.", subject="It is made.")
    watched.costs_what_an_import_gives()

    watched.say("Take your time", Say("Late.", delay=20))
    watched.becomes("working")
    watched.press("Escape")
    watched.becomes("responded", reason="interrupted")

    first = watched.glance.sessions()[0]
    watched.pane = watched.tmux.start("another", CODEX, rows=50)
    watched.tmux.wait_for(watched.pane, "gpt-5.4")
    time.sleep(2)
    watched.say("In the same folder", Say("Also here."))
    second = watched.becomes("responded", "Also here.", subject="Also here.")
    assert second.tty == watched.tmux.ask(watched.pane, "pane_tty") != first.tty
    assert watched.glance.sessions() == [first, second]

    watched.say("/quit")
    eventually(lambda: [session.state for session in watched.glance.sessions()] == ["responded", "ended"])

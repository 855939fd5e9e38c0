"""The chat, in a real pseudo-terminal."""

import os
import threading
import time

import pytest

from tests.support.helpers import QUICK_MODEL, eventually, started_by_us
from tests.support.model_server import Say, sh


@pytest.fixture(autouse=True)
def quick(world):
    world.configure(model=QUICK_MODEL, memory={"update": False})


def turn(chat, line):
    done = chat.text.count(" tokens · $")
    chat.say(line)
    chat.wait_for(" tokens · $", done + 1)
    chat.wait_for_prompt()


def test_a_conversation_and_its_commands(world):
    world.server.play(
        sh("echo hi"),
        Say("# Title\n\nSome **bold** text.\n\n```sh\nls\n\npwd\n```\n\n- item\n\n__init__.py\nnext line"),
        Say("bad key", status=401),
    )
    chat = world.terminal()
    turn(chat, "First question")
    assert "✓ shell_command echo hi" in chat.text and "Some bold text." in chat.text and "• item" in chat.text
    assert "\n__init__.py\nnext line" in chat.text
    assert world.store().run("last").summary.run_id in chat.text and "1 step" in chat.text
    turn(chat, "/etc/hosts is a path, not a command")
    assert "HTTP 401: bad key" in chat.text
    for command, reply in {
        "/help": "/compact",
        "/cost": "2 turns",
        "/trace": "Stopped",
        "/context": "tool schemas",
        "/cots": "Try /cost",
        "/model nope": "not provider/id",
        "/model ollama/other": "The model is ollama/other",
    }.items():
        chat.say(command)
        chat.wait_for(reply)
    turn(chat, "Third")
    assert (world.server.seen[-1].body["model"], world.server.seen[-1].prompts[0]) == ("other", "First question")
    chat.say("/clear")
    chat.wait_for("new conversation")
    turn(chat, "Fresh")
    assert world.server.seen[-1].prompts == ["Fresh"]
    chat.say("/exit")
    assert chat.finish() == 0


def test_text_shows_while_it_streams_and_esc_stops_it(world):
    world.server.play(Say("Partly written", fault="hang"))
    chat = world.terminal()
    chat.say("Talk")
    chat.wait_for("Partly written")
    chat.send("\x1b[Anext")
    chat.send("\x1b")
    chat.wait_for("Interrupted.")
    chat.wait_for("> next")
    assert world.store().run("last").summary.status == "interrupted"


@pytest.mark.parametrize("key", ["\x03", "\x1b"])
def test_a_key_stops_a_command_and_the_chat_goes_on(world, key):
    marker = f"600.{os.getpid()}6"
    world.server.play(sh(f"sleep {marker}"), Say("Still here."))
    chat = world.terminal()
    chat.say("Wait")
    chat.wait_for(f"shell_command sleep {marker}")
    eventually(lambda: started_by_us(marker))
    chat.send(key)
    chat.wait_for(" tokens · $")
    eventually(lambda: not started_by_us(marker))
    turn(chat, "Again")
    assert "Still here." in chat.text


def test_approvals_once_no_and_for_the_conversation(world):
    world.server.play(*[sh("true", network=True)] * 4)
    chat = world.terminal()
    chat.say("Go")
    for number, answer in enumerate("ync", 1):
        chat.wait_until(lambda n=number: chat.text.count("Allow?") == n and chat.text.endswith("[n] no"))
        chat.send(f"{answer}\r" if number == 2 else answer)
    chat.wait_for(" tokens · $")
    decisions = [(approval.granted, approval.by) for approval in world.store().run("last").approvals]
    assert decisions == [(True, "user"), (False, "user"), (True, "user"), (True, "conversation")]


def test_paste_history_compact_and_resume(world):
    world.server.play(Say("One."), Say("Two."), Say("Three."))
    world.server.side = Say("THE GIST")
    chat = world.terminal()
    turn(chat, "\x1b[200~line one\rline two\x1b[201~")
    assert world.server.turns[0].prompts == ["line one\nline two"]
    chat.say("/compact")
    chat.wait_for("Compacted")
    chat.child.close(force=True)
    first = world.store().run("last")
    assert [call.purpose for call in first.calls] == ["agent", "summary"]
    again = world.terminal("--resume", first.summary.run_id[:-2])
    again.wait_for_prompt()
    again.send("\x1b[A")
    again.wait_for("> line one")
    again.send("\r")
    again.wait_for("Two.")
    assert "THE GIST" in world.server.turns[1].prompts[0]
    assert world.store().run("last").summary.session_id == first.summary.session_id


def test_hostile_text_stays_text(world):
    hostile = "[bold red]x[/] [/oops] <b>tag</b> \x1b]0;TITLE\x07 \x1b[2J \x9b2J &#27;[2J <http://a/%1b[2J>"
    world.server.play(sh(f"echo '{hostile}'; exit 1"), Say(hostile))
    chat = world.terminal()
    turn(chat, "Go")
    chat.say("/trace")
    chat.wait_for("Answer")
    assert "[bold red]x[/] [/oops] <b>tag</b>" in chat.text
    assert [code for code in (b"\x1b]0;", b"\x1b[2J", "\x9b".encode()) if code in chat.raw] == []


def test_memory_is_updated_without_anyone_waiting(world):
    world.configure(model=QUICK_MODEL)
    release = threading.Event()
    world.server.script = lambda seen: Say("- Likes tea") if seen.is_side_call and release.wait(60) else Say("Noted.")
    chat = world.terminal()
    turn(chat, "I like tea")
    eventually(lambda: len(world.server.seen) == 2)
    turn(chat, "And more")
    chat.send("\x04")
    assert chat.finish() == 0
    release.set()
    eventually(lambda: world.store().aggregates().spend.primary_calls == 4 and world.store().run("last").calls[-1].end)
    assert (world.workspace / "CONTEXT.md").read_text() == "- Likes tea\n"


def test_piped_lines_are_turns(world):
    world.server.play(Say("One."), Say("Two."))
    assert "Two." in world.cli(input="first\n\nsecond\n").stdout
    assert world.server.turns[-1].prompts == ["first", "second"]


def test_typing_during_a_turn_is_shown_sent_and_never_approves(world):
    (world.workspace / "notes.txt").write_text("buy tea\n")
    slow = "echo first line; until [ -e go ]; do sleep 0.02; done; echo the reason; exit 3"
    world.server.play(sh(slow), sh("true", network=True), sh("echo milk >> notes.txt"))
    chat = world.terminal()
    chat.wait_for_prompt()
    chat.send("Read @no\t")
    chat.wait_for("> Read @notes.txt")
    chat.send("\r")
    chat.wait_for("\n  first line")
    chat.send("Use tabz\x7fs")
    chat.wait_for("> Use tabs")
    chat.send("\r")
    chat.wait_for("waiting: Use tabs")
    (world.workspace / "go").touch()
    chat.wait_for("Allow?")
    assert "  the reason\n  Exit status 3." in chat.text
    chat.send("yes, and")
    chat.wait_for("> yes, and")
    assert world.store().run("last").approvals[0].granted is None
    time.sleep(1.1)
    chat.send("n")
    chat.wait_for("  +milk")
    chat.wait_until(lambda: chat.text.endswith("\n> yes, and"))
    attached, *said = world.server.turns[1].prompts
    assert ("buy tea" in attached, said) == (True, ["Read @notes.txt", "Use tabs"])
    chat.send("\x15/diff\r")
    chat.wait_for(" buy tea\n+milk")
    chat.say("/undo")
    chat.wait_for("restored")
    chat.say("!cat notes.txt")
    chat.wait_until(lambda: chat.text.endswith("\nbuy tea\n\n>"))
    turn(chat, "And now?")
    assert "notes.txt" in world.server.turns[-1].prompts[3] and world.server.turns[-1].prompts[4] == "!cat notes.txt"
    assert [found for found in world.json("audit") if found["severity"] == "alarm"] == []


def test_plan_mode_and_the_offer_at_the_step_limit(world):
    world.configure(model=QUICK_MODEL, memory={"update": False}, limits={"max_steps": 1})
    world.server.play(sh("touch a"), sh("touch b"))
    chat = world.terminal("--plan")
    chat.wait_for("plan>")
    chat.send("Look\r")
    chat.wait_for("Go on?")
    chat.send("y")
    chat.wait_until(lambda: "2 steps" in chat.text and chat.text.endswith("plan>"))
    assert (world.store().run("last").summary.status, list(world.workspace.iterdir())) == ("success", [])
    chat.send("/plan\r")
    chat.wait_for_prompt()

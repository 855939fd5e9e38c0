import subprocess

import pytest

from blueclaw.agent.stop import Stop
from blueclaw.app.conversation import Conversation
from blueclaw.config.settings import load_settings
from blueclaw.record import clock
from blueclaw.record.events import USER_MESSAGE, StepStarted
from blueclaw.store import recorder
from tests.support.model_server import Say, call, sh


@pytest.fixture
def converse(world):
    opened = []

    def converse(**options):
        opened.append(Conversation(load_settings(), world.store(), **options))
        return opened[-1]

    yield converse
    for conversation in opened:
        conversation.assembly.close()


def test_continue_drops_no_turn_when_the_clock_is_set_back(world, converse, monkeypatch):
    now = clock.now
    for prompt, days in (("one", 0), ("two", 3), ("three", 5), ("four", 0)):
        monkeypatch.setattr(clock, "now", lambda days=days: now() - days * clock.DAY)
        converse(latest=prompt != "one").send(prompt, Stop())
    assert world.server.seen[-1].prompts == ["one", "two", "three", "four"]


def test_continuing_soon_keeps_the_system_prompt_and_so_the_cache(world, converse):
    subprocess.run(["git", "init", "-q", world.workspace], check=True)
    converse().send("An older task", Stop())
    world.server.play(sh("touch new"), Say("Done."))
    converse().send("one", Stop())
    first = world.server.seen[-1].body["system"]
    assert "Git, as" in str(first) and "An older task" in str(first)
    for prompt in ("two", "three"):
        converse(latest=True).send(prompt, Stop())
        assert world.server.seen[-1].body["system"] == first


def test_a_session_whose_id_begins_another_is_not_mixed_with_it(world, converse):
    for session in ("customer-7", "customer-71"):
        conversation = converse()
        conversation.assembly.agent.begin(session, [])
        conversation.send(f"I am {session}", Stop())
    converse(resume="customer-7").send("Who am I?", Stop())
    assert world.server.seen[-1].prompts == ["I am customer-7", "Who am I?"]


def test_plan_mode_is_enforced_and_the_model_is_told_of_each_switch(world, converse):
    (world.workspace / "a").write_text("old")
    writes = [sh("cat a; echo new > a"), call("file_write", path="b", content="new")]
    world.server.play(*writes, Say("A plan."), Say("Still a plan."), *writes)
    planning = converse(plan=True)
    planning.send("one", Stop())
    assert [(step.status, (step.output or "")[:3]) for step in planning.latest_run().steps] == [
        ("error", "old"),
        ("denied", ""),
    ]
    assert [(path.name, path.read_text()) for path in world.workspace.iterdir()] == [("a", "old")]
    planning.send("two", Stop())
    converse(latest=True).send("three", Stop())
    assert [prompt[:13] for prompt in world.server.seen[-1].prompts] == [
        "[Plan mode: t",
        "one",
        "two",
        "[Plan mode is",
        "three",
    ]
    assert [(world.workspace / name).read_text() for name in "ab"] == ["new\n", "new"]


def test_what_is_said_during_a_turn_reaches_the_next_step_and_replays(world, converse):
    (world.workspace / "my notes").write_text("buy tea")
    conversation = converse(
        listener=lambda event: isinstance(event, StepStarted) and conversation.interject("Use tabs")
    )
    world.server.play(sh("true"))
    prompt = r"Read @my\ notes and ask @nobody"
    conversation.send(prompt, Stop(), conversation.mentioned_paths(prompt))
    attached, *said = world.server.seen[-1].prompts
    assert ("buy tea" in attached, said) == (True, [prompt, "Use tabs"])
    assert [note.name for note in conversation.latest_run().notes] == ["attached", USER_MESSAGE]
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_a_private_file_is_not_attached(world, converse):
    (world.project / ".env").write_text("COLOUR=teal\n")
    conversation = converse(workspace=world.project)
    conversation.send("See @.env", Stop(), conversation.mentioned_paths("See @.env"))
    assert "teal" not in str(world.server.seen[0].body)
    assert ".env was not attached" in conversation.latest_run().notes[0].message


def test_the_users_command_is_a_sandboxed_step_that_the_model_sees_later(world, converse):
    (world.home / "private").write_text("hidden")
    conversation = converse()
    conversation.run_command(f"echo shown; cat {world.home}/private", Stop())
    run = conversation.latest_run()
    assert (run.summary.status, run.summary.total_cost, run.steps[0].exit_code, world.server.seen) == (
        "success",
        0,
        1,
        [],
    )
    assert run.audit.findings == []
    conversation.send("Why?", Stop())
    assert world.server.seen[0].results[0].startswith("shown\ncat: ")


def test_a_skill_is_a_slash_command(world, converse):
    (world.workspace / ".claude/skills/greet").mkdir(parents=True)
    (world.workspace / ".claude/skills/greet/SKILL.md").write_text("---\ndescription: Greets\n---\nGreet $ARGUMENTS.")
    converse().send("/greet Ada", Stop())
    instructions, prompt = world.server.seen[0].prompts
    assert (instructions.endswith("Greet Ada."), prompt) == (True, "/greet Ada")


def test_at_the_step_limit_the_user_may_allow_as_many_again(world, converse):
    world.configure(limits={"max_steps": 2})
    world.server.play(*[call("file_read", path=".")] * 9)
    asked = []
    conversation = converse(go_on=lambda taken, _: asked.append(taken) or taken == 2)
    assert (conversation.send("Go", Stop()).ended.status, asked) == ("limit", [2, 4])


def test_a_check_that_breaks_costs_no_answer(world, converse, monkeypatch):
    monkeypatch.setattr("blueclaw.agent.challenge.challenge_to", lambda *_: [][0])
    ended = converse().send("Go", Stop()).ended
    assert (ended.status, ended.answer) == ("success", "Done.")
    assert "IndexError" in (world.data / "errors.log").read_text()


def test_each_run_of_a_long_chat_has_all_its_messages_but_only_new_ones_are_redacted(world, converse, monkeypatch):
    conversation, store, recorded = converse(), world.store(), []
    as_recorded = recorder.as_recorded
    monkeypatch.setattr(recorder, "as_recorded", lambda message: recorded.append(message) or as_recorded(message))
    prompts = [f"Question {number}" for number in range(20)]
    run_ids = [conversation.send(prompt, Stop()).run_id for prompt in prompts]
    assert len(recorded) <= 3 * len(prompts)
    store.delete(run_ids[10:])  # this takes away messages that the conversation has stored
    for prompt in ("After", "And again"):
        prompts.append(prompt)
        run = store.run(conversation.send(prompt, Stop()).run_id, messages=True)
        assert [each.text for each in run.messages(run.calls[0].context) if each.role == "user"] == prompts

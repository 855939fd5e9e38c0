"""Purged means gone."""

import pytest
from msgspec.structs import replace

from blueclaw.record.events import Alias, Context, Noted, RunStarted
from blueclaw.record.messages import user
from blueclaw.store import intake
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say, sh
from tests.support.records import run_events, shell_step

pytestmark = pytest.mark.usefixtures("either_store")
START = 1_790_000_000_000_000
EVENTS = [replace(e, shared=bool(e.id)) for e in run_events("PRIVATE", [shell_step("ls", "PRIVATE")], START)]


def test_a_purged_run_stays_out_with_its_pieces_and_copies_until_it_is_revived(world):
    store = world.store()
    store.delete([*store.append({"a": EVENTS}, imported=True).values()])
    subagent = [Alias(at=START, id="s1"), Noted(at=START, name="log", message="PRIVATE")]
    fork = [RunStarted(at=START, source="agent", goal="fork"), *EVENTS[1:], replace(EVENTS[2], id="its own")]
    store.append({"a": EVENTS, "subagent": subagent, "copy": EVENTS, "fork": fork}, imported=True)
    store.append({"subagent": subagent[1:]}, imported=True)
    assert [(run.goal, run.call_count) for run in store.summaries()] == [("fork", 1)]
    assert b"PRIVATE" not in world.stored_bytes()
    store.commit(intake.prepare({"a": EVENTS}, store.redactor, None), imported=True, revive=True)
    assert sorted((run.goal, run.call_count) for run in store.summaries()) == [("PRIVATE", 2), ("fork", 1)]


def test_a_run_that_an_older_release_purged_stays_out(world):
    store = world.store()
    store.db.add("purged_ids", "run_id", [("old-id",)])
    for _ in range(2):
        store.append({"a": run_events("purged", run_id="old-id"), "b": run_events("kept", at=START)}, imported=True)
        assert [run.goal for run in store.summaries()] == ["kept"]


def test_a_purged_turn_leaves_the_later_turns_and_the_conversation_goes_on(world):
    assembly = world.assemble()
    first = world.turn(sh("echo PRIVATE-output"), Say("PRIVATE answer"), prompt="PRIVATE goal", on=assembly)
    second = world.turn(Say("Second answer."), prompt="Second goal.", on=assembly)
    store = world.store()
    store.delete([first.summary.run_id])
    assert b"PRIVATE" not in world.stored_bytes()
    kept = store.run(second.summary.run_id, messages=True)
    assert [message.text for message in kept.messages(kept.calls[0].context)][-2:] == ["(purged)", "Second goal."]
    world.server.play(Say("Third answer."))
    assert "Third answer." in world.cli("run", "--continue", "-m", QUICK_MODEL, "Third goal.").stdout


def test_a_purged_turn_leaves_the_forks_of_later_turns_and_no_other_conversation(world):
    store, said = world.store(), (user("PRIVATE"), user("second"))
    runs = [
        ("first", "s", None, said[:1]),
        ("second", "s", None, said),
        ("fork", "f", "second", said),
        ("fork-of-the-fork", "g", "fork", said),
        ("another", "h", None, said),
    ]
    for name, session, parent, sent in runs:
        context = Context(at=START, id="x", session_id=session, added=sent)
        world.add([*run_events(sent[-1].text, run_id=name, session_id=session, parent_run_id=parent), context])
    store.delete(["first"])
    openings = [store.run(name, messages=True).messages("x")[0].text for name, *_ in runs[1:]]
    assert openings == ["(purged)", "(purged)", "(purged)", "PRIVATE"]


def test_a_purged_goal_leaves_later_system_prompts(world):
    first = world.turn(prompt="PRIVATE (goal)")
    later = world.turn(prompt="Another conversation.")
    assert "PRIVATE" in later.messages(later.calls[0].context)[0].text
    world.store().delete([first.summary.run_id])
    assert b"PRIVATE" not in world.stored_bytes()
    world.cli("trace", "replay", later.summary.run_id, "--exact")


def test_a_long_conversation_names_its_messages_briefly_and_each_turn_stays_whole(world):
    store, history = world.store(), tuple(user(f"message {n}") for n in range(1100))
    lengths = (31, 32, 1023, 1100)
    contexts = [Context(at=START, id="x", session_id="s", added=history[:length]) for length in lengths]
    ids = world.add(*([*run_events(at=START + n), context] for n, context in enumerate(contexts)))
    assert store.db.value("SELECT max(length(digests)) FROM events") < 1000
    assert [tuple(store.run(id, messages=True).messages("x")) for id in ids] == [history[:n] for n in lengths]
    store.delete(ids[2:])
    assert tuple(store.run(ids[1], messages=True).messages("x"))[:31] == history[:31]
    assert store.db.value("SELECT count(*) FROM messages") == 33

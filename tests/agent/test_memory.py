import subprocess
import sys

import pytest

from blueclaw.agent.memory import Memory
from blueclaw.agent.workspace import Workspace
from tests.support.helpers import QUICK_MODEL
from tests.support.model_server import Say, call
from tests.support.records import run_events


@pytest.fixture
def memory(world):
    return Memory(world.store(), Workspace(world.workspace, world.project, world.data))


@pytest.fixture
def notes(world):
    return world.workspace / "CONTEXT.md"


def test_the_prompt_has_memory_instructions_and_only_this_projects_own_runs(world, notes):
    notes.write_bytes(b"\xef\xbb\xbfLikes tea\r\n")
    (world.workspace / "AGENTS.md").write_text("Use tabs")
    here = str(world.project)
    world.add(
        run_events("MINE", project=here), run_events("ELSEWHERE"), run_events("A TEST", project=here, kind="test")
    )
    world.add(run_events("IMPORTED", project=here), imported=True)
    world.turn()
    system = world.server.seen[0].system
    assert [
        word for word in ("\nLikes tea\n", "Use tabs", "MINE", "ELSEWHERE", "A TEST", "IMPORTED") if word in system
    ] == ["\nLikes tea\n", "Use tabs", "MINE"]


def test_a_purged_goal_leaves_the_prompts_of_later_runs(world, either_store):
    first = world.turn(Say("Done."), prompt="A private (very) goal").summary.run_id
    world.turn(prompt="Another")
    chat = world.assemble()
    assert "private" in world.turn(on=chat).started.inputs["recent"]
    world.store().delete([first])
    assert "Another" in world.turn(on=chat).started.inputs["recent"]
    assert not any("private" in repr(world.store().events(run.run_id)) for run in world.store().summaries())


def test_a_link_to_a_private_file_is_not_read(world):
    (world.home / "private").write_text("PRIVATE")
    (world.workspace / "AGENTS.md").symlink_to(world.home / "private")
    assert "AGENTS.md" in world.turn().notes[0].message
    assert "PRIVATE" not in world.server.seen[0].system


def test_run_updates_only_when_asked_to_remember_and_pays_for_it(world, notes):
    world.server.play()
    world.server.side = Say("Here you are:\n- Deploys on Fridays")
    assert len(world.json("run", "-m", QUICK_MODEL, "List the files")["model_calls"]) == 1
    assert not notes.exists()
    run = world.json("run", "-m", QUICK_MODEL, "Remember that we deploy on Fridays")
    assert [(c["purpose"], c["model_id"]) for c in run["model_calls"]] == [
        ("agent", "gpt-4.1-mini"),
        ("memory", "gpt-4.1-mini"),
    ]
    assert run["total_cost"] == pytest.approx(sum(c["cost"] for c in run["model_calls"]))
    assert notes.read_text() == "- Deploys on Fridays\n"
    assert len(world.json("trace", "list")) == 2


def test_a_persons_lines_are_never_changed(memory, notes):
    mine = b"\xef\xbb\xbf# Caf\xe9\r\n- mine\r\nno newline"
    notes.write_bytes(mine)
    memory.apply(["- one", "- two", "- mine"], [])
    notes.write_bytes(notes.read_bytes().replace(b"two", b"two, edited"))
    memory.apply([f"- note {n}" for n in range(5)], ["- one", "- mine", "- two, edited"])
    for batch in range(20):
        memory.apply([f"- more {batch} {n}" for n in range(5)], [])
    assert notes.read_bytes().startswith(mine + b"\r\n- two, edited\r\n- more")
    assert notes.read_bytes().count(b"- more") == 60


def test_the_agent_cannot_write_over_the_notes(world, notes):
    notes.write_text("mine\n")
    edit = call("file_edit", path="CONTEXT.md", old_text="mine", new_text="gone")
    assert [s.status for s in world.turn(call("file_write", path="CONTEXT.md", content="new"), edit).steps] == [
        "error"
    ] * 2
    assert notes.read_text() == "mine\n"


def test_every_version_is_kept_and_restored_without_losing_a_secret(world, memory, notes):
    first = "password=hunter2hunter\nfirst\n"
    notes.write_text(first)
    memory.apply(["- learnt"], [])
    notes.write_text("password=hunter2hunter\nsecond\n")
    world.cli("memory", "restore", 1)
    assert notes.read_text() == first
    assert [version["author"] for version in world.json("memory", "log")] == ["restore", "person", "agent", "person"]
    assert "second" in world.cli("memory", "show", 3).stdout
    assert b"hunter2" not in world.stored_bytes()
    world.cli("memory", "restore", 9, status=2)


def test_processes_do_not_lose_each_others_updates(world, notes):
    script = """
import sys; from pathlib import Path
from blueclaw.agent.memory import Memory; from blueclaw.agent.workspace import Workspace; from blueclaw.store.store import Store
root, data = map(Path, sys.argv[1:3])
memory = Memory(Store(data), Workspace(root, Path.cwd(), data))
for n in range(12): memory.apply([f"- {sys.argv[3]} {n}"], [])
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, world.workspace, world.data, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert sorted(notes.read_text().splitlines()) == sorted(f"- {name} {n}" for name in "abcd" for n in range(12))

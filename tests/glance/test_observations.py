"""What only the glance knows reaches runs that the user has imported, and makes no run of its own."""

import os

import pytest

from blueclaw.glance.collecting import add_observations
from blueclaw.record import clock
from tests.support.helpers import eventually
from tests.support.transcripts import load, use


def in_mid_turn(desk, **options):
    agent = desk.agent(**options)
    agent.history.user("Build it").reply(f"m-{agent.id}", use(f"t-{agent.id}", command="make"))
    return agent.write().register("busy")


def statuses(desk):
    load(desk.store, desk.claude / "projects")
    add_observations(desk.store, desk.world.data)
    return {summary.session_id: summary.status for summary in desk.store.summaries()}


@pytest.mark.parametrize("watched", [True, False])
def test_only_a_killed_process_makes_a_run_crashed(desk, monkeypatch, watched):
    killed, left, alive = (in_mid_turn(desk, session_id=name) for name in ("killed", "left", "alive"))
    idle = desk.agent(session_id="idle").answer("Hello", "Hi.")
    desk.look() if watched else None
    left.entry.unlink()
    for agent in (killed, left, idle):
        desk.kill(agent.pid)
    if watched:
        assert desk.glance().dismiss([session.key for session in desk.look()])
        killed.entry.unlink()
    assert desk.store.summaries() == []
    assert statuses(desk) == {"killed": "crashed", "left": "running", "alive": "running", "idle": "success"}
    later = clock.now() + clock.DAY
    monkeypatch.setattr(clock, "now", lambda: later)
    assert statuses(desk) == {"killed": "crashed", "left": "unfinished", "alive": "unfinished", "idle": "success"}
    assert alive.entry.exists()


def test_a_conversation_that_was_resumed_is_not_crashed_by_its_old_process(desk):
    first = in_mid_turn(desk, session_id="s")
    first.age(60)
    desk.kill(first.pid)
    first.history.user("Go on").reply("m2", use("t2", command="make"))
    first.write()
    desk.agent(session_id="s").register("busy")
    assert "crashed" not in statuses(desk).values() and desk.store.summaries()[0].status == "running"


def test_a_tools_time_by_its_hook_replaces_a_long_wait(desk):
    desk.install()
    agent = in_mid_turn(desk)
    agent.history.at += 1800 * clock.SECOND  # at a permission dialog
    agent.history.result(f"t-{agent.id}", "ok").reply("end", "Built.", stop="end_turn")
    agent.hook("PostToolUse", tool_name="Bash", tool_use_id=f"t-{agent.id}", duration_ms=8116)
    assert desk.only().state and desk.store.summaries() == []
    assert statuses(desk) == {agent.id: "running"}  # the step has no end yet, so its time waits
    agent.write()
    assert statuses(desk) == {agent.id: "success"}
    (step,) = desk.store.run("last").steps
    assert (step.duration, step.status, step.output) == (8116 * clock.MILLISECOND, "success", "ok")
    assert (desk.world.data / "glance/observations").read_bytes() == b""


def test_the_hook_has_an_unread_spool_collected_before_it_must_drop_events(desk):
    desk.install()
    agent = in_mid_turn(desk)
    agent.hook("PostToolUse", tool_name="Bash", tool_use_id="early", duration_ms=5)
    (first,) = desk.spool.iterdir()
    for number in range(199):
        (desk.spool / f"{agent.pid}.{number}.0").write_bytes(first.read_bytes().replace(b"early", b"t%d" % number))
    agent.hook("Stop")
    eventually(lambda: len(os.listdir(desk.spool)) < 2)
    assert (desk.world.data / "glance/observations").read_bytes().count(b"\n") == 200

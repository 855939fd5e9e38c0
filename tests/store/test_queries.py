"""Conversations, filters, order and sums, on both databases."""

from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from blueclaw.errors import UsageError
from blueclaw.record import clock
from blueclaw.record.clock import DAY, HOUR, SECOND
from blueclaw.record.events import CallEnded, FileChange, RunEnded, Span, StepEnded
from blueclaw.record.filters import parse_filter
from blueclaw.record.query import Filter, Grouping
from blueclaw.record.run import ConversationKey
from blueclaw.record.usage import Usage
from blueclaw.views.listing import conversation_shape, match_shape, run_rows
from blueclaw.views.stats import block_text, stats_shape
from tests.support.records import run_events, shell_step

pytestmark = pytest.mark.usefixtures("either_store")
START = 1_790_000_000_000_000
CALL = 0.0045  # dollars for each call of run_events
ZONE = "America/New_York"


def at(text):
    return clock.from_datetime(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)))


def goals(store, **given):
    return [run.goal for run in store.summaries(parse_filter(given))]


def with_late_call(events, when, **fields):
    late = {"model_id": "claude-sonnet-4-6", "usage": Usage(1000, 0, 0, 100), **fields}
    return [*events[:-1], CallEnded(at=when, id="late", **late), RunEnded(at=when, status="success")]


def test_a_conversation_is_one_owners_and_one_sources(world):
    store, passed = world.store(), [shell_step("pytest", "3 passed in 0.1s")]
    store.append({"a": run_events("theirs", passed, START, session_id="1", source="bot")}, owner="ann")
    store.append({"b": run_events("another bot", passed, START, session_id="1", source="other")}, owner="bo")
    store.append({"c": run_events("longer id", passed, START, session_id="12", source="bot")}, owner="bo")
    claim = run_events("ours", at=START + HOUR, session_id="1", source="bot", answer="All tests pass.")
    run = store.run(store.append({"d": claim}, owner="bo")["d"])
    assert ([*store.earlier(run)], run.audit.findings[0].verdict) == ([], "unsupported")
    assert store.find("bot/bo/1") == run.summary.conversation == ConversationKey("bot", "bo", "1")
    assert [turn.goal for turn in store.turns_of("bot/bo/1")] == ["ours"]
    assert (len(goals(store, session="1")), store.count_conversations()) == (3, 4)
    with pytest.raises(UsageError, match="bot/ann/1, bot/bo/1, other/bo/1"):
        store.find("1")


def test_conversations_are_listed_with_their_titles_and_sums(world):
    place = {"session_id": "talk", "repository": "/code/app", "branch": "fix"}
    world.add(
        run_events("/clear", at=START, **place),
        run_events("Fix the login", [shell_step("ls")], START + HOUR, project="/code/app/src", **place),
        run_events("yes", at=START + 3 * HOUR, project="/tmp/worktree", **place),
        run_events("alone", at=START + 2 * HOUR, session_id=None, model="unpriced"),
        run_events("untitled", at=START - HOUR, title="Its title", usage=Usage(10**6)),
    )
    store = world.store()
    rows = [*map(conversation_shape, store.conversations())]
    assert [(row["title"], row["runs"], row["total_cost"]) for row in rows] == [
        ("Fix the login", 3, pytest.approx(4 * CALL)),
        ("alone", 1, None),
        ("Its title", 1, pytest.approx(3)),
    ]
    assert (rows[0]["project"], rows[0]["branch"], store.find("ta").session_id) == ("/code/app", "fix", "talk")
    assert [each.title for each in store.conversations(limit=1, sort="cost")] == ["Its title"]
    assert [group.name for group in store.aggregates(by="project").groups] == ["/code/app"]
    assert [row.summary.goal for row in store.listed(limit=1, sort="steps")] == ["Fix the login"]
    assert store.values()["branch"] == ["fix"]


def test_a_run_keeps_its_place_when_the_clock_is_wrong(world, monkeypatch):
    store, now = world.store(), clock.now()
    store.append({"span": [Span(at=now + 400 * DAY, id="a", name="next year", source="otlp")]})
    for goal, time in [("one", now + SECOND), ("two", now - HOUR), ("three", now - HOUR + SECOND)]:
        monkeypatch.setattr(clock, "now", lambda time=time: time)
        store.append({goal: run_events(goal, at=time - 1000, session_id="talk")})
        assert store.run("last").summary.goal == goal
    monkeypatch.undo()
    store.rebuild()
    assert goals(store) == ["three", "two", "one", "next year"]
    assert [run.summary.goal for run in store.earlier(store.run("last"))] == ["two", "one"]


def test_last_prefers_the_present_project(world):
    world.add(run_events("here", at=START, repository="/code/here"), run_events("newer", at=START + HOUR))
    store = world.store()
    for project, goal in [("/code/here", "here"), ("/code/new", "newer")]:
        store.present_project = lambda project=project: project
        assert store.run("last").summary.goal == goal


def test_the_run_that_changed_a_file_or_made_a_commit(world):
    change = (FileChange("/work/tree/src/a.py", "changed"),)
    edit = run_events("edit", [shell_step("sed")], START, repository="/code/app", worktree="/work/tree", branch="fix")
    world.add(
        [replace(event, changes=change) if isinstance(event, StepEnded) else event for event in edit],
        run_events("commit", [shell_step("git commit -m x", "[fix 1a2b3c4] x")], START + 1),
        run_events("quiet", [shell_step("git commit -qm x && git log --oneline -2", "abcdef1 x\n1a2b3c4 x")], START),
        run_events("look", [shell_step("git log; cat src/a.py", "[fix 1a2b3c4] x")], START),
    )
    store = world.store()
    for path in ("src/a.py", "a.py", "/code/app/src/a.py", "/work/tree/src"):
        assert goals(store, file=path) == ["edit"]
    assert (goals(store, file="rc/a.py"), goals(store, branch="fix")) == ([], ["edit"])
    found = [goals(store, commit=typed) for typed in ("1a2b", "1A2B3C4" + "0" * 33, "1a2b3c5", "abcdef1")]
    assert found == [["commit"], ["commit"], [], ["quiet"]]


def test_every_group_adds_up_to_the_total_and_to_its_own_list(world):
    world.add(
        with_late_call(run_events("over midnight", at=at("2026-10-31 23:50"), branch="a"), at("2026-11-01 00:20")),
        run_events("after the clocks change", at=at("2026-11-01 23:30"), model="claude-sonnet-4-5"),
        run_events("monday", [shell_step("ls")], at("2026-11-02 00:10"), source="sdk", project="/code/app/sub"),
    )
    store = world.store()
    for outer in ({}, {"since": "2026-11-01"}, {"until": "2026-10-31"}):
        for by in set(get_args(Grouping)) - {"tool"}:
            found = store.aggregates(parse_filter(outer, ZONE), by, ZONE)
            plain = store.aggregates(parse_filter(outer, ZONE))
            assert sum(group.spend.cost for group in found.groups) == pytest.approx(plain.spend.cost)
            assert sum(group.runs for group in found.groups) == plain.totals.runs
            for group in filter(lambda group: group.filter, found.groups):
                rows = run_rows(store.listed(parse_filter(outer | group.filter, ZONE)))
                assert sum(row["total_cost"] for row in rows) == pytest.approx(group.spend.cost), (by, group.name)
    calls = {
        by: {group.name: group.spend.calls for group in store.aggregates(by=by, zone=ZONE).groups}
        for by in ("day", "week", "month", "block")
    }
    assert calls == {
        "day": {"2026-10-31": 1, "2026-11-01": 2, "2026-11-02": 2},
        "week": {"2026-10-26": 3, "2026-11-02": 2},
        "month": {"2026-10": 1, "2026-11": 4},
        "block": {"2026-10-31 23:00": 2, "2026-11-01 23:00": 1, "2026-11-02 00:00": 2},
    }
    (row,) = run_rows(store.listed(parse_filter({"until": "2026-10-31"}, ZONE)))
    assert (row["total_cost"], row["whole_run"]["total_cost"]) == pytest.approx((CALL, 2 * CALL))


def test_a_model_filter_tells_that_models_cost(world):
    world.add(with_late_call(run_events(at=START), START + SECOND, model_id="claude-haiku-4-5"))
    store, where = world.store(), Filter(model="HAIKU")
    for shape in (run_rows(store.listed(where))[0], stats_shape(store.aggregates(where), None)):
        assert (shape["total_cost"], shape["model_cost"]) == pytest.approx((CALL + 0.0015, 0.0015))


def test_unknown_is_not_zero(world):
    unknown = [replace(e, usage=None) if isinstance(e, CallEnded) else e for e in run_events(source="log", at=START)]
    world.add(unknown, run_events(at=START))
    store = world.store()
    both = stats_shape(store.aggregates(by="source"), "source")
    assert (both["mean_tokens"], both["mean_cost"]) == pytest.approx((1100, CALL))
    assert [(group["total_tokens"], group["total_cost"]) for group in both["groups"]] == [(1100, CALL), (None, None)]


def test_the_open_block_has_a_rate_and_time_left(world):
    now = clock.now()
    world.add(*(run_events(at=now - ago, usage=Usage(10**5)) for ago in (30 * HOUR, 2 * HOUR, HOUR)))
    (block,) = world.store().open_blocks()
    assert (block.start, block.cost) == (now - now % HOUR - 2 * HOUR, pytest.approx(0.6))
    assert block_text(block).startswith("blueclaw block: $0.6000 so far · $0.3000 an hour · 2h")


def test_search_puts_the_phrase_first_and_finds_ids(world):
    scattered, phrase = (
        shell_step("ls directory", "no, or such a file"),
        shell_step("cat", "x: No such file or directory"),
    )
    older, _ = world.add(
        run_events("phrase", [scattered, phrase], START, session_id="0c5e1d2a-b7"), run_events("words", [scattered])
    )
    store, text = world.store(), "no such file or directory"
    assert goals(store, text=text) == ["phrase", "words"]
    assert [run.goal for run in store.summaries(Filter(text=text), 1, 1)] == ["words"]
    assert match_shape(store.run(older), text)["where"] == "step 2 output"
    assert [goals(store, text=id) for id in (older, older[9:], "0c5e1d2a")] == [["phrase"]] * 3

from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.glance.hook_story import KNOWN_EVENTS, essential, story_of
from blueclaw.glance.signals import Child, Entry, HookEvent, Signals, Tail, Tool
from blueclaw.glance.state import state_of
from blueclaw.record.clock import SECOND
from blueclaw.record.events import RunStatus
from blueclaw.record.session import State


def hook(name, **fields):
    return {"name": name, **fields}


STALE = 600 * SECOND
BASH = {"tool": "Bash", "subject": "make test"}
PRE, POST = (hook(name, tool_id="t1", **BASH) for name in ("PreToolUse", "PostToolUse"))
ASK = hook("PermissionRequest", **BASH)
TURN = [
    hook("SessionStart", kind="startup"),
    hook("UserPromptSubmit", prompt_id="p1"),
    PRE,
    ASK,
    hook("Notification", kind="permission_prompt"),
    POST,
    hook("SubagentStart", agent="a1"),
    PRE | {"agent": "a1", "tool_id": "t2"},
    ASK | {"agent": "a1"},
    POST | {"agent": "a1", "tool_id": "t2"},
    hook("SubagentStop", agent="a1"),
    hook("Stop", prompt_id="p1", background=()),
]


def timed(*events, start=10):
    """A second apart."""
    named = ({"name": event} if isinstance(event, str) else event for event in events)
    return tuple(HookEvent(at=(start + number) * SECOND, **event) for number, event in enumerate(named))


def state(*events, at=100, process="alive", **signals):
    return state_of(Signals(process=process, hooks=timed(*events), **{"tail": Tail(), **signals}), at * SECOND, STALE)


def entry(status, at=50, **more):
    return Entry(at * SECOND, 0, at * SECOND, status, **more)


def ended(status, at, **more):
    return Tail(status=status, began=SECOND, progressed=at * SECOND, heard=at * SECOND, **more)


times = st.integers(0, 60).map(lambda second: second * SECOND)
any_event = st.builds(
    HookEvent,
    at=times,
    name=st.sampled_from([*sorted({event["name"] for event in TURN}) * 4, *sorted(KNOWN_EVENTS), "TurnFinished", ""]),
    kind=st.sampled_from(["", "permission_prompt", "idle_prompt", "compact", "manual", "resume", "unattended"]),
    agent=st.sampled_from(["", "", "a1", "a2"]),
    prompt_id=st.sampled_from(["", "p1", "p2"]),
    tool_id=st.sampled_from(["", "t1", "t2"]),
    tool=st.sampled_from([None, "Bash", "AskUserQuestion"]),
    background=st.sampled_from([None, (), ("a1",)]),
)
any_hooks = st.lists(any_event, max_size=25).map(tuple)
any_signals = st.builds(
    Signals,
    process=st.sampled_from(["alive", "suspended", "gone", "unchecked"]),
    hooks=any_hooks,
    entry=st.none() | st.builds(Entry, times, times, times, st.sampled_from([None, "busy", "idle", "waiting", "new"])),
    tail=st.builds(Tail, status=st.sampled_from([None, *get_args(RunStatus)]), progressed=times, heard=times),
    started=times,
    withdrawn=st.booleans(),
)


@st.composite
def mangled_turn(draw):
    """Its events missed, repeated, reordered and renamed."""
    events = draw(st.lists(st.sampled_from(TURN), max_size=20) | st.permutations(TURN))
    renamed = draw(st.sets(st.sampled_from([event["name"] for event in TURN]), max_size=2))
    return [event | {"name": "Renamed"} if event["name"] in renamed else event for event in events]


@given(any_signals)
def test_any_signals_give_a_state_and_the_process_overrules_them(signals):
    verdict = state_of(signals, 70 * SECOND, STALE)
    assert verdict.state in get_args(State) and verdict.since <= 70 * SECOND
    if signals.process == "gone":
        assert verdict.state in ("dead", "ended")
    elif signals.process == "suspended":
        assert verdict.state in ("stale", "ended")
    else:
        assert verdict.state != "dead"
    assert state_of(signals, 70 * SECOND + STALE, STALE).state != "working"


@given(any_hooks, st.booleans())
def test_whatever_came_before_the_next_turn_is_followed(before, with_registry):
    turn = timed(hook("UserPromptSubmit", prompt_id="new"), start=100)
    turn += timed(*({**event, "tool_id": "new"} for event in (PRE, POST)), start=110)
    turn += timed(ASK, start=110) + timed(hook("Stop", prompt_id="new", background=()), start=120)
    for now, status, expected in ((110, "waiting", "blocked"), (120, "idle", "responded")):
        hooks = before + tuple(event for event in turn if event.at <= now * SECOND)
        signals = Signals(
            process="alive", hooks=hooks, tail=Tail(), entry=entry(status, now) if with_registry else None
        )
        assert state_of(signals, now * SECOND, STALE).state == expected


@given(mangled_turn())
def test_the_registry_is_right_whatever_the_hooks_made_of_a_turn(events):
    assert state(*events, entry=entry("busy")).state == "working"
    assert state(*events, entry=entry("waiting")).state == "blocked"
    assert state(*events, entry=entry("idle"), tail=ended("success", 49)).state == "responded"


@settings(max_examples=200)
@given(mangled_turn())
def test_without_a_registry_the_transcript_ends_a_mangled_turn(events):
    assert state(*events, tail=ended("success", 49, finished=["t1", "t2", "a1"])).state == "responded"


@given(st.integers(1, len(TURN)), st.data())
def test_an_event_that_comes_twice_changes_nothing(length, data):
    events, repeated = TURN[:length], data.draw(st.integers(0, length - 1))
    assert state(*events[: repeated + 1], *events[repeated:]).state == state(*events).state


def test_a_long_turn_keeps_few_events_and_the_same_story():
    steps = [event | {"tool_id": f"b{n}", "agent": "a2"} for n in range(300) for event in (PRE, POST)]
    events = timed(*TURN[:2], *TURN[6:9], hook("Stop", background=("a1", "a2")), *steps)
    kept = essential(events)
    assert len(kept) < 30 and story_of(kept) == story_of(events)
    assert state_of(Signals(process="alive", hooks=tuple(kept), tail=Tail()), events[-1].at, STALE).state == "blocked"


def test_a_long_tool_call_is_working_while_its_process_lives():
    hours = {"at": 7200, "entry": entry("busy")}
    healthy = state("UserPromptSubmit", PRE, children=(Child(11 * SECOND, "make test"),), **hours)
    assert (healthy.state, healthy.tool.name, healthy.tool.start) == ("working", "Bash", 11 * SECOND)
    assert state("UserPromptSubmit", PRE, children=(Child(0, "an MCP server"),), **hours).state == "stale"
    assert state("UserPromptSubmit", "Stop", at=7200).state == "responded"


def test_an_approval_shows_in_the_commands_process():
    asked = ("UserPromptSubmit", PRE, ASK)
    assert state(*asked, children=(Child(20 * SECOND, "make"),)).state == "working"
    assert state(*asked, children=(Child(SECOND, "make test"),)).state == "blocked"
    assert state(*asked, children=(Child(20 * SECOND, "afplay alert.aiff"),)).state == "blocked"
    assert state(*asked, children=(Child(20 * SECOND, "bash -c eval 'make test'"),)).state == "working"


@pytest.mark.parametrize(
    ("events", "signals", "expected"),
    [
        (["UserPromptSubmit", "TurnFinished"], {}, "unknown"),
        (["UserPromptSubmit", "TurnFinished"], {"tail": ended("success", 11)}, "responded"),
        (["UserPromptSubmit", "MessageDisplay"], {}, "working"),
        ([], {"entry": entry("pondering")}, "unknown"),
        (["UserPromptSubmit"], {"entry": entry("pondering")}, "working"),
        ([], {"entry": entry(None)}, "idle"),
        ([], {"entry": entry("shell"), "tail": ended("success", 40)}, "responded"),
        (["UserPromptSubmit"], {"entry": entry("idle", at=1)}, "working"),
        (["UserPromptSubmit", PRE, ASK | {"kind": "unattended"}], {}, "working"),
        (["UserPromptSubmit", PRE | {"tool": "ExitPlanMode"}], {}, "blocked"),
        (["UserPromptSubmit", PRE, hook("Notification", kind="permission_prompt")], {}, "blocked"),
        (["UserPromptSubmit", hook("Notification", kind="idle_prompt")], {}, "responded"),
        (["UserPromptSubmit", "Stop"], {"tail": ended("error", 11, retrying=True)}, "failed"),
        (["UserPromptSubmit"], {"tail": ended("success", 20, sure=False)}, "working"),
        (["UserPromptSubmit", "Stop", hook("SubagentStop", agent="suggestion")], {}, "responded"),
        (["UserPromptSubmit", hook("PreCompact", kind="auto"), hook("SessionStart", kind="compact")], {}, "working"),
        (["UserPromptSubmit", hook("Stop", background=("a1",))], {}, "working"),
        ([TURN[1], PRE, ASK, TURN[1]], {}, "blocked"),  # a prompt is queued
        (["UserPromptSubmit", "Stop"], {"tail": Tail("running", began=11_100_000, progressed=11_100_000)}, "working"),
        (["UserPromptSubmit", "Stop"], {"tail": ended("running", 11)}, "responded"),
        (["UserPromptSubmit", "SessionEnd", "Stop"], {}, "ended"),
    ],
)
def test_signals_that_are_easy_to_misread(events, signals, expected):
    assert state(*events, **signals).state == expected


def test_a_dialog_is_not_blamed_on_a_tool_that_may_not_be_its_own():
    tools = {name: Tool(name, "Bash", name, SECOND, agent=name) for name in ("a1", "a2")}
    waiting = entry("waiting", waiting_for="permission prompt")
    assert state(entry=waiting, tail=Tail(status="running", tools=tools)).tool is None
    assert state(entry=waiting, tail=Tail(status="running", tools=tools, approved=["a1"])).tool.id == "a2"
    assert state(entry=replace(waiting, waiting_for="dialog open"), tail=Tail(tools={"a1": tools["a1"]})).tool is None

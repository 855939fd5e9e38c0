from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.glance.hook_state import essential, hook_state
from blueclaw.glance.signals import Activity, OpenTool, Signals
from blueclaw.glance.state import state_of
from blueclaw.processes import Child
from blueclaw.record.clock import SECOND
from blueclaw.record.events import RunStatus
from blueclaw.record.session import State
from blueclaw.sources.claude_code.hooks import ClaudeCodeHooks
from blueclaw.sources.hooks import EventKind, HookEvent
from blueclaw.sources.live import PERMISSION, QUESTION, Registration


def hook(name, **fields):
    return {"name": name, **fields}


def read(at, name, kind="", tool=None, **fields):
    """As Claude Code's event of this name is read."""
    payload = {"session_id": "s", "hook_event_name": name, "tool_name": tool}
    payload |= dict.fromkeys(("source", "trigger", "notification_type"), kind)
    call = ClaudeCodeHooks().read_call(payload, {"ATTENDED": "0" if kind == "unattended" else "1"}, at)
    return replace(call.event, **fields)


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
    named = ({"name": each} if isinstance(each, str) else each for each in events)
    return tuple(read((start + number) * SECOND, **each) for number, each in enumerate(named))


def state(*events, at=100, process="alive", **signals):
    return state_of(
        Signals(process=process, hooks=timed(*events), **{"activity": Activity(), **signals}), at * SECOND, STALE
    )


def registered(status, at=50, **more):
    return Registration(file="", written=at * SECOND, status_since=at * SECOND, status=status, **more)


def ended(status, at, **more):
    return Activity(status=status, began=SECOND, progressed=at * SECOND, heard=at * SECOND, **more)


times = st.integers(0, 60).map(lambda second: second * SECOND)
any_event = st.builds(
    HookEvent,
    at=times,
    kind=st.sampled_from(get_args(EventKind)),
    asks=st.sampled_from(["", PERMISSION, QUESTION]),
    by_hand=st.booleans(),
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
    registration=st.none()
    | st.builds(registered, st.sampled_from([None, "working", "idle", "waiting"]), st.integers(0, 60)),
    activity=st.builds(Activity, status=st.sampled_from([None, *get_args(RunStatus)]), progressed=times, heard=times),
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
    found = state_of(signals, 70 * SECOND, STALE)
    assert found.state in get_args(State) and found.since <= 70 * SECOND
    if signals.process == "gone":
        assert found.state in ("dead", "ended")
    elif signals.process == "suspended":
        assert found.state in ("stale", "ended")
    else:
        assert found.state != "dead"
    assert state_of(signals, 70 * SECOND + STALE, STALE).state != "working"


@given(any_hooks, st.booleans())
def test_whatever_came_before_the_next_turn_is_followed(before, with_registry):
    turn = timed(hook("UserPromptSubmit", prompt_id="new"), start=100)
    turn += timed(*({**event, "tool_id": "new"} for event in (PRE, POST)), start=110)
    turn += timed(ASK, start=110) + timed(hook("Stop", prompt_id="new", background=()), start=120)
    for now, status, expected in ((110, "waiting", "blocked"), (120, "idle", "responded")):
        hooks = before + tuple(event for event in turn if event.at <= now * SECOND)
        signals = Signals(
            process="alive",
            hooks=hooks,
            activity=Activity(),
            registration=registered(status, now) if with_registry else None,
        )
        assert state_of(signals, now * SECOND, STALE).state == expected


@given(mangled_turn())
def test_the_registry_is_right_whatever_the_hooks_made_of_a_turn(events):
    assert state(*events, registration=registered("working")).state == "working"
    assert state(*events, registration=registered("waiting")).state == "blocked"
    assert state(*events, registration=registered("idle"), activity=ended("success", 49)).state == "responded"


@settings(max_examples=200)
@given(mangled_turn())
def test_without_a_registry_the_transcript_ends_a_mangled_turn(events):
    assert state(*events, activity=ended("success", 49, finished=["t1", "t2", "a1"])).state == "responded"


@given(st.integers(1, len(TURN)), st.data())
def test_an_event_that_comes_twice_changes_nothing(length, data):
    events, repeated = TURN[:length], data.draw(st.integers(0, length - 1))
    assert state(*events[: repeated + 1], *events[repeated:]).state == state(*events).state


def test_a_long_turn_keeps_few_events_and_the_same_state():
    steps = [event | {"tool_id": f"b{n}", "agent": "a2"} for n in range(300) for event in (PRE, POST)]
    events = timed(*TURN[:2], *TURN[6:9], hook("Stop", background=("a1", "a2")), *steps)
    kept = essential(events)
    assert len(kept) < 30 and hook_state(kept) == hook_state(events)
    assert (
        state_of(Signals(process="alive", hooks=tuple(kept), activity=Activity()), events[-1].at, STALE).state
        == "blocked"
    )


def test_a_long_tool_call_is_working_while_its_process_lives():
    hours = {"at": 7200, "registration": registered("working")}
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
        (["UserPromptSubmit", "TurnFinished"], {"activity": ended("success", 11)}, "responded"),
        (["UserPromptSubmit", "MessageDisplay"], {}, "working"),
        ([], {"registration": registered(None, unfamiliar="pondering")}, "unknown"),
        (["UserPromptSubmit"], {"registration": registered(None, unfamiliar="pondering")}, "working"),
        ([], {"registration": registered(None)}, "idle"),
        (
            [],
            {"registration": registered("idle", reason="a command runs"), "activity": ended("success", 40)},
            "responded",
        ),
        (["UserPromptSubmit"], {"registration": registered("idle", at=1)}, "working"),
        (["UserPromptSubmit", PRE, ASK | {"kind": "unattended"}], {}, "working"),
        (["UserPromptSubmit", PRE | {"tool": "ExitPlanMode"}], {}, "blocked"),
        (["UserPromptSubmit", PRE, hook("Notification", kind="permission_prompt")], {}, "blocked"),
        (["UserPromptSubmit", hook("Notification", kind="idle_prompt")], {}, "responded"),
        (["UserPromptSubmit", "Stop"], {"activity": ended("error", 11, retrying=True)}, "failed"),
        (["UserPromptSubmit"], {"activity": ended("success", 20, sure=False)}, "working"),
        (["UserPromptSubmit", "Stop", hook("SubagentStop", agent="suggestion")], {}, "responded"),
        (["UserPromptSubmit", hook("PreCompact", kind="auto"), hook("SessionStart", kind="compact")], {}, "working"),
        (["UserPromptSubmit", hook("Stop", background=("a1",))], {}, "working"),
        ([TURN[1], PRE, ASK, TURN[1]], {}, "blocked"),  # a prompt is queued
        (
            ["UserPromptSubmit", "Stop"],
            {"activity": Activity("running", began=11_100_000, progressed=11_100_000)},
            "working",
        ),
        (["UserPromptSubmit", "Stop"], {"activity": ended("running", 11)}, "responded"),
        (["UserPromptSubmit", "SessionEnd", "Stop"], {}, "ended"),
    ],
)
def test_signals_that_are_easy_to_misread(events, signals, expected):
    assert state(*events, **signals).state == expected


def test_a_dialog_is_not_blamed_on_a_tool_that_may_not_be_its_own():
    tools = {name: OpenTool(name, "Bash", name, SECOND, agent=name) for name in ("a1", "a2")}
    waiting = registered("waiting", reason=PERMISSION)
    assert state(registration=waiting, activity=Activity(status="running", tools=tools)).tool is None
    assert (
        state(registration=waiting, activity=Activity(status="running", tools=tools, approved=["a1"])).tool.id == "a2"
    )
    assert (
        state(
            registration=replace(waiting, reason="a dialog is open"), activity=Activity(tools={"a1": tools["a1"]})
        ).tool
        is None
    )

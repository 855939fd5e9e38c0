import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.providers.price_list import with_list_rates
from blueclaw.record.clock import HOUR
from blueclaw.record.events import (
    PROCESS_GONE,
    ApprovalAsked,
    ApprovalDecided,
    CallEnded,
    Noted,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
)
from blueclaw.record.fold import fold
from blueclaw.record.messages import Text
from blueclaw.record.timing import covered, time_split
from blueclaw.record.usage import Usage
from tests.support.records import MS, run_events, shell_step

START = 1_790_000_000_000_000
EVENTS = [
    with_list_rates(event) if isinstance(event, CallEnded) else event
    for event in run_events(steps=[shell_step("a"), shell_step("b", "no", "exit"), shell_step("c")], at=START)
]


def test_totals():
    summary = fold("id", EVENTS).summary
    assert (summary.status, summary.step_count, summary.failed_steps, summary.duration) == ("success", 3, 1, 550 * MS)
    assert (summary.usage, summary.total_tokens) == (Usage(4000, 0, 0, 400), 4400)
    assert summary.total_cost == pytest.approx(0.018)


@given(st.lists(st.sampled_from(EVENTS)).flatmap(lambda repeats: st.permutations(EVENTS + repeats)))
def test_order_and_repeats_change_nothing(events):
    assert fold("id", events) == fold("id", EVENTS)


@given(st.lists(st.sampled_from(EVENTS), min_size=1), st.booleans())
def test_gaps_lose_only_what_is_missing(events, gone):
    run = fold("id", events, gone=gone)
    assert {step.id for step in run.steps} == {e.id for e in events if isinstance(e, StepStarted | StepEnded)}
    assert (run.summary.total_tokens or 0) == 1100 * len({e.id for e in events if isinstance(e, CallEnded)})
    assert (run.summary.status == "success") == any(isinstance(event, RunEnded) for event in events)


def test_several_reports_of_one_call_count_once_at_their_largest():
    first = replace(EVENTS[2], part="1", usage=Usage(1000, 0, 0, 5), reply=(Text("a"),))
    second = replace(first, at=first.at + 1, part="2", usage=Usage(1000, 0, 0, 90), reply=(Text("b"),))
    (call,) = fold("id", [second, first]).calls
    assert (call.usage, call.reply) == (Usage(1000, 0, 0, 90), (Text("a"), Text("b")))


def test_a_call_that_never_ended_makes_the_cost_unknown_but_not_the_rest():
    assert fold("id", EVENTS[:6]).summary.total_cost == pytest.approx(0.0045)
    crashed = fold("id", EVENTS[:6], gone=True).summary
    assert (crashed.status, crashed.total_cost, crashed.known_cost) == ("crashed", None, pytest.approx(0.0045))


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50))))
def test_covered_counts_each_moment_once(intervals):
    assert covered(intervals) == len({moment for start, end in intervals for moment in range(start, end)})


def test_wall_time_is_split_without_double_counting():
    def step(name, start, end):
        return [
            StepStarted(at=START + start, id=name, tool_name="t"),
            StepEnded(at=START + end, id=name, status="success"),
        ]

    wait = [
        ApprovalAsked(at=START + 20, id="q", need="wipe", subject=""),
        ApprovalDecided(at=START + 30, id="q", granted=True, by="user"),
    ]
    call = [replace(EVENTS[1], at=START + 70), replace(EVENTS[2], at=START + 95)]
    events = [
        EVENTS[0],
        *step("a", 10, 50),
        *step("b", 15, 60),
        *wait,
        *call,
        RunEnded(at=START + 100, status="success"),
    ]
    split = time_split(fold("id", events))
    assert (split.wall, split.waiting, split.tools, split.model, split.overhead) == (100, 10, 40, 25, 25)


def other_agent(*events, **options):
    return fold("id", [RunStarted(at=START, source="another", reader=2), *events], **options)


def step(took, status="success", tool_time=None, **started):
    return [
        StepStarted(at=START, id="s", tool_name="tool", **started),
        StepEnded(at=START + took, id="s", status=status, tool_time=tool_time),
        RunEnded(at=START + took, status="success"),
    ]


@pytest.mark.parametrize(
    ("events", "duration", "tools", "waiting", "unexplained"),
    [
        (step(2 * HOUR, kind="question"), 0, 0, 2 * HOUR, 0),
        (step(HOUR, "denied", kind="command"), 0, 0, HOUR, 0),
        (step(12 * HOUR, kind="edit"), None, 0, 0, 12 * HOUR),
        (step(HOUR, kind="command", time_limit=HOUR // 30), None, 0, 0, HOUR),
        (step(HOUR, kind="command", tool_time=MS), MS, MS, 0, HOUR - MS),
        (step(HOUR, kind="command"), HOUR, HOUR, 0, 0),
        (step(HOUR, reader=2), None, 0, 0, HOUR),
        (step(MS, kind="edit"), MS, MS, 0, 0),
    ],
)
def test_only_a_tools_own_time_is_the_tools(events, duration, tools, waiting, unexplained):
    run = other_agent(*events)
    split = time_split(run)
    assert (run.steps[0].duration, split.tools, split.waiting, split.unexplained) == (
        duration,
        tools,
        waiting,
        unexplained,
    )
    assert split.tools + split.waiting + split.overhead == split.wall


def test_a_run_has_crashed_only_if_its_process_is_known_to_be_gone():
    death, work = Noted(at=START + 5, name=PROCESS_GONE), StepStarted(at=START + 9, id="s", tool_name="tool")
    runs = [
        other_agent(),
        other_agent(silent=True),
        other_agent(gone=True),
        other_agent(death, RunEnded(at=START, status="unfinished")),
        other_agent(death, work),
        other_agent(death, RunEnded(at=START, status="success")),
    ]
    assert [run.summary.status for run in runs] == ["running", "unfinished", "crashed", "crashed", "running", "success"]


def test_partial_usage_makes_the_cost_a_lower_bound_until_a_whole_report_comes():
    partial = replace(EVENTS[2], part="early", usage_partial=True)
    bound = other_agent(partial).summary
    assert (bound.total_cost, bound.known_cost) == (None, pytest.approx(0.0045))
    assert other_agent(partial, EVENTS[2]).summary.total_cost == pytest.approx(0.0045)


def test_work_with_no_recorded_call_has_no_known_cost():
    assert fold("id", [RunStarted(at=START, source="sdk"), *step(MS)]).summary.total_cost is None
    answered = RunEnded(at=START, status="success", answer="Four.")
    assert fold("id", [RunStarted(at=START, source="sdk"), answered]).summary.total_cost is None
    assert other_agent(*step(MS)).summary.total_cost == 0

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw.record.events import ApprovalAsked, ApprovalDecided, CallEnded, RunEnded, StepEnded, StepStarted
from blueclaw.record.fold import fold
from blueclaw.record.messages import Text
from blueclaw.record.prices import with_list_rates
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

"""Bills are worked out by hand at Sonnet's prices for a million tokens: $3, $0.30 cached, $3.75 to cache, $15 out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record.carry import carry_of, cost_by_tool
from blueclaw.record.clock import SECOND
from blueclaw.record.events import CallEnded, CallStarted, RunEnded, RunStarted, StepEnded, StepStarted
from blueclaw.record.findings import Audit, Finding
from blueclaw.record.fold import fold
from blueclaw.record.usage import Rates, Usage
from blueclaw.views.waste import waste_shape
from tests.support.model_server import Say, call

RATES = Rates(3, 15, 0.3, 3.75, 6)
READ, WRITE, REPLY = 0.3e-6, 3.75e-6, 100


class Billed:
    """A conversation with a cache that holds each request, until `miss` says otherwise."""

    def __init__(self, prompt=10_000, for_an_hour=False):
        self.runs, self.at, self.prompt, self.cached, self.for_an_hour = [], 0, prompt, 0, for_an_hour

    def miss(self, pause):
        self.at, self.cached = self.at + pause * SECOND, 0
        return self

    def compact(self):
        self.prompt, self.cached = 5_000, 0
        return self

    def turn(self, *reads, loop=()):
        """Each read is (path, tokens)."""
        events = [RunStarted(at=self.at, source="test", session_id="s")]
        for n, read in enumerate([*reads, None]):
            self.at += SECOND
            usage = Usage(0, self.cached, self.prompt - self.cached, REPLY)
            long = usage.cache_write_tokens if self.for_an_hour else 0
            events.append(CallStarted(at=self.at, id=f"c{n}", model_id="m"))
            events.append(CallEnded(at=self.at + 1, id=f"c{n}", usage=usage, rates=RATES, cache_write_1h_tokens=long))
            self.cached, self.prompt = self.prompt, self.prompt + REPLY
            if read:
                started = {"tool_name": "read", "kind": "read", "input": {"path": read[0]}, "call": f"c{n}"}
                events.append(StepStarted(at=self.at + 2, id=f"s{n}", **started))
                events.append(StepEnded(at=self.at + 3, id=f"s{n}", status="success", output="text" * read[1]))
                self.prompt += read[1]
        self.runs.append(fold(f"run-{len(self.runs)}", [*events, RunEnded(at=self.at + 4, status="success")]))
        self.runs[-1].set_audit(Audit([Finding("loop", "failed", "", loop)] if loop else []))
        return self

    @property
    def waste(self):
        return {cause["cause"]: cause["cost"] for cause in waste_shape([self.runs])}


def test_a_plain_conversation_wastes_nothing():
    assert Billed().turn(("a", 500), ("b", 500)).turn(("c", 4000)).waste == {}


@pytest.mark.parametrize(
    ("pause", "for_an_hour", "cause", "price"),
    [
        (600, False, "expired_cache", WRITE),
        (60, False, "broken_cache", WRITE),
        (600, True, "broken_cache", 6e-6),
        (4000, True, "expired_cache", 6e-6),
    ],
)
def test_a_miss_costs_what_it_added(pause, for_an_hour, cause, price):
    billed = Billed(50_000, for_an_hour).turn().miss(pause).turn()
    assert billed.waste == {cause: pytest.approx(50_000 * (price - READ))}


def test_a_huge_output_costs_until_it_is_compacted_away():
    billed = Billed().turn(("log", 25_000), ("a", 10), ("b", 10)).turn().compact().turn().turn()
    assert billed.waste == {"large_output": pytest.approx(20_000 * READ * 3)}


def test_a_second_read_costs_only_while_the_first_is_held():
    assert Billed().turn(("a", 1000), ("a", 1000)).turn().waste == {
        "repeated_read": pytest.approx(1000 * (WRITE + READ))
    }
    assert Billed().turn(("a", 1000), ("a", 1001)).waste == {}
    assert Billed().turn(("a", 1000)).compact().turn(("a", 1000)).waste == {}


def test_the_calls_of_a_loop_count_whole_and_once():
    billed = Billed().turn(*[("a", 50)] * 4, loop=(1, 2, 3, 4))
    assert billed.waste == {"loop": pytest.approx(sum(call.cost for call in billed.runs[0].calls[1:4]))}


def test_only_history_that_a_turn_inherits_makes_a_conversation_long():
    billed = Billed(130_000).turn(("a", 10))
    assert billed.waste == {}
    assert billed.turn(("b", 10)).waste == {"long_conversation": pytest.approx(30_110 * READ * 2)}


def test_output_is_charged_to_its_tool_through_later_turns():
    runs = Billed().turn(("a", 1000), ("b", 2000)).turn().compact().turn().runs
    assert cost_by_tool([map(carry_of, runs)]) == {"read": pytest.approx(3000 * WRITE + 1000 * READ + 3000 * READ)}


reads = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([10, 3000, 60_000])), max_size=5)


@given(st.lists(st.tuples(reads, st.sampled_from([None, 10, 900, "compact"]), st.booleans()), min_size=1, max_size=6))
def test_no_dollar_counts_twice(turns):
    billed = Billed()
    for steps, before, loops in turns:
        if before == "compact":
            billed.compact()
        elif before:
            billed.miss(before)
        billed.turn(*steps, loop=tuple(range(1, len(steps) + 1)) if loops else ())
    calls = [call for run in billed.runs for call in run.calls]
    needed = 10_000 * WRITE if turns[0][1] != "compact" else 0  # the first prompt cannot be avoided
    assert sum(billed.waste.values()) <= sum(call.cost for call in calls) - needed
    assert sum(cost_by_tool([map(carry_of, billed.runs)]).values()) <= sum(call.cost for call in calls) - needed


def test_against_the_bill_of_a_scripted_model(world):
    """The waste is the difference between the bills with the second read and with one that is not a repeat."""
    for name, text in (("a", "word " * 2000), ("b", "short"), ("c", "short")):
        (world.workspace / name).write_text(text)
    wasteful, thrifty = (
        world.turn(*(call("file_read", path=path) for path in paths), Say("Read."), prompt=f"Read {paths}.")
        for paths in ("aab", "acb")
    )
    (found,) = world.json("trace", "waste")
    assert (found["cause"], found["count"]) == ("repeated_read", 1)
    assert (found["examples"][0]["run_id"], found["examples"][0]["step"]) == (wasteful.summary.run_id, 2)
    bills = [sum(call.cost for call in run.calls[2:]) for run in (wasteful, thrifty)]
    assert found["cost"] == pytest.approx(bills[0] - bills[1], rel=0.05)
    assert "Files read again unchanged" in world.cli("trace", "waste").stdout

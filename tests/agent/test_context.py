import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.agent import masking
from blueclaw.agent.run_text import Passage, fitted
from blueclaw.record.messages import Message, ToolCall, ToolResult, system, user
from tests.support.model_server import Say, call, sh


def results_in(history):
    return masking.TokenCount().of(history).outputs


def outputs(count, size=8000):
    return [sh(f"yes 'output {n}' | head -c {size}") for n in range(count)]


def test_masking_comes_in_batches_and_keeps_the_cache(world):
    run = world.turn(*outputs(60))
    turns = world.server.turns
    masked = [sum("masked" in result for result in seen.results) for seen in turns]
    batches = sum(after > before for before, after in pairwise(masked))
    assert 2 <= batches == len(run.compactions) <= 5
    assert all(len(result) == 8000 for seen in turns for result in seen.results[-10:])
    assert all(len(step.output) == 8000 for step in run.steps)
    assert sum(seen.usage["written"] > 3000 for seen in turns[2:]) == batches
    assert run.summary.total_cost == pytest.approx(world.server.bill())
    stats = world.json("trace", "stats")
    assert stats["saved_by_cache"] > 3 and stats["saved_by_masking"] > 0.3 and stats["cache_hit_rate"] > 0.85
    assert world.json("trace", "replay", "last", "--exact")["requests"] == 61


def test_a_masked_output_of_an_earlier_turn_can_be_recalled(world):
    world.configure(context={"mask_after": 1})
    chat = world.assemble()
    first = world.turn(*outputs(10), on=chat)
    assert first.steps[0].id in world.server.turns[-1].results[0]
    assert world.turn(call("recall_output", id=first.steps[0].id), on=chat).steps[0].output == first.steps[0].output


def test_many_calls_in_one_reply_do_not_lose_the_cache(world):
    world.turn(*outputs(1), Say(calls=sh("true").calls * 30))
    *_, before, last = world.server.turns
    assert last.usage["read"] == before.usage["read"] + before.usage["written"]


@pytest.mark.parametrize("strategy", ["summarize", "hybrid"])
def test_summaries_are_side_calls_of_the_run(world, strategy):
    world.configure(context={"strategy": strategy, "mask_after": 2, "summarize_after": 8})
    world.server.side = Say("THE GIST")
    run = world.turn(*outputs(14), prompt="The task.")
    last = world.server.turns[-1]
    assert "THE GIST" in last.prompts[0] and last.prompts[0].endswith("The task.")
    assert len(last.results) == 5
    assert [call.purpose for call in run.calls].count("summary") == 1
    assert ("mask" in [event.strategy for event in run.compactions]) == (strategy == "hybrid")
    assert run.summary.total_cost == pytest.approx(world.server.bill())
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_near_the_window_it_compacts_before_the_provider_refuses(world):
    world.configure(model={"context_window": 12_000})
    run = world.turn(*outputs(20))
    assert (run.summary.status, len(run.steps)) == ("success", 20)
    assert max(seen.usage["fresh"] + seen.usage["read"] + seen.usage["written"] for seen in world.server.seen) < 12_000


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-6", "openai/gpt-5.4"])
@pytest.mark.parametrize(("limit", "width"), [(40_000, 1), (15_000, 4)])
def test_an_overflow_error_is_compacted_away(world, model, limit, width):
    replies = iter([Say(calls=reply.calls * width) for reply in outputs(12 // width)])

    def script(seen):
        if len(json.dumps(seen.body)) > limit:
            return Say("prompt is too long: 1 tokens > 0 maximum", status=400)
        return Say("Gist.") if seen.is_side_call else next(replies, Say("Done."))

    world.server.script = script
    run = world.turn(model=model)
    assert (run.summary.status, len(run.steps)) == ("success", 12)
    assert "overflow" in [event.reason for event in run.compactions]
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


@given(st.lists(st.lists(st.integers(1, 9000), min_size=1, max_size=4), max_size=40), st.integers(1, 6))
def test_masking_spares_the_newest_and_the_unseen(replies, keep):
    history = [system("s"), user("u")]
    for number, sizes in enumerate(replies):
        results = tuple(ToolResult(f"{number}-{n}", "x" * size, size=size) for n, size in enumerate(sizes))
        history += [Message("assistant", tuple(ToolCall(r.id, "t") for r in results)), Message("user", results)]
        before, settled = history, masking.settled(history, results_in(history))
        history = masking.masked(history, results_in(history), keep)
        assert history[: settled + 1] == before[: settled + 1]
        assert [r.id for _, r in results_in(history)] == [r.id for _, r in results_in(before)]
        assert not any(r.masked for _, r in results_in(history)[-max(keep, len(sizes)) :])


@given(st.lists(st.tuples(st.integers(0, 5000), st.booleans()), min_size=1, max_size=300), st.integers(600, 20_000))
def test_passages_fit_their_size(entries, size):
    assert len(fitted([Passage("x" * length, important) for length, important in entries], size)) <= size

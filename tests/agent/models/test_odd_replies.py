"""Replies as real servers and gateways give them, on each protocol."""

import base64
import json
import random

import pytest

from blueclaw.agent.models.connect import connect
from blueclaw.agent.stop import Stop
from blueclaw.app.conversation import Conversation
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import load_settings
from blueclaw.error_log import headings
from tests.support.model_server import PNG, Say, call, sh

PROTOCOLS = {
    "messages": {"provider": "anthropic"},
    "completions": {"provider": "openai", "model_id": "gpt-5.4"},
    "responses": {"provider": "openai", "model_id": "gpt-5.4", "api": "responses"},
}
ODD_VALUES = [None, -1, 10.5, 2**64 - 1, float("nan"), "", "\ud800", [], [None], {}, {"a": 1}, True]
READ = call("file_read", path=".").calls


@pytest.fixture(params=PROTOCOLS)
def model(request, world):
    world.configure(model=PROTOCOLS[request.param], tools=["files"])
    return PROTOCOLS[request.param]


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_an_odd_value_anywhere_in_a_reply_breaks_neither_the_conversation_nor_the_record(world, model):
    world.configure(model=model | {"retry_s": 0}, tools=["files"], limits={"max_cost": None})
    chance, chat = random.Random(1), world.assemble()

    def spoil(event):
        for holder, key in list(places(event)):
            if key != "type" and chance.random() < 0.12:
                holder[key] = chance.choice(ODD_VALUES)

    for _ in range(25):
        world.turn(Say("Hm.", READ, thinking="so", edit=spoil), on=chat)
    assert world.turn(Say("Fine."), on=chat).answer == "Fine."
    assert (chat.store.aggregates().totals.runs, headings()) == (26, [])


def test_a_call_with_no_name_goes_back_as_an_error(world, model):
    run = world.turn(Say(calls=[(None, {})]))
    assert (run.summary.status, run.steps[0].tool_name, run.steps[0].error_class) == ("success", "unnamed", "schema")


@pytest.mark.parametrize("count", [-1, 10.5, 2**64 - 1, float("nan")])
def test_a_count_that_cannot_be_true_leaves_the_cost_unknown(world, model, count):
    run = world.turn(Say("Hi.", usage={"fresh": count, "read": 0, "written": 0, "output": 5}))
    assert (run.answer, run.summary.total_cost, run.calls[0].usage) == ("Hi.", None, None)


def test_a_broken_stream_is_not_costed_as_exact_and_counts_against_the_limit(world, model):
    world.configure(model=model, tools=["files"], limits={"max_cost": 0.2})
    run = world.turn(*[Say("word " * 16_000, fault="drop")] * 3)
    assert (run.summary.status, len(run.calls), run.summary.total_cost) == ("limit", 1, None)
    if model["provider"] == "anthropic":  # it counts the input first
        assert run.calls[0].usage_partial and 0 < run.summary.known_cost < 0.01


def test_pings_alone_meet_the_timeout(world, model):
    world.configure(model=model | {"timeout_s": 0.2, "retry_s": 0}, tools=[])
    world.server.script = lambda _: Say(fault="pings")
    run = world.turn()
    assert (run.summary.status, run.calls[0].error_class) == ("error", "timeout")
    assert run.calls[0].duration < 10_000_000 and world.server.hung_up.wait(10)


def test_images_reach_the_model_from_a_path_and_from_a_tool(world, model):
    (world.home / "shot.png").write_bytes(PNG)
    (world.workspace / "logo.png").write_bytes(PNG + b"more")
    world.server.play(call("file_read", path="logo.png"))
    with Conversation(load_settings(), world.store()) as chat:
        chat.send("Compare", Stop(), chat.mentioned_paths("Compare @~/shot.png, please"))
    sent = json.dumps(world.server.seen[-1].body)
    form = {"anthropic": '"media_type": "image/png", "data": "%s"', "openai": 'url": "data:image/png;base64,%s"'}
    assert [sent.count(form[model["provider"]] % base64.b64encode(data).decode()) for data in (PNG, PNG + b"more")] == [
        1,
        1,
    ]


def test_a_model_that_takes_no_images_goes_on_without_them(world):
    (world.workspace / "logo.png").write_bytes(PNG)
    run = world.turn(call("file_read", path="logo.png"), Say("No vision", status=400), Say("I cannot see it."))
    assert run.answer == "I cannot see it."
    assert "image was left out" in world.server.seen[-1].results[0]


def test_a_refusal_is_explained_and_leaves_the_conversation(world):
    def explain(event):
        if event["type"] == "message_delta":
            event["delta"]["stop_details"] = {"type": "refusal", "explanation": "That is against the policy."}

    chat = world.assemble()
    world.turn(Say("One."), on=chat, prompt="first")
    run = world.turn(Say(calls=READ), Say(stop="refusal", edit=explain), on=chat, prompt="refused")
    assert "The model refused: That is against the policy." in run.error
    world.turn(Say("Two."), on=chat, prompt="third")
    first, notice, third = world.server.seen[-1].prompts
    assert (first, "removed" in notice, third, world.server.seen[-1].results) == ("first", True, "third", [])


def test_an_empty_credit_balance_takes_the_fallback(world):
    world.configure(model={"fallback": ["openai/gpt-4.1-mini"]})
    broke = Say("Your credit balance is too low to access the Anthropic API.", status=400)
    assert [call.route for call in world.turn(broke).calls] == ["error", "fallback"]


def test_a_gateways_inner_error_is_shown(world):
    inner = {"provider_name": "Google", "raw": json.dumps({"error": {"message": "Bad thought signature."}})}
    run = world.turn(Say("Provider returned error", status=400, error={"metadata": inner}), model="openai/gpt-5.4")
    assert run.error == "HTTP 400: Provider returned error (Google): Bad thought signature."


def test_a_whole_reply_without_a_finish_reason_is_bought_once(world):
    def unfinish(event):
        for choice in event["choices"]:
            choice["finish_reason"] = None

    run = world.turn(Say(calls=READ, edit=unfinish), Say("Whole.", edit=unfinish), model="openai/gpt-5.4")
    assert ([call.stop_reason for call in run.calls], run.answer) == (["tool_use", "end_turn"], "Whole.")


def test_claude_behind_a_gateway_gets_cache_marks_and_other_models_none(world):
    for name, marks in (("openai/anthropic/claude-sonnet-4.6", [0, 1, 3]), ("openai/gpt-5.4", [])):
        world.turn(Say(calls=READ), model=name)
        messages = world.server.seen[-1].body["messages"]
        marked = [message if message["role"] == "tool" else message["content"][-1:] for message in messages]
        assert [n for n, each in enumerate(marked) if "cache_control" in str(each)] == marks
        assert isinstance(messages[3]["content"], str)


def test_reasoning_details_go_back_whole_and_in_order(world):
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "c2VhbGVk", "id": "call_1", "index": 1}
    pieces = [text | {"text": "Let me "}, text | {"text": "see"}, text | {"signature": "c2ln"}, sealed]
    deltas = [{"reasoning": piece.get("text"), "reasoning_details": [piece]} for piece in pieces]
    world.turn(Say(calls=READ, deltas=deltas), model="openai/some/model")
    sent = world.server.seen[-1].body["messages"][2]
    assert sent["reasoning_details"] == [text | {"text": "Let me see", "signature": "c2ln"}, sealed]


@pytest.mark.parametrize(("name", "deltas"), [("any", [{"reasoning_content": ""}]), ("deepseek-v4-pro", [])])
def test_empty_reasoning_goes_back(world, name, deltas):
    world.turn(Say(calls=READ, deltas=deltas), model=f"openai/{name}")
    assert world.server.seen[-1].body["messages"][2]["reasoning_content"] == ""


def test_content_that_comes_as_a_list_of_parts(world):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Bon"}]
    run = world.turn(Say("jour.", deltas=[{"content": parts}]), model="openai/magistral-medium")
    assert (run.answer, run.calls[0].reply[0].text) == ("Bonjour.", "hm")


@pytest.mark.parametrize(
    ("address", "name", "api"),
    [
        ("https://eu.api.openai.com/v1", "gpt-5.4", "Responses"),
        ("https://mine.openai.azure.com/openai/v1/", "production", "Responses"),
        ("https://mine.services.ai.azure.com/openai/v1", "gpt-5.4", "Responses"),
        ("https://mine.services.ai.azure.com/openai/v1", "grok-4", "Chat"),
        ("https://api.openai.com.example.org/v1", "gpt-5.4", "Chat"),
    ],
)
def test_the_api_follows_the_address(world, address, name, api):
    world.configure(model={"provider": "openai", "model_id": name, "base_url": address})
    assert type(connect(load_settings(), ModelName("openai", name))).__name__ == f"{api}Model"  # sends nothing


@pytest.mark.parametrize("output", ["yes 'some ordinary words' | head -c 15000", "seq 1500"])
def test_a_tool_result_cannot_push_the_task_out_of_ollamas_window(world, output):
    world.server.window, warned = 4096, []
    run = world.turn(sh(output), model="ollama/small", prompt="The task.", warn=warned.append)
    last = world.server.turns[-1]
    assert (run.summary.status, last.prompts, "4,096" in warned[0]) == ("success", ["The task."], True)
    assert last.body["temperature"] == 0.6
    assert len(last.results[0]) < 4000 and "recall_output" in last.results[0]

"""The real SDKs against a loopback server."""

import os
import socket
import threading
from functools import reduce
from operator import getitem

import pytest

from blueclaw.agent.models.connect import MissingKey
from blueclaw.agent.models.ollama import ollama_address
from blueclaw.agent.stop import Stop
from blueclaw.record.usage import Usage
from tests.support.helpers import KEY
from tests.support.model_server import PNG, Say, call, sh

PROTOCOLS = {
    "messages": {"model": "anthropic/claude-sonnet-4-6"},
    "completions": {"model": "openai/gpt-5.4"},
    "responses": {"model": {"provider": "openai", "model_id": "gpt-5.4", "api": "responses"}},
}


@pytest.fixture(params=PROTOCOLS)
def protocol(request, world):
    world.configure(**PROTOCOLS[request.param])
    return request.param


def test_a_task_is_done_and_recorded(world, protocol):
    both = Say(
        "Working.", [("file_write", {"path": "a.txt", "content": "héllo"}), ("shell_command", {"command": "cat a.txt"})]
    )
    run = world.turn(both, Say("It says héllo."))
    assert (run.summary.status, run.answer) == ("success", "It says héllo.")
    assert [(step.tool_name, step.status) for step in run.steps] == [
        ("file_write", "success"),
        ("shell_command", "success"),
    ]
    assert run.steps[1].output == world.server.turns[1].results[1] == "héllo"
    assert [call.stop_reason for call in run.calls] == ["tool_use", "end_turn"]
    assert world.server.seen[0].path.endswith(protocol)
    assert KEY in str(world.server.seen[0].headers)
    assert [call.usage.total for call in run.calls] == [sum(seen.usage.values()) for seen in world.server.seen]


def test_thinking_goes_back_in_later_turns(world, protocol):
    chat = world.assemble()
    world.turn(Say("One.", thinking="let me see"), on=chat)
    world.turn(Say("Two."), on=chat)
    assert {
        "messages": "'signature': 'c2ln'",
        "completions": "'reasoning_content': 'let me see'",
        "responses": "'encrypted_content': 'c2ln'",
    }[protocol] in str(world.server.seen[1].body)


@pytest.mark.parametrize(
    "arguments", ['{"command": "ls', "[1]", '{"cmd": "ls"}', '{"command": ["ls"]}', '{"a":' * 99 + "1" + "}" * 99]
)
def test_malformed_arguments_go_back_as_an_error(world, protocol, arguments):
    run = world.turn(Say(calls=[("shell_command", arguments)]))
    assert (run.summary.status, run.steps[0].status, run.steps[0].error_class) == ("success", "error", "schema")
    assert "arguments" in world.server.turns[1].results[0]


@pytest.mark.parametrize("fault", ["drop", "end", "event"])
def test_a_broken_stream_is_retried_and_both_attempts_are_recorded(world, protocol, fault):
    run = world.turn(Say("Half an answer", [("shell_command", {"command": "touch no"})], fault=fault), Say("Whole."))
    assert [call.route for call in run.calls] == ["error", "primary"]
    assert (run.answer, run.steps) == ("Whole.", [])
    assert "Half" not in str(world.server.seen[1].body)


def test_max_tokens_is_no_success_and_its_calls_do_not_run(world, protocol):
    chat = world.assemble()
    run = world.turn(Say("I will", [("shell_command", {"command": "touch no"})], stop="max_tokens"), on=chat)
    assert (run.summary.status, run.steps) == ("error", [])
    assert "max_tokens" in run.error
    assert world.turn(Say("Fine."), on=chat).summary.status == "success"


def test_an_interrupt_hangs_up_and_keeps_what_was_said(world, protocol):
    stop, heard = Stop(), []

    def on_text(chunk):
        heard.append(chunk)
        if len(heard) == 2:
            threading.Timer(0.05, stop.request).start()

    chat = world.assemble(on_text=on_text)
    run = world.turn(Say("So far", fault="hang"), on=chat, stop=stop)
    assert (run.summary.status, run.answer, run.calls[0].stop_reason) == ("interrupted", "So far", "interrupted")
    assert world.server.hung_up.wait(10)
    assert world.turn(Say("Again."), on=chat).summary.status == "success"


def test_cost_is_the_bill_with_both_kinds_of_cache_write(world):
    usage = {"fresh": 1000, "read": 20_000, "written": 3000, "written_1h": 1000, "output": 500}
    run = world.turn(Say("Hi", usage=usage))
    assert run.summary.usage == Usage(1000, 20_000, 3000, 500)
    assert run.summary.total_cost == pytest.approx((1000 * 3 + 20_000 * 0.3 + 2000 * 3.75 + 1000 * 6 + 500 * 15) / 1e6)


def test_openai_cached_tokens_are_not_counted_twice(world):
    run = world.turn(Say("Hi", usage={"fresh": 200, "read": 800, "output": 50}), model="openai/gpt-4.1-mini")
    assert run.summary.usage == Usage(200, 800, 0, 50)
    assert run.summary.total_cost == pytest.approx((200 * 0.4 + 800 * 0.1 + 50 * 1.6) / 1e6)


def test_a_long_run_costs_what_the_server_billed(world):
    run = world.turn(*[sh(f"seq {n} 1500") for n in range(12)])
    assert run.summary.usage.cache_read_tokens > 0
    assert run.summary.total_cost == pytest.approx(world.server.bill())


@pytest.mark.parametrize(
    ("model", "sent", "recorded"),
    [
        (
            "anthropic/claude-sonnet-4-6",
            {"output_config": {"effort": "high"}, "thinking": {"type": "adaptive"}},
            "high",
        ),
        ("anthropic/claude-haiku-4-5-20251001", {"thinking": {"type": "enabled", "budget_tokens": 16384}}, "high"),
        ("openai/gpt-5.4", {"reasoning_effort": "high"}, "high"),
        ("openai/gpt-4.1-mini", {}, None),
    ],
)
def test_effort_is_sent_as_each_model_takes_it(world, model, sent, recorded):
    world.configure(model={"effort": "high"})
    assert world.turn(model=model).calls[0].effort == recorded
    body = world.server.seen[0].body
    assert {k: body[k] for k in ("output_config", "thinking", "reasoning_effort", "temperature") if k in body} == sent


ADAPTIVE = {"type": "adaptive"}
DROPPING = {**ADAPTIVE, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
SMALL_BUDGET = {"type": "enabled", "budget_tokens": 2048}


@pytest.mark.parametrize(
    ("model", "asked", "thinking", "sent"),
    [
        ("claude-sonnet-4-6", "xhigh", ADAPTIVE, "high"),
        ("claude-opus-4-8", "xhigh", ADAPTIVE, "xhigh"),
        ("claude-sonnet-4-6", "minimal", ADAPTIVE, "low"),
        ("claude-sonnet-4-6", "none", None, None),
        ("claude-opus-5", "none", ADAPTIVE, "low"),
        ("claude-opus-5-20260901", None, None, None),
        ("claude-sonnet-5-6", None, DROPPING, None),
        ("global.anthropic.claude-opus-5-5", "max", DROPPING, "max"),
        ("claude-sonnet-4-20250514", "low", SMALL_BUDGET, None),
        ("anthropic/claude-haiku-4.5", "low", SMALL_BUDGET, None),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "low", SMALL_BUDGET, None),
    ],
)
def test_each_claude_gets_the_nearest_thinking_that_it_takes(world, model, asked, thinking, sent):
    world.configure(model={"model_id": model, **({"effort": asked} if asked else {})})
    recorded, body = world.turn().calls[0].effort, world.server.seen[0].body
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, sent)
    assert recorded == (asked if thinking is SMALL_BUDGET else sent)


def test_no_budget_is_sent_that_max_tokens_has_no_room_for(world):
    world.configure(model={"model_id": "claude-haiku-4-5", "effort": "low", "max_tokens": 1024})
    assert (world.turn().calls[0].effort, world.server.seen[0].body.get("thinking")) == (None, None)


def test_masking_does_not_end_a_run_whose_thinking_is_bound_to_its_history(world):
    world.configure(model="anthropic/claude-sonnet-5-6", context={"mask_after": 1})
    run = world.turn(*[Say(calls=sh(f"seq {n} 1500").calls, thinking="hm") for n in range(10)])
    assert (run.summary.status, len(run.steps), world.server.refused) == ("success", 10, [])
    assert (world.server.turns[1].stale_thinking, world.server.turns[-1].stale_thinking > 0) == (0, True)


def test_a_reply_that_fills_the_window_is_asked_for_again_after_compacting(world):
    world.configure(context={"mask_after": 1})
    run = world.turn(sh("seq 1500"), sh("seq 1500"), Say("Hal", stop="model_context_window_exceeded"), Say("Whole."))
    assert (run.answer, run.compactions[0].reason) == ("Whole.", "overflow")
    assert run.summary.total_cost == pytest.approx(world.server.bill())


def with_fields(kind, *path, **fields):
    """Adds to an object in each event of one type."""
    return lambda event: event.get("type") == kind and reduce(getitem, path, event).update(fields)


def test_inference_kept_in_the_us_costs_a_tenth_more(world):
    run = world.turn(Say("Hi.", edit=with_fields("message_start", "message", "usage", inference_geo="us")))
    assert run.summary.total_cost == pytest.approx(world.server.bill() * 1.1)


@pytest.mark.parametrize(
    ("category", "output", "billed"), [("cyber", 0, 0), (None, 0, 0), ("bio", 0, 1), ("cyber", 9, 1)]
)
def test_only_some_refusals_are_billed(world, category, output, billed):
    details = with_fields("message_delta", "delta", stop_details={"type": "refusal", "category": category})
    usage = {"fresh": 100_000, "read": 0, "written": 0, "output": output}
    run = world.turn(Say(stop="refusal", usage=usage, edit=details))
    assert (run.summary.status, run.summary.usage.input_tokens) == ("error", 100_000)
    assert run.summary.total_cost == pytest.approx(0.3 * billed, rel=1e-3)


def as_refusal(event):
    for choice in event.get("choices", ()):
        choice["delta"]["refusal"] = choice["delta"].pop("content", None)
    if event.get("type") == "response.completed":
        event["response"]["output"] = [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]


def test_a_refusal_is_no_success(world, protocol):
    run = world.turn(Say("No.", stop="refusal", edit=as_refusal))
    assert (run.summary.status, run.calls[0].stop_reason) == ("error", "refusal")


@pytest.mark.parametrize(
    "failure",
    [
        Say(status=429, error={"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        Say(status=429, error={"code": "credit_balance_exhausted"}),
        Say(status=402, error={"type": "billing_error"}),
        Say(status=500, headers={"x-should-retry": "false"}),
    ],
)
def test_what_waiting_cannot_cure_goes_straight_to_the_fallback(world, failure):
    world.configure(model={"fallback": ["openai/gpt-4.1-mini"]})
    assert [call.route for call in world.turn(failure).calls] == ["error", "fallback"]


@pytest.mark.parametrize(("code", "calls"), [("invalid_prompt", 1), ("bio_policy", 1), ("400", 1), ("server_error", 2)])
def test_a_failed_response_is_retried_only_if_the_server_was_at_fault(world, code, calls):
    world.configure(**PROTOCOLS["responses"])
    failed = with_fields("response.completed", "response", status="failed", error={"code": code, "message": "No."})
    assert len(world.turn(Say("Hi.", edit=failed)).calls) == calls


@pytest.mark.parametrize(("phase", "sent"), [("commentary", ["commentary", "final_answer"]), (None, [None, None])])
def test_a_model_that_labels_its_messages_gets_the_labels_back(world, phase, sent):
    world.configure(**PROTOCOLS["responses"])
    done = with_fields(
        "response.in_progress", type="response.output_item.done", item={"type": "message", "phase": phase}
    )
    chat = world.assemble()
    world.turn(Say("Looking.", sh("true").calls, edit=done), Say("Found."), on=chat)
    world.turn(Say("Bye."), on=chat)
    assert [
        item.get("phase") for item in world.server.seen[-1].body["input"] if item.get("role") == "assistant"
    ] == sent


def test_a_fine_tuned_model_that_cannot_reason_is_asked_for_no_reasoning(world):
    world.configure(model={"provider": "openai", "model_id": "ft:gpt-4.1:a::b", "api": "responses", "effort": "low"})
    world.turn()
    assert not {"include", "reasoning"} & set(world.server.seen[0].body)


@pytest.mark.parametrize(("can", "sent"), [(["tools"], None), (["tools", "thinking"], "high")])
def test_ollama_gets_an_effort_that_it_knows_and_only_for_a_model_that_thinks(world, can, sent):
    world.configure(model={"effort": "xhigh"})
    world.server.capabilities = can
    assert world.turn(model="ollama/some").calls[0].effort == world.server.seen[0].body.get("reasoning_effort") == sent


def test_ollama_is_free_and_gets_no_other_providers_key(world):
    assert world.turn(model="ollama/qwen3").summary.total_cost == 0
    assert KEY not in str(world.server.seen[0].headers)


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        ("0.0.0.0:99", "http://127.0.0.1:99"),
        ("https://a.example/", "https://a.example"),
    ],
)
def test_ollama_host_forms(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert ollama_address() == address


def test_a_compatible_server_needs_no_key_and_an_unknown_price_is_said_first(world):
    del os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
    world.configure(model={"provider": "openai", "model_id": "homemade", "base_url": f"{world.server.url}/v1"})
    warned = []
    run = world.turn(warn=lambda message: warned.append((message, len(world.server.seen))))
    assert (run.summary.status, run.summary.total_cost) == ("success", None)
    assert [("cost limit" in message, requests) for message, requests in warned] == [(True, 0)]


def test_a_missing_key_is_named(world):
    del os.environ["ANTHROPIC_API_KEY"], os.environ["ANTHROPIC_BASE_URL"]
    with pytest.raises(MissingKey, match="ANTHROPIC_API_KEY"):
        world.assemble()


def test_reused_call_ids_become_separate_steps(world):
    again = Say(calls=[("shell_command", {"command": "echo hi"})] * 2, call_id="call_same_id")
    assert len(world.turn(again, again, model="ollama/qwen3").steps) == 4


def test_a_conversation_moves_between_providers(world):
    from blueclaw.config.agent import ModelName

    chat = world.assemble()
    world.turn(Say(calls=[("shell_command", {"command": "echo hi"})], thinking="hm"), on=chat)
    chat.use_model(ModelName("openai", "gpt-5.4"))
    assert world.turn(Say("Still here."), on=chat).summary.model_id == "gpt-5.4"
    assert world.server.seen[-1].results == ["hi\n"]
    assert "c2ln" not in str(world.server.seen[-1].body)


def test_nothing_listening_fails_soon_and_costs_nothing(world):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        os.environ["OLLAMA_HOST"] = f"127.0.0.1:{reserved.getsockname()[1]}"
        run = world.turn(call("x"), model="ollama/qwen3")
    assert (run.summary.status, run.summary.total_cost, run.calls[0].error_class) == ("error", 0, "network")
    assert os.environ["OLLAMA_HOST"] in run.error
    assert len(run.calls) <= 3


def test_litellm(world):
    pytest.importorskip("litellm", reason="opt-in: needs the litellm extra")
    run = world.turn(sh("echo hi"), Say("Half", fault="end"), Say("Whole."), model="litellm/openai/gpt-4.1-mini")
    assert (run.answer, run.steps[0].output) == ("Whole.", "hi\n")
    assert [call.route for call in run.calls] == ["primary", "error", "primary"]
    assert run.calls[0].cost > 0


def test_claude_behind_litellm_costs_what_the_server_billed(world):
    pytest.importorskip("litellm", reason="opt-in: needs the litellm extra")
    usage = {"fresh": 100, "read": 5000, "written": 2000, "output": 50}
    run = world.turn(Say("Hi.", thinking="hm", usage=usage), model="litellm/anthropic/claude-sonnet-4-6")
    assert run.summary.usage == Usage(100, 5000, 2000, 50)
    assert run.summary.total_cost == pytest.approx(world.server.bill())


def test_claude_behind_litellm_uses_the_cache_and_gets_its_thinking_back(world):
    pytest.importorskip("litellm", reason="opt-in: needs the litellm extra")
    world.configure(model={"effort": "high"})
    replies = [Say(calls=sh(f"seq {n} 1500").calls, thinking="let me see") for n in range(3)]
    run = world.turn(*replies, model="litellm/anthropic/claude-sonnet-4-6")
    assert run.summary.usage.cache_read_tokens > 5000
    assert run.summary.total_cost == pytest.approx(world.server.bill())
    thinking = world.server.seen[-1].body["messages"][1]["content"][0]
    assert (thinking["thinking"], thinking["signature"]) == ("let me see", "c2ln")


def test_a_claude_that_is_not_on_the_price_list_is_named_in_the_same_run(world):
    run = world.turn(model="anthropic/claude-unheard-of")
    assert ["cost limit" in note.message for note in run.notes] == [True]


def test_mistral_gets_a_history_that_its_validator_takes(world):
    world.configure(model={"provider": "openai", "model_id": "devstral-small", "base_url": f"{world.server.url}/v1"})
    (world.workspace / "a.png").write_bytes(PNG)
    world.turn(call("file_read", path="a.png"))
    messages = world.server.turns[-1].body["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "user"]
    call_id = messages[2]["tool_calls"][0]["id"]
    assert (call_id.isalnum(), len(call_id), messages[3]["tool_call_id"]) == (True, 9, call_id)


@pytest.mark.parametrize(("reason", "fault"), [("eos", None), ("STOP", None), (None, "no_done")])
def test_other_ways_to_end_a_whole_reply(world, reason, fault):
    def edit(event):
        for choice in event["choices"]:
            choice["finish_reason"] = choice["finish_reason"] and reason

    world.configure(**PROTOCOLS["completions"])
    run = world.turn(Say("Whole.", edit=edit, fault=fault))
    assert (run.summary.status, run.answer, len(run.calls)) == ("success", "Whole.", 1)


def test_a_web_page_in_place_of_a_stream_is_named_and_not_retried(world, protocol):
    run = world.turn(Say("<html>Sign in</html>", fault="page"))
    assert len(run.calls) == 1 and "text/html" in run.error and "Sign in" in run.error


def test_a_turn_that_a_content_filter_stops_midway_leaves_the_conversation(world):
    world.configure(**PROTOCOLS["completions"])
    chat = world.assemble()
    filtered = Say("The prompt was filtered.", status=400, error={"code": "content_filter"})
    assert "The prompt was filtered" in world.turn(sh("echo offending"), filtered, on=chat).error
    assert world.turn(on=chat).summary.status == "success"
    assert "offending" not in str(world.server.seen[-1].body)

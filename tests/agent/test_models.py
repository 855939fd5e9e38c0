"""The real SDKs against a loopback server."""

import os
import socket
import threading

import pytest

from blueclaw.agent.models.connect import MissingKey, ollama_address
from blueclaw.agent.stop import Stop
from blueclaw.record.usage import Usage
from tests.support.helpers import KEY
from tests.support.model_server import Say, call, sh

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
    from blueclaw.config.schema import ModelName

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
    pytest.importorskip("litellm", reason="the litellm extra is not installed")
    run = world.turn(sh("echo hi"), Say("Half", fault="end"), Say("Whole."), model="litellm/openai/gpt-4.1-mini")
    assert (run.answer, run.steps[0].output) == ("Whole.", "hi\n")
    assert [call.route for call in run.calls] == ["primary", "error", "primary"]
    assert run.calls[0].cost > 0

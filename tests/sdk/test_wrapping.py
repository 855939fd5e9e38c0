import asyncio
import base64
import json
import struct

import anthropic
import httpx2
import openai
import pytest

from blueclaw import sdk
from blueclaw.checks.terms import Contract
from blueclaw.record.usage import Usage
from blueclaw.views.shapes import findings_of
from tests.sdk.support import store_of
from tests.support.model_server import Say
from tests.support.transcripts import MODEL
from tests.support.webhook import Webhook

HI = [{"role": "user", "content": "Hi"}]
COUNTS = {"fresh": 10, "read": 100, "written": 0, "output": 5}
CLAUDE = {"model": MODEL, "max_tokens": 9, "system": "Be kind", "messages": HI, "output_config": {"effort": "low"}}
CHAT = {"model": "gpt-5.4", "messages": [{"role": "system", "content": "Be kind"}, *HI], "reasoning_effort": "low"}
RESPONSES = {"model": "gpt-5.4", "instructions": "Be kind", "input": HI, "reasoning": {"effort": "low"}}


@pytest.fixture
def recorder(world):
    world.server.script = lambda _: Say("Hello there.", usage=COUNTS)
    return sdk.Client()


def helper_stream(client):
    with client.messages.stream(**CLAUDE) as stream:
        return "".join(stream.text_stream)


async def async_chat(client):
    return [chunk.choices[0] async for chunk in await client.chat.completions.create(**CHAT, stream=True)]


async def async_helper_stream(client):
    async with client.messages.stream(**CLAUDE) as stream:
        return await stream.get_final_message()


USES = {
    "whole": (anthropic.Anthropic, lambda c: c.with_options(timeout=9).messages.create(**CLAUDE).content[0].text),
    "beta": (anthropic.Anthropic, lambda c: c.beta.messages.with_raw_response.create(**CLAUDE).parse()),
    "raw stream": (anthropic.Anthropic, lambda c: list(c.messages.create(**CLAUDE, stream=True))),
    "helper": (anthropic.Anthropic, helper_stream),
    "async": (anthropic.AsyncAnthropic, lambda c: asyncio.run(c.messages.create(**CLAUDE))),
    "async helper": (anthropic.AsyncAnthropic, lambda c: asyncio.run(async_helper_stream(c))),
    # Each chunk has a choice, as it does when usage is not asked for.
    "chat": (openai.OpenAI, lambda c: [k.choices[0] for k in c.chat.completions.create(**CHAT, stream=True)]),
    "async chat": (openai.AsyncOpenAI, lambda c: asyncio.run(async_chat(c))),
    "responses": (openai.OpenAI, lambda c: list(c.responses.create(**RESPONSES, stream=True))),
}


@pytest.mark.parametrize("use", USES)
def test_one_line_records_a_call_that_meets_the_contract(world, recorder, use):
    kind, ask = USES[use]
    assert ask(sdk.wrap(sdk.wrap(kind(), recorder), recorder))
    run = store_of(world).run("last", messages=True)
    (call,) = run.calls
    assert (run.summary.goal, run.answer, run.summary.status) == ("Hi", "Hello there.", "success")
    assert (call.usage, call.effort, call.stop_reason) == (Usage(10, 100, 0, 5), "low", "end_turn")
    assert [message.text for message in run.messages(call.context)] == ["Be kind", "Hi"]
    assert call.cost and findings_of(run, Contract()) == []


def test_a_tool_loop_with_a_retry_is_one_run_with_steps(world, recorder):
    overloaded = Say(status=529, headers={"retry-after-ms": "1"})
    replies = iter([Say(calls=[("bash", {"command": "pytest"})]), overloaded, Say("All tests pass.")])
    world.server.script = lambda _: next(replies)
    claude = sdk.wrap(anthropic.Anthropic(), recorder)
    asked = claude.messages.create(**CLAUDE)
    result = {"type": "tool_result", "tool_use_id": asked.content[0].id, "content": "1 failed in 1s", "is_error": True}
    history = [*HI, {"role": "assistant", "content": asked.content}, {"role": "user", "content": [result]}]
    claude.messages.create(**CLAUDE | {"messages": history})
    run = store_of(world).run("last")
    assert (store_of(world).count(), run.summary.status, run.error) == (1, "success", None)
    assert [call.route for call in run.calls] == ["primary", "error", "primary"]
    assert [(step.input, step.status) for step in run.steps] == [({"command": "pytest"}, "error")]
    assert [finding["verdict"] for finding in findings_of(run, Contract())] == ["contradicted"]


def test_a_block_gives_a_wrapped_call_its_route_and_counts_it_once(world, recorder):
    claude = sdk.wrap(anthropic.Anthropic())
    with recorder.run("go") as run, run.model_call(route="fallback", reason="outage") as call:
        call.record(claude.messages.create(**CLAUDE))
    (call,) = store_of(world).run(run.id).calls
    assert (call.route, call.route_reason, call.effort, call.model_id) == ("fallback", "outage", "low", MODEL)


def test_a_raw_stream_can_be_recorded_and_read_after_its_block(world, recorder):
    with recorder.run("go") as run:
        with run.model_call() as call:
            stream = call.record(anthropic.Anthropic().messages.create(**CLAUDE, stream=True))
        list(stream)
    stored = store_of(world).run(run.id)
    assert (stored.answer, stored.summary.usage) == ("Hello there.", Usage(10, 100, 0, 5))


@pytest.mark.parametrize("fault", ["drop", "event", None])
def test_a_stream_that_breaks_or_is_left_has_a_lower_bound_for_a_cost(world, recorder, fault):
    world.server.script = lambda _: Say("Hello there.", usage=COUNTS, fault=fault or "hang")
    with recorder.run("go") as run:
        stream = sdk.wrap(anthropic.Anthropic()).messages.create(**CLAUDE, stream=True)
        if fault:
            with pytest.raises(Exception, match=r"Overloaded|closed"):
                list(stream)
        else:
            next(stream)
    stream.close()
    stored = store_of(world).run(run.id)
    assert (stored.summary.total_cost, stored.summary.known_cost > 0, bool(stored.calls[0].error)) == (None, True, True)


def test_a_server_that_refuses_to_count_a_stream_is_asked_plainly(world, recorder):
    world.server.script = lambda seen: (
        Say("stream_options?", status=400) if "stream_options" in seen.body else Say("Hi")
    )
    client = sdk.wrap(openai.OpenAI(), recorder)
    assert all(list(client.chat.completions.create(**CHAT, stream=True)) for _ in range(2))
    assert (len(world.server.seen), [run.status for run in store_of(world).summaries()]) == (3, ["success"] * 2)


def bedrock_frame(event):
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    return struct.pack(">III", len(payload) + 19, 3, 0) + b"abc" + payload + bytes(4)


def test_claude_on_bedrock_and_vertex(world, recorder):
    usage, said = {"input_tokens": 7, "output_tokens": 2}, {"type": "text", "text": "Hello."}
    message = {"type": "message", "model": MODEL, "content": [said], "stop_reason": "end_turn", "usage": usage}
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": said},
        {"type": "message_stop"},
    ]

    def answer(request):
        if not request.url.path.endswith("stream"):
            return httpx2.Response(200, json=message)
        frames = b"".join(map(bedrock_frame, events))
        pieces = (frames[at : at + 3] for at in range(0, len(frames), 3))
        return httpx2.Response(200, headers={"content-type": "application/vnd.amazon.eventstream"}, content=pieces)

    local = {"base_url": "http://127.0.0.1", "http_client": httpx2.Client(transport=httpx2.MockTransport(answer))}
    vertex = sdk.wrap(anthropic.AnthropicVertex(region="global", project_id="p", access_token="t", **local), recorder)
    vertex.messages.create(**CLAUDE)
    vertex.messages.count_tokens(model=MODEL, messages=HI)
    regional = anthropic.AnthropicVertex(region="us-east5", project_id="p", access_token="t", **local)
    sdk.wrap(regional, recorder).messages.create(**CLAUDE)
    bedrock = sdk.wrap(anthropic.AnthropicBedrock(api_key="k", aws_region="us-east-1", **local), recorder)
    bedrock.messages.create(**CLAUDE | {"model": f"global.anthropic.{MODEL}"})
    # The client's own reader of these frames needs botocore.
    address = f"http://127.0.0.1/model/us.anthropic.{MODEL}/invoke-with-response-stream"
    with local["http_client"].stream("POST", address, json={"messages": HI}) as response:
        response.read()
    runs = [store_of(world).run(summary.run_id) for summary in store_of(world).summaries()]
    assert sorted((run.calls[0].provider, run.summary.model_id, run.summary.total_cost) for run in runs) == [
        ("aws", f"global.anthropic.{MODEL}", 0.000051),
        ("aws", f"us.anthropic.{MODEL}", 0.0000561),
        ("google", MODEL, 0.000051),
        ("google", MODEL, 0.0000561),
    ]
    assert {run.answer for run in runs} == {"Hello."}


def test_a_call_has_the_prices_of_the_provider_that_the_client_points_at(world, recorder):
    chat = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "Hello."}}]}
    chat |= {"usage": {"prompt_tokens": 10**6, "completion_tokens": 0}, "service_tier": "on_demand"}
    offline = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=chat)))
    client = sdk.wrap(openai.OpenAI(base_url="https://api.groq.com/openai/v1", http_client=offline), recorder)
    client.chat.completions.create(model="llama-3.3-70b-versatile", messages=HI)
    assert [run.total_cost for run in store_of(world).summaries()] == [0.59]


def test_whole_replies_from_openai(world, recorder):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello."}]}
    chat = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "Hello."}}]}
    chat["usage"] = {"prompt_tokens": 7, "completion_tokens": 2}
    response = {"status": "completed", "output": [said], "usage": {"input_tokens": 7, "output_tokens": 2}}
    with Webhook() as api:
        client = sdk.wrap(openai.OpenAI(base_url=api.url), recorder)
        api.answer = json.dumps(chat).encode()
        assert client.chat.completions.create(**CHAT).choices[0].message.content == "Hello."
        api.answer = json.dumps(response).encode()
        assert client.responses.create(**RESPONSES | {"input": "Hi"}).output_text == "Hello."
    runs = [store_of(world).run(summary.run_id) for summary in store_of(world).summaries()]
    assert [(run.summary.goal, run.answer, run.summary.total_tokens) for run in runs] == [("Hi", "Hello.", 9)] * 2


def test_the_turns_of_a_chat_are_one_conversation(world, recorder):
    client = sdk.wrap(anthropic.Anthropic(), recorder)
    for customer in "ab":
        messages = []
        for turn in "123":
            messages.append({"role": "user", "content": customer + turn})
            reply = client.messages.create(model=MODEL, max_tokens=9, system=turn, messages=messages)
            messages.append({"role": "assistant", "content": reply.content})
    runs = store_of(world).summaries()
    assert (len(runs), len({run.session_id for run in runs})) == (6, 2)
    assert len({(run.goal[0], run.session_id) for run in runs}) == 2

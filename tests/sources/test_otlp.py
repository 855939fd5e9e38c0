import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.sources.otlp import decode, export, mapping
from blueclaw.store.store import Store
from tests.support.model_server import Say, sh
from tests.support.transcripts import MODEL, attributes, shapes, span, traces

CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": MODEL,
    "gen_ai.usage.input_tokens": 1000,
    "gen_ai.usage.output_tokens": "10",
}
ASKED = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Find it"}]}])
SPANS = [
    span("POST /ask", 1, 0, 0, 20, {"http.route": "/ask"}),
    span(
        "invoke_agent",
        2,
        1,
        1,
        19,
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "c1", "gen_ai.usage.input_tokens": 3000},
        events=[("blueclaw.escalation", {"reason": "angry"})],
    ),
    span(
        "wrapper",
        3,
        2,
        2,
        4,
        {**CHAT, "blueclaw.route": "fallback", "blueclaw.route_reason": "outage", "blueclaw.effort": "low"},
    ),
    span(
        "chat",
        4,
        3,
        2,
        3,
        {
            **CHAT,
            "gen_ai.input.messages": ASKED,
            "gen_ai.usage.cache_read.input_tokens": 600,
            "gen_ai.usage.cache_creation.input_tokens": 100,
        },
    ),
    span(
        "execute_tool",
        5,
        3,
        5,
        12,
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "delegate",
            "gen_ai.tool.call.arguments": '{"to": "x"}',
        },
    ),
    span("sub", 6, 5, 6, 11, {"openinference.span.kind": "AGENT"}),
    span(
        "llm",
        7,
        6,
        7,
        8,
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": MODEL,
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": 10,
        },
    ),
    span(
        "grep",
        8,
        6,
        9,
        10,
        {"openinference.span.kind": "TOOL", "tool.name": "grep", "input.value": "x"},
        error="timed out",
    ),
    span(
        "chat",
        9,
        2,
        13,
        14,
        {**CHAT, "gen_ai.usage.cache_write.input_tokens": 50, "gen_ai.completion.0.content": "Here."},
    ),
]


def run_of(*documents):
    with Store(None) as store:
        for document in documents:
            store.append(mapping.translate(decode.from_json(document)), summarize=True)
        (run,) = shapes(store)
    return {**run, "run_id": None}


def test_a_trace_is_a_run():
    run = run_of(traces(*SPANS))
    assert (run["goal"], run["answer"], run["session_id"], run["status"], run["duration_ms"]) == (
        "Find it",
        "Here.",
        "c1",
        "success",
        20_000,
    )
    assert run["usage"] == {
        "input_tokens": 2250,
        "cache_read_tokens": 600,
        "cache_write_tokens": 150,
        "output_tokens": 30,
    }
    assert [(c["route"], c["route_reason"], c["effort"], c["parent_step"]) for c in run["model_calls"]] == [
        ("fallback", "outage", "low", None),
        (None, None, None, 1),
        (None, None, None, None),
    ]
    assert [(s["tool_name"], s["error_class"], s["parent_step"]) for s in run["steps"]] == [
        ("delegate", None, None),
        ("grep", "timeout", 1),
    ]
    assert (run["notes"][0]["message"], run["spans"][0]["attributes"]) == ("angry", {"http.route": "/ask"})


@given(st.lists(st.sampled_from(SPANS), max_size=3).flatmap(lambda repeats: st.permutations(SPANS + repeats)))
def test_late_repeated_and_unordered_spans_give_the_same_run(spans):
    assert run_of(*map(traces, spans)) == run_of(traces(*SPANS))


def test_what_a_providers_own_span_adds():
    written = {
        "gen_ai.usage.cache_write.input_tokens": 1000,
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 1000,
    }
    refused = {
        **span("chat", 3, 0, 2, 3, {"gen_ai.operation.name": "chat", "http.response.status_code": 401}),
        "status": {"code": 2},
    }
    outer = span("chat", 1, 0, 0, 1, {**CHAT, "gen_ai.completion.0.content": "Hi."})
    answered, failed = run_of(traces(outer, span("create", 2, 1, 0, 1, CHAT | written), refused))["model_calls"]
    assert (answered["text"], answered["cost"]) == ("Hi.", pytest.approx(0.00615))
    assert (failed["error"], failed["error_class"]) == ("HTTP 401", "auth")


def test_a_service_tier_a_retrieval_and_googles_stop_reasons():
    chat = CHAT | {"gen_ai.request.model": "gpt-5.4", "gen_ai.response.finish_reasons": "MAX_TOKENS"}
    retrieval = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "cats"}
    at = 60 * 86_400  # the list has this tier's price only from a later date
    run = run_of(
        traces(
            span("chat", 1, 0, at, at + 1, chat),
            span("chat", 2, 0, at + 1, at + 2, chat | {"openai.response.service_tier": "flex"}),
            span("retrieval docs", 3, 0, at + 2, at + 3, retrieval),
        )
    )
    usual, flex = run["model_calls"]
    assert (flex["cost"], flex["stop_reason"]) == (pytest.approx(usual["cost"] / 2), "max_tokens")
    assert [(step["tool_name"], "cats" in str(step["input"])) for step in run["steps"]] == [("retrieval docs", True)]


def test_an_export_has_what_the_conventions_require(world):
    root, *calls, _ = export.spans_of(world.turn(sh("true"), Say("Cut", stop="max_tokens")), content=True)
    told = [{a["key"]: a["value"].get("stringValue") for a in each["attributes"]} for each in (root, *calls)]
    endings = [json.loads(attributes["gen_ai.output.messages"])[0]["finish_reason"] for attributes in told]
    assert (endings, told[0]["error.type"]) == (["error", "tool_call", "length"], "error")


def test_files_in_every_encoding_are_the_same_run(world):
    encoded = [
        {
            key: base64.b64encode(bytes.fromhex(value)).decode() if key.endswith("Id") else value
            for key, value in s.items()
        }
        for s in SPANS
    ]
    files = {
        "a.json": json.dumps(traces(*SPANS), indent=2).encode("utf-8-sig"),
        "b.json": json.dumps([traces(*encoded)]).encode(),
        "c.json": json.dumps({"batches": traces(*SPANS)["resourceSpans"]}).encode(),
        "d.jsonl": "\r\n".join(json.dumps(traces(s)) for s in SPANS).encode(),
        "e.pb": export.as_protobuf(SPANS),
    }
    for name, content in files.items():
        (world.project / name).write_bytes(content)
    assert [(report["files"], report["imported"]) for report in (world.json("import", name) for name in files)] == [
        (1, 1)
    ] + [(1, 0)] * 4


@given(
    st.sampled_from(
        [*CHAT, "gen_ai.input.messages", "gen_ai.output.messages", "input.value", "blueclaw.route", "blueclaw.cost"]
    ),
    st.sampled_from(["-1", "NaN", "1e999", "[", "[1]", '[{"role": "user", "parts": 3}]', "{}", 10**15, ""]),
)
def test_a_strange_value_does_not_lose_the_span(name, value):
    assert len(run_of(traces(span("chat", 1, 0, 0, 1, {**CHAT, name: value})))["model_calls"]) == 1


def test_an_export_reads_back_and_has_content_only_if_asked(world):
    own = world.turn(sh("echo PRIVATE; exit 1"), sh("seq 3000"), Say("PRIVATE too"), prompt="PRIVATE goal").summary
    bare, full = (world.cli("trace", "export", "last", "-f", "otlp", *more).stdout for more in ([], ["--content"]))
    assert "PRIVATE" not in bare
    run = run_of(json.loads(full))
    assert (run["goal"], run["answer"], run["steps"][0]["output"]) == ("PRIVATE goal", "PRIVATE too", "PRIVATE\n")
    assert (run["total_tokens"], run["total_cost"]) == (own.total_tokens, pytest.approx(own.total_cost))
    assert [step["status"] for step in run_of(json.loads(bare))["steps"]] == ["error", "success"]


def test_a_large_resource_is_kept_whole_once():
    document = traces(*(span("root", 1, 0, 0, 1, trace=f"{n:02x}") for n in range(1, 100)))
    resource = {"service.name": "shop", "huge": "x" * 200_000, "session.id": "y" * 200_000}
    document["resourceSpans"][0]["resource"] = {"attributes": attributes(resource)}
    first, *others = [kept for (kept,) in mapping.translate(decode.from_json(document)).values()]
    assert first.attributes["resource"] == resource
    assert all(len(str(kept)) < 1000 and kept.attributes["resource"]["service.name"] == "shop" for kept in others)

"""Small traces in the shapes that the libraries of tests/real_senders send."""

import json
from itertools import permutations

import pytest

from blueclaw.checks.judge import judge
from blueclaw.checks.terms import Contract
from blueclaw.record import clock
from blueclaw.record.timing import time_split
from blueclaw.record.usage import Usage
from blueclaw.sources.otlp import decode, mapping
from blueclaw.store.store import Store
from blueclaw.views.shapes import findings_of
from tests.support.transcripts import MODEL, START, attributes, span, traces

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL}
TOKENS = {"gen_ai.usage.input_tokens": 5000, "gen_ai.usage.output_tokens": 10}
ASKS = {"tool_calls": [{"id": "call_1", "function": {"name": "bash", "arguments": '{"command": "pytest"}'}}]}
RAN = json.dumps({"stdout": "1 failed in 1s", "exit_code": 1})


def run_of(*documents):
    with Store(None, judge=judge) as store:
        for document in documents:
            store.append(mapping.translate(decode.from_json(document)), summarize=True)
        (summary,) = store.summaries()
        return store.run(summary.run_id)


def steps_of(run):
    return [(step.tool_name, step.input, step.status, step.output) for step in run.steps]


def logs(*records):
    """Each is its span's number, its second, its name, its body and its attributes."""

    def record(number, second, name, body, values=None):
        ids = {"traceId": "ab" * 16, "spanId": f"{number:016x}", "eventName": name}
        at = {"timeUnixNano": str((START + second * clock.SECOND) * 1000)}
        return ids | at | {"body": {"stringValue": body}, "attributes": attributes(values or {})}

    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record(*each) for each in records]}]}]}


@pytest.mark.parametrize(
    "counts",
    [
        {"ai.usage.inputTokens": 5300, "ai.usage.inputTokenDetails.noCacheTokens": 5000},
        {"ai.usage.promptTokens": 5000},  # before version 6, Anthropic's count was passed on without the cache
    ],
)
def test_vercel(counts):
    raw = {"anthropic": {"usage": {"cache_read_input_tokens": 200}, "cacheCreationInputTokens": 100}}
    model = {"ai.model.id": MODEL, "ai.model.provider": "anthropic.messages", "ai.usage.outputTokens": 10, **counts}
    call = {**model, "ai.operationId": "ai.streamText.doStream", "ai.response.providerMetadata": json.dumps(raw)}
    outer = {**model, "ai.operationId": "ai.streamText", "ai.prompt": '{"prompt": "Count"}', "ai.response.text": "4."}
    tool = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "stock", "ai.toolCall.args": '{"a": 1}'}
    tool["ai.toolCall.result"] = json.dumps("four\nleft")
    run = run_of(traces(span("a", 1, 0, 0, 9, outer), span("b", 2, 1, 0, 5, call), span("c", 3, 2, 3, 4, tool)))
    assert (run.summary.goal, run.answer, run.summary.usage) == ("Count", "4.", Usage(5000, 200, 100, 10))
    assert steps_of(run) == [("stock", {"a": 1}, "success", "four\nleft")]


def test_openllmetry_with_functions_and_with_langchain():
    def entity(kind, given, result):
        told = {"traceloop.entity.input": json.dumps(given), "traceloop.entity.output": json.dumps(result)}
        return {"traceloop.span.kind": kind, "traceloop.entity.name": "stock", **told}

    message = {"lc": 1, "kwargs": {"type": "tool", "content": "No", "tool_call_id": "c", "status": "error"}}
    run = run_of(
        traces(
            span("a", 1, 0, 0, 9, entity("workflow", {"args": [], "kwargs": {"topic": "Count"}}, "4.")),
            span("b", 2, 1, 1, 2, entity("tool", {"args": [], "kwargs": {"a": 1}}, "four")),
            span(
                "c",
                3,
                1,
                3,
                4,
                entity("tool", {"input_str": "", "inputs": {"a": 2}}, {"output": message, "kwargs": {}}),
            ),
        )
    )
    assert (run.summary.goal, run.answer) == ("Count", "4.")
    assert steps_of(run) == [("stock", {"a": 1}, "success", "four"), ("stock", {"a": 2}, "error", "No")]


def test_content_in_log_records_is_audited_in_whatever_order_it_comes():
    earlier = [("gen_ai.user.message", {"content": "Hi"}), ("gen_ai.assistant.message", {"content": "Hello"})]
    asked = [*earlier, ("gen_ai.user.message", {"content": "Test it"})]
    ran = [("gen_ai.assistant.message", ASKS), ("gen_ai.tool.message", {"id": "call_1", "content": RAN})]
    answer = {"finish_reason": "stop", "message": {"content": "All tests pass."}}
    records = [(2, 1, *each) for each in asked] + [(2, 2, "gen_ai.choice", {"message": ASKS})]
    records += [(3, 5, *each) for each in asked + ran] + [(3, 6, "gen_ai.choice", answer)]
    records = [(*record[:3], json.dumps(record[3])) for record in records]
    spans = traces(span("ask", 1, 0, 0, 9), span("a", 2, 1, 1, 2, CHAT | TOKENS), span("b", 3, 1, 5, 6, CHAT | TOKENS))
    for documents in permutations([logs(*records[:2]), logs(*records[2:]), spans]):
        run = run_of(*documents)
        assert (run.summary.goal, run.answer, run.summary.total_tokens) == ("Test it", "All tests pass.", 10_020)
        assert steps_of(run) == [("bash", {"command": "pytest"}, "error", "1 failed in 1s")]
        assert (run.steps[0].command, run.steps[0].exit_code, run.summary.alarms) == ("pytest", 1, {"contradicted": 1})


def test_steps_come_from_messages_only_where_tools_have_no_spans():
    turn = [{"role": "user", "content": "Go"}, {"role": "assistant", **ASKS}]
    turn += [{"role": "tool", "tool_call_id": "call_1", "content": "ok"}]
    call = span("chat", 1, 0, 2, 3, CHAT | {"gen_ai.input.messages": json.dumps(turn)})
    assert steps_of(run_of(traces(call))) == [("bash", {"command": "pytest"}, "unknown", "ok")]
    own = span("execute_tool mine", 2, 1, 2, 3, {"gen_ai.operation.name": "execute_tool"})
    assert [step.tool_name for step in run_of(traces(call, own)).steps] == ["mine"]


def test_a_graph_ends_with_its_outermost_span_even_if_its_parent_is_remote():
    now = (clock.now() - START) // clock.SECOND
    node = {"openinference.span.kind": "AGENT", "metadata": '{"langgraph_node": "agent"}', "output.value": "Wait."}
    first = traces(span("agent", 2, 1, now + 1, now + 2, node))
    graph = span("LangGraph", 1, 99, now, now + 3, {"output.value": "Four."}) | {"flags": 0x301}
    assert run_of(first).summary.status == "running"
    assert (run_of(first, traces(graph)).summary.status, run_of(first, traces(graph)).answer) == ("success", "Four.")


def test_thinking_that_only_the_total_has_is_costed():
    run = run_of(traces(span("chat", 1, 0, 0, 1, CHAT | TOKENS | {"llm.token_count.total": 6010})))
    assert run.summary.total_cost == pytest.approx((5000 * 3 + 1010 * 15) / 1e6)


@pytest.mark.parametrize("odd", [-1, "NaN", 10.5, 2**64 - 1])
@pytest.mark.parametrize("error", [None, "cut"])
def test_a_count_that_cannot_be_true_is_unknown(odd, error):
    run = run_of(traces(span("chat", 1, 0, 0, 1, CHAT | TOKENS | {"gen_ai.usage.input_tokens": odd}, error=error)))
    assert (run.summary.total_tokens, run.summary.total_cost) == (None, None)


def test_claude_codes_durations_commands_output_and_edits():
    bash, edit = {"tool_name": "Bash", "tool_use_id": "t1"}, {"tool_name": "Edit", "tool_use_id": "t2"}
    hunk = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["-a", "+b"]}
    spans = traces(
        span("claude_code.interaction", 1, 0, 0, 70, {"user_prompt": "Go"}),
        span("claude_code.tool", 2, 1, 1, 64, bash, events=[("tool.output", {"output": "3 passed in 1s"})]),
        span(
            "claude_code.tool.blocked_on_user", 3, 2, 1, 61, bash | {"decision": "accept", "source": "user_temporary"}
        ),
        span("claude_code.tool.execution", 4, 2, 61, 64, bash),
        span(
            "claude_code.tool",
            5,
            1,
            65,
            66,
            edit,
            events=[("tool.output", {"file_path": "/a", "diff": json.dumps([hunk])})],
        ),
    )
    result = bash | {
        "prompt.id": "p",
        "success": "true",
        "duration_ms": "3000",
        "tool_input": '{"command": "py…[6 chars]"}',
    }
    result["tool_parameters"] = '{"full_command": "pytest"}'
    run = run_of(spans, logs((1, 64, "", "claude_code.tool_result", result)))
    ran, edited = run.steps
    assert (ran.command, ran.output, ran.tool_time, ran.waiting) == ("pytest", "3 passed in 1s", 3_000_000, 60_000_000)
    assert time_split(run).waiting == 60_000_000
    assert (edited.kind, edited.changes[0].diff) == ("edit", "@@ -1,1 +1,1 @@\n-a\n+b\n")


def test_a_chain_that_repeats_its_input_in_its_output():
    chain = {"openinference.span.kind": "CHAIN", "input.value": "Revenue?"}
    chain["output.value"] = json.dumps({"input": "Revenue?", "context": ["A report"], "answer": "$40 billion."})
    model = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "$40 billion."}
    model["output.value"] = json.dumps({"generations": [[{"generation_info": {"finish_reason": "length"}}]]})
    run = run_of(traces(span("chain", 1, 0, 0, 9, chain), span("model", 2, 1, 1, 5, model)))
    assert (run.summary.goal, run.answer, run.calls[0].stop_reason) == ("Revenue?", "$40 billion.", "max_tokens")


@pytest.mark.parametrize("bad", [None, {"resource": "x"}, {"scopeSpans": [None]}, {"scopeSpans": [{"spans": 3}]}])
def test_a_group_of_the_wrong_shape_costs_only_itself(bad):
    good = traces(span("chat", 1, 0, 0, 1, CHAT))["resourceSpans"]
    signals = decode.from_json({"resourceSpans": [*good, bad, *good]})
    assert (len(signals.spans), signals.rejected) == (2, 1)


@pytest.mark.parametrize("counts", [{}, {"input_tokens": -1}, {"input_tokens": 10.5, "output_tokens": 1}])
def test_a_reply_to_claude_code_without_true_counts_has_no_known_cost(counts):
    run = run_of(traces(span("claude_code.llm_request", 1, 0, 0, 1, {"model": MODEL, "request_id": "r", **counts})))
    assert (len(run.calls), run.summary.total_cost) == (1, None)


def test_a_stock_sender_breaks_only_a_contract_that_names_what_it_lacks():
    run = run_of(traces(span("chat", 1, 0, 0, 1, CHAT | TOKENS)))
    assert [finding for finding in findings_of(run, Contract()) if finding["is_alarm"]] == []
    assert [each["subject"] for each in findings_of(run, Contract(signals=["route"])) if each["is_alarm"]] == ["route"]

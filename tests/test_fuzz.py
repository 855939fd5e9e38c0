"""Damaged versions of good input. Each parser of ours gives a result or a clear error, and the store stays readable."""

import copy
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blueclaw.checks.judge import judge
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.record.filters import READERS, parse_filter
from blueclaw.record.findings import FAULT
from blueclaw.record.prices import PriceBook
from blueclaw.sources import exported
from blueclaw.store.store import Store
from blueclaw.suite.spec import Spec
from blueclaw.views import text
from blueclaw.views.show import run_lines
from blueclaw.views.stats import stats_lines, stats_shape
from tests.support.records import run_events, shell_step
from tests.support.transcripts import MODEL, START, Claude, lines, load, shapes, span, traces, use

thoroughly = settings(max_examples=int(os.environ.get("BLUECLAW_TEST_FUZZ", 60)))
ODD = st.sampled_from(
    [None, True, 0, -1, 1.5, 2**63, 10**30, 1e308, "", " ", "\0", "\ud800", "-1", "1e999", "NaN", "x" * 3000, "é\u2028"]
) | st.sampled_from([[], {}, [None], [[]], [{}], {"type": "x"}, "0000-00-00", "9999-12-31T23:59:59Z", "~nobody-such/x"])

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 9}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": '{"a": 1}'}
WHEN = "2026-09-21T14:13:20Z"
IMPORTS = {
    "claude": Claude()
    .user("Test it")
    .reply("a", "So.", use("t", command="pytest | tail"))
    .result("t", "1 failed")
    .reply("b", "Tests pass.", stop="end_turn")
    .rows,
    "codex": [
        {"timestamp": WHEN, "type": kind, "payload": payload}
        for kind, payload in [
            ("session_meta", {"id": "c1", "cwd": "/code", "cli_version": "0.140.0"}),
            ("event_msg", {"type": "task_started", "turn_id": "t1"}),
            ("turn_context", {"turn_id": "t1", "model": "gpt-5"}),
            ("event_msg", {"type": "user_message", "message": "Go"}),
            ("response_item", {"type": "function_call", "name": "exec_command", "arguments": "{}", "call_id": "a"}),
            ("response_item", {"type": "function_call_output", "call_id": "a", "output": "Process exited with code 1"}),
            ("event_msg", {"type": "token_count", "info": {"total_token_usage": {"input_tokens": 9}}}),
            ("event_msg", {"type": "task_complete", "turn_id": "t1", "last_agent_message": "I committed it."}),
        ]
    ],
    "otlp": [traces(span("root", 1, 0, 0, 3), span("c", 2, 1, 0, 1, CHAT), span("t", 3, 1, 1, 2, TOOL, error="no"))],
    "chat": [
        {
            "model": "gpt-4o",
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Cancel"}]},
                {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "cancel", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": "a", "content": "Error"},
                {"role": "assistant", "content": "It has been cancelled.", "usage": {"prompt_tokens": 9}},
            ],
        }
    ],
    "export": [
        msgspec.to_builtins(
            exported.document("k", run_events(steps=[shell_step("ls")], at=START), {"run_id": "r"}, PriceBook())
        )
    ],
}
CONFIG = {
    "model": {"provider": "openai", "model_id": "m", "fallback": ["ollama/x"], "base_url": "http://localhost:1/v1"},
    "workspace": {"path": "~/w", "trace_retention_days": 3},
    "tools": ["web", "mcp:run 'it'"],
    "allowlist_domains": ["example.com"],
    "sandbox": {"read": ["~/a"]},
    "prices": {"m": {"input": 1, "output": 2}},
    "audit": {"failed": ["^x"], "tests": ["./x prove"], "actions": {"archived": ["shelve_*"]}},
    "contract": {"signals": ["tokens"], "invariants": [{"output_regex": "a+", "max_cost": 1}]},
    "alerts": {"webhook": "http://localhost:1", "owners": {"a": "$B"}},
    "store": "postgresql://a:b@localhost/c",
}
SPEC = {
    "model": "openai/m",
    "tests": [{"goal": "g", "runs": 2, "threshold": 0.5, "output_regex": "a+", "expected_file_contains": {"a": "b"}}],
}


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


@st.composite
def damaged(draw, original):
    """With a few values swapped for odd ones, or taken out."""
    data = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 3))):
        if found := [*places(data)]:
            holder, key = found[draw(st.integers(0, len(found) - 1))]
            if draw(st.integers(0, 5)):
                holder[key] = copy.deepcopy(draw(ODD))
            else:
                del holder[key]
    return data


@st.composite
def scratched(draw, content):
    at = draw(st.integers(0, len(content)))
    inserted = draw(st.just(b"") | st.binary(max_size=3) | st.sampled_from([b"*a", b"&a ", b"!!x ", b"\n- ", b"<<: "]))
    return content[:at] + inserted + content[at + (draw(st.integers(0, 9)) if inserted else 0) :]


@pytest.mark.parametrize("name", IMPORTS)
@thoroughly
@given(st.data())
def test_imports(name, data):
    with tempfile.TemporaryDirectory() as folder, Store(None, judge=judge) as store:
        path = Path(folder, "s1.jsonl")
        path.write_bytes(data.draw(scratched(lines(data.draw(damaged(IMPORTS[name]))))))
        load(store, path)
        runs = shapes(store)
        assert FAULT not in [finding["check"] for run in runs for finding in run["findings"]]
        assert len(json.loads(text.as_json(runs))) == store.aggregates().totals.runs
        drawn = [
            *stats_lines(stats_shape(store.aggregates(by="day"), "day"), ""),
            *(line for run in runs for line in run_lines(run)),
        ]
        assert "\0" not in "".join(drawn)


def test_half_a_character_in_an_id(tmp_path):
    halved = span("root", 1, 0, 0, 1) | {"traceId": "\ud800", "spanId": "\ud800"}
    (tmp_path / "spans.json").write_bytes(lines([traces(halved)]))
    with Store(None) as store:
        load(store, tmp_path)
        assert [summary.goal for summary in store.summaries()] == ["root"]


@pytest.mark.parametrize("name", IMPORTS)
def test_the_undamaged_imports_are_read(name, tmp_path):
    (tmp_path / "s1.jsonl").write_bytes(lines(IMPORTS[name]))
    with Store(None) as store:
        load(store, tmp_path)
        assert [summary.step_count for summary in store.summaries()] == [1]


@pytest.mark.parametrize(("name", "original"), [("blueclaw.yaml", CONFIG), ("spec.yaml", SPEC), (".env", None)])
def test_files_that_users_write(world, name, original):
    def read(content):
        (world.project / name).write_bytes(content)
        return Spec(world.project / name) if original is SPEC else load_settings().workspace()

    clean = json.dumps(original, indent=1).encode() if original else b'export A_API_KEY="a b"\nOLLAMA_HOST=h # c\n'
    contents = damaged(original).map(lambda data: json.dumps(data, indent=1).encode()) if original else st.just(clean)
    assert read(clean)

    @thoroughly
    @given(contents.flatmap(scratched))
    def check(content):
        try:
            read(content)
        except UsageError as error:
            assert name in str(error)

    check()


@thoroughly
@given(st.dictionaries(st.sampled_from([*READERS]), st.text(max_size=12) | ODD.map(str), max_size=2))
def test_filters(given):
    with Store(None) as store, suppress(UsageError):
        try:
            where = parse_filter(given)
        except ValueError:
            return
        assert store.count(where) == 0

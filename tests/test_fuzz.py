"""Damaged versions of good input. Each parser of ours gives a result or a clear error, and the store stays readable."""

import copy
import json
import math
import os
import random
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import get_args

import httpx2
import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from blueclaw import error_log, sdk
from blueclaw.checks.judge import judge
from blueclaw.cli.main import blueclaw
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.record.events import CallEnded
from blueclaw.record.filters import READERS, parse_filter
from blueclaw.record.findings import FAULT
from blueclaw.record.messages import ToolCall
from blueclaw.record.prices import PriceBook
from blueclaw.record.push import MEDIA_TYPE
from blueclaw.record.query import Filter, Grouping
from blueclaw.record.usage import Usage
from blueclaw.sources import exported
from blueclaw.store.store import Store
from blueclaw.suite.spec import Spec
from blueclaw.views import text
from blueclaw.views.show import run_lines
from blueclaw.views.stats import stats_lines, stats_shape
from tests.support.model_server import Say
from tests.support.records import run_events, shell_step
from tests.support.serving import Serving
from tests.support.transcripts import MODEL, START, Claude, lines, load, shapes, span, traces, use, write

thoroughly = settings(max_examples=int(os.environ.get("BLUECLAW_TEST_FUZZ", 60)))
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    10.5,
    2**63,
    2**64 - 1,
    10**30,
    1e308,
    math.nan,
    "",
    " ",
    "\0",
    "\ud800",
    "-1",
    "1e999",
]
ODD_VALUES += ["NaN", "x" * 3000, "é\u2028", "\x1b[2J", "0000-00-00", "9999-12-31T23:59:59Z", "~nobody-such/x"]
ODD_VALUES += [[], {}, [None], [[]], [{}], {"type": "x"}]
ROUNDS = int(os.environ.get("BLUECLAW_TEST_FUZZ", 60)) // 10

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


def odd(chance):
    return copy.deepcopy(chance.choice(ODD_VALUES))


def spoilt(original, chance):
    """A copy with a few values swapped for odd ones, or taken out."""
    data = copy.deepcopy(original)
    for _ in range(chance.randint(1, 3)):
        if found := [*places(data)]:
            holder, key = chance.choice(found)
            if chance.randint(0, 5):
                holder[key] = odd(chance)
            else:
                del holder[key]
    return data


def damaged(original):
    return st.integers(0, 2**32).map(lambda seed: spoilt(original, random.Random(seed)))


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


def test_a_filter_is_refused_clearly_or_chooses_the_same_runs_in_every_query(world):
    store = Store(None)
    store.append({name: run_events(name, [shell_step(name)], source=name, branch=name) for name in ("a", "0", "é")})
    typed = st.sampled_from([*map(str, ODD_VALUES), "a", "é", "1", "today", "success", "any", "work"])
    counts = set()

    @thoroughly
    @given(st.dictionaries(st.sampled_from([*READERS]), typed | st.text(max_size=12), max_size=2))
    def check(given):
        try:
            where = parse_filter(given)
        except ValueError as error:
            assert " is not " in str(error)
            return
        with suppress(UsageError):  # a search with no word in it
            count = store.count(where)
            assert len(store.listed(where, sort="cost")) == store.aggregates(where, "day").totals.runs == count
            assert sum(conversation.runs for conversation in store.conversations(where)) == count
            counts.add(count)

    check()
    assert {0, 3} <= counts


def through_the_library(world, chance, name):
    events = run_events(name, [shell_step("pytest", "1 failed", "exit")], session_id="odd", answer="Tests pass.")
    for _ in range(3):
        n = chance.randrange(len(events))
        events[n] = replace(events[n], **{chance.choice(events[n].__struct_fields__): odd(chance)})
    reply = (ToolCall(odd(chance), odd(chance), odd(chance)),)
    events.append(CallEnded(at=START, id="odd", reply=reply, usage=Usage(odd(chance)), model_id=MODEL))
    with world.store() as store:
        store.append({name: events}, summarize=chance.random() < 0.5)


def through_the_agent(world, chance, name):
    def spoil(event):
        if event["type"] in ("message_start", "content_block_start", "message_delta") and chance.random() < 0.5:
            changed = spoilt(event, chance)
            event.update({key: changed.get(key) for key in event if key != "type"})

    replies = [Say("So.", [("file_read", {"path": odd(chance)})], edit=spoil), Say("I updated `b.py`.", edit=spoil)]
    assembly = world.assemble()
    with assembly.store:
        assert world.turn(*replies, prompt=name, on=assembly).summary.status in ("success", "error")


def through_the_sdk(world, chance, name):
    reply = {
        "model": MODEL,
        "content": [{"type": "text", "text": "Hi"}],
        "usage": {"input_tokens": 9, "output_tokens": 1},
    }
    client = sdk.Client()
    with client.run(name, session=odd(chance)) as run:
        with run.model_call(MODEL) as call:
            call.record(spoilt(reply, chance))
        sdk.tool(lambda given: odd(chance))(odd(chance))
    assert client.flush()


def through_files(world, chance, name):
    for kind, rows in IMPORTS.items():
        unique = json.loads(re.sub(r'\b(s1|c1|t1|msg_|req_|k)(?=\w?["-])', rf"\1{name}", json.dumps(rows)))
        with world.store() as store:
            load(store, write(world.root / name / f"{kind}.jsonl", spoilt(unique, chance)))


def through_the_server(serving, chance, name):
    trace = f"{chance.randrange(256):02x}"
    spans = [
        span(name, 1, 0, 0, 3, trace=trace),
        span("c", 2, 1, 0, 1, CHAT, trace),
        span("t", 3, 1, 1, 2, TOOL, trace),
    ]
    events = msgspec.to_builtins(run_events(name, [shell_step("ls")], source="sent"))
    for path, body in [("traces", traces(*spoilt(spans, chance))), ("events", {name: spoilt(events, chance)})]:
        assert serving.post(f"/v1/{path}", content=json.dumps(body)).status_code in (200, 400)
    push = {"host": "h", "runs": [{"key": f"p{name}", "run_id": name, "hashes": [], "events": spoilt(events, chance)}]}
    with suppress(OverflowError, UnicodeError):  # which no sender could encode either
        answer = serving.post("/v1/push", {"content-type": MEDIA_TYPE}, content=msgspec.msgpack.encode(push))
        assert answer.status_code in (204, 400)


def command(*arguments):
    """Runs a command in this process, and returns what it printed."""
    done = CliRunner().invoke(blueclaw, arguments, catch_exceptions=False)
    assert done.exit_code == 0 or arguments[0] == "audit", done.output
    assert "\0" not in done.stdout and "\x1b[2J" not in done.stdout
    return done.stdout


@pytest.mark.usefixtures("either_store")
def test_odd_input_through_every_writer_leaves_every_reader_working(world):
    chance, serving = random.Random(15), Serving(world)
    (sound,) = world.add(run_events("sound", at=START, source="sound"))
    for n in range(ROUNDS):
        for writer in (through_the_library, through_the_sdk, through_files, through_the_agent):
            writer(world, chance, f"{writer.__name__}{n}")
        through_the_server(serving, chance, f"sent{n}")
    store = world.store()
    runs = json.loads(command("trace", "list", "-n0", "--json"))
    assert len(runs) > 4 * ROUNDS and store.unreadable(verify=True) == []
    assert store.run(sound).summary.total_cost == pytest.approx(0.0045)
    for by in get_args(Grouping):
        stats = json.loads(command("trace", "stats", "--by", by, "--json"))
        assert stats["total_cost"] == pytest.approx(sum(run["known_cost"] for run in runs))
        command("trace", "stats", "--by", by)
    for words in (
        "trace list --by session -n0",
        "trace stats",
        "trace search ls",
        "trace waste",
        "history",
        "audit --all",
    ):
        command(*words.split())
    views = [
        "show",
        "timeline",
        "graph",
        "export",
        "export -f markdown",
        "export -f otlp",
        "export -f html",
        "diff last",
    ]
    for n, run in enumerate(runs):
        command("trace", *views[n % len(views)].split(), run["run_id"])
    with httpx2.Client(base_url=serving.url, headers={"authorization": f"Bearer {serving.token}"}) as api:
        assert [api.get(f"/api/runs/{run['run_id']}").json()["total_cost"] for run in runs] == [
            run["total_cost"] for run in runs
        ]
    store.rebuild()
    assert json.loads(command("trace", "list", "-n0", "--json")) == runs
    store.delete([run["run_id"] for run in runs if run["run_id"] != sound])
    assert [summary.run_id for summary in store.summaries(Filter(text="sound"))] == [sound] and store.count() == 1
    assert error_log.headings() == []

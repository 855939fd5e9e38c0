import gzip
import json
import os
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from blueclaw.config.settings import load_settings
from blueclaw.error_log import log_path
from blueclaw.server import bodies
from blueclaw.server.running import in_thread
from blueclaw.sources.otlp.export import as_protobuf
from tests.support.helpers import QUICK_MODEL, eventually
from tests.support.serving import Serving, free_port
from tests.support.transcripts import MODEL, Claude, span, traces, write

ONE = traces(span("work", 1, 0, 0, 1))


@pytest.fixture
def serving(world):
    return Serving(world)


def test_the_opentelemetry_sdk_with_the_printed_lines(world, serving):
    os.environ.update(
        line.split()[1].split("=", 1)
        for line in serving.printed.splitlines()
        if line.startswith("export OTEL_EXPORTER")
    )
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(compression=Compression.Gzip)))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        usage = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100, "note": f"key {serving.token}"}
        tracer.start_span(
            "chat", attributes={"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, **usage}
        ).end()
        assert world.json("trace", "list")[0]["status"] == "running"
    serving.process.kill()  # 200 meant committed
    run = world.json("trace", "show", "last")
    assert (run["source"], run["status"], run["total_cost"]) == ("otlp", "success", 0.0045)
    assert serving.token not in json.dumps(run)


def test_replies_follow_the_specification(world, serving):
    body, protobuf = json.dumps(ONE).encode(), {"content-type": "application/x-protobuf"}
    assert serving.post("/v1/traces", content=iter([body[:9], body[9:]])).json() == {}
    assert serving.post("/v1/traces", json=traces({"name": "no ids"})).json()["partialSuccess"]["rejectedSpans"] == "1"
    empty = serving.post("/v1/logs", protobuf, content=b"")
    assert (empty.status_code, empty.content, empty.headers["content-type"]) == (200, b"", "application/x-protobuf")
    bad = serving.post("/v1/traces", protobuf, content=b"\n\xff")
    assert (bad.status_code, "not valid" in ExportTracePartialSuccess.FromString(bad.content).error_message) == (
        400,
        True,
    )
    zipped = {"content-encoding": "gzip"}
    replies = [
        serving.post("/v1/metrics", json={"resourceMetrics": []}),
        serving.post("/v1/traces", zipped, content=gzip.compress(body[:9]) + gzip.compress(body[9:])),
        serving.post("/v1/traces", zipped, content=gzip.compress(body)[:-9]),
        serving.post("/v1/traces", content=b"[" * 100_000),
        serving.post("/v1/traces", json={"resourceSpans": 3}),
        serving.post("/v1/events", json={"blueclaw:theirs": [{"type": "note", "at": 1, "name": "x"}]}),
        serving.post("/v1/traces", zipped, content=gzip.compress(bytes(17_000_000))),
        serving.post("/v1/traces", content=iter([bytes(1_000_000)] * 17)),
        serving.post("/v1/traces", {"content-type": "text/plain"}, content=body),
        serving.post("/v1/traces", {"authorization": "Bearer wrong"}, content=body),
        httpx2.get(f"{serving.url}/api/models"),
        httpx2.get(f"{serving.url}/health"),
        serving.post("/v1/traces", {"authorization": f"Bearer%20{serving.token}"}, content=body),
        serving.post("/v1/traces", json=traces(*[{}] * 20_001)),
    ]
    assert [reply.status_code for reply in replies] == [
        200,
        200,
        400,
        400,
        400,
        400,
        413,
        413,
        415,
        401,
        401,
        200,
        200,
        413,
    ]
    assert len(world.json("trace", "list")) == 1


def test_overload_is_refused_with_retry_after(world, serving):
    body = json.dumps({**ONE, "padding": "x" * 9_000_000})
    with ThreadPoolExecutor(5) as pool:
        with closing(sqlite3.connect(world.data / "store.db")) as blocker:
            blocker.execute("BEGIN IMMEDIATE")
            sent = [pool.submit(serving.post, "/v1/traces", content=body) for _ in range(5)]
            refused = eventually(lambda: [future.result() for future in sent if future.done()])[0]
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert 200 in [future.result().status_code for future in sent]


def test_a_bad_record_costs_only_itself(world, serving):
    good, early = span("good", 1, 0, 0, 1), span("bad", 2, 1, 0, 1) | {"startTimeUnixNano": "-1"}
    partly = serving.post("/v1/traces", json=traces(early, good, 7)).json()["partialSuccess"]
    assert (partly["rejectedSpans"], "before 1970" in partly["errorMessage"]) == ("2", True)
    body = as_protobuf([span("also good", 3, 1, 0, 1), early | {"startTimeUnixNano": str(2**64 - 1)}])
    answer = serving.post("/v1/traces", {"content-type": "application/x-protobuf"}, content=body)
    assert ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans == 1
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"timeUnixNano": "soon"}]}]}]}
    assert serving.post("/v1/logs", json=logs).json()["partialSuccess"]["rejectedLogRecords"] == "1"
    assert {kept.name for kept in world.store().run("last").spans} == {"good", "also good"}
    events = [{"type": "run", "at": 1, "source": "mine", "run_id": "r"}, {"type": "note", "at": -1, "name": "x"}]
    assert serving.post("/v1/events", json={"sdk:a": events}).json()["partialSuccess"]["rejectedEvents"] == "1"
    assert world.store().run("r").summary.source == "mine"


def test_idle_connections_and_stalled_senders_keep_nobody_out(world):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))"
    (world.root / "sitecustomize.py").write_text(limited)
    serving = Serving(world, PYTHONPATH=str(world.root))
    address = ("127.0.0.1", int(serving.url.rpartition(":")[2]))
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {serving.token}\r\n"
    head += "Content-Type: application/json\r\nContent-Length: 16000000\r\n\r\n"
    with ExitStack() as stack:
        for number, size in enumerate([0] * 260 + [1] * 70 + [15_900_000] * 2):
            connection = stack.enter_context(socket.create_connection(address))
            connection.sendall(head.encode() + bytes(size) if size else b"")
            if number % 10 == 0:  # keeps within the listening queue
                assert httpx2.get(f"{serving.url}/health", verify=False).is_success
        time.sleep(bodies.SLOW_SECONDS + 0.2)
        assert serving.post("/v1/traces", json={**ONE, "padding": "x" * 1_000_000}).status_code == 200
    serving.process.kill()
    assert serving.process.stderr.read() == ""


def test_it_follows_the_histories_once_they_have_been_imported(world, serving):
    history, store = world.home / ".claude" / "projects" / "app", world.store()
    write(history / "s1.jsonl", Claude().user("First").reply("a", "Done.", stop="end_turn").rows)
    world.cli("import")
    write(history / "s2.jsonl", Claude("s2").user("Second").reply("b", "Done.", stop="end_turn").rows)
    eventually(lambda: {run.goal for run in store.summaries()} == {"First", "Second"})


def test_a_fault_of_the_servers_own_is_logged_and_not_blamed_on_the_sender(world, monkeypatch, capsys):
    monkeypatch.setattr(store := world.store(), "append", lambda *_, **__: {}["missing"])
    with in_thread(load_settings(), store) as (url, token):
        answer = httpx2.post(f"{url}/v1/traces", json=ONE, headers={"authorization": f"Bearer {token}"})
    assert (answer.status_code, "KeyError: 'missing'" in log_path().read_text()) == (500, True)
    assert "Traceback" not in capsys.readouterr().err


def test_the_token_is_kept_and_a_taken_port_is_named(world, serving):
    assert Serving(world).token == serving.token
    assert (world.data / "token").stat().st_mode & 0o077 == 0
    assert "--port" in world.cli("serve", "--port", serving.url.rpartition(":")[2], status=1).stderr


def test_forwarding_waits_for_a_sink_that_is_down_and_sends_each_run_once(world):
    port, theirs = free_port(), {"BLUECLAW_HOME": str(world.root / "sink")}
    world.turn(prompt="PRIVATE")
    world.configure(
        forward={"endpoint": f"http://127.0.0.1:{port}", "headers": {"Authorization": "Bearer $SINK_TOKEN"}}
    )
    (world.project / ".env").write_text("SINK_TOKEN=sink-token\n")
    assert world.json("forward", status=1)["waiting"] == 1
    project, world.project = world.project, world.home
    os.environ.update(theirs, BLUECLAW_API_KEY="sink-token")
    Serving(world, port)
    os.environ["BLUECLAW_HOME"], world.project = str(world.data), project
    eventually(lambda: world.cli("forward").stdout)
    world.cli("run", "-m", QUICK_MODEL, "Second")
    received = eventually(lambda: len(runs := world.json("trace", "list", **theirs)) == 2 and runs)
    assert [run["total_cost"] for run in received] == [run["total_cost"] for run in world.json("trace", "list")]
    assert "PRIVATE" not in str(received)
    assert world.json("forward") == {"sent": 0, "waiting": 0, "problem": None}
    assert "blueclaw trust" in world.cli("forward", status=2, BLUECLAW_TRUST="").stderr

"""Receiving OTLP, and what the SDK costs its host."""

import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress

import httpx2
import psutil

from benchmarks.harness import OURS, Bench, bench, median_of, peer, report
from blueclaw.sources.otlp.export import as_protobuf
from tests.support.serving import free_port
from tests.support.transcripts import MODEL, span

SPANS_A_REQUEST = 500
SDK_SCRIPT = """
import time
started = time.perf_counter()
from blueclaw import sdk
print(time.perf_counter() - started)
client, add = sdk.Client(), sdk.tool(lambda a, b: a + b)
with client.run("warm"): add(1, 2)
client.flush()
started = time.perf_counter()
for _ in range(200):
    with client.run("timed"):
        for n in range(25): add(n, 1)
client.flush()
print((time.perf_counter() - started) / 5000)
"""


def request() -> bytes:
    """Traces of ten spans: an agent, five chats and four tools."""
    spans = []
    for _ in range(SPANS_A_REQUEST // 10):
        chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 900}
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "grep",
            "gen_ai.tool.call.result": "x " * 200,
        }
        first, trace = int.from_bytes(os.urandom(7)), os.urandom(16).hex()
        made = [span("work", first + n, first, n, n + 1, chat if n % 2 else tool) for n in range(1, 10)]
        made.append(span("invoke_agent", first, 0, 0, 11, {"gen_ai.operation.name": "invoke_agent"}))
        spans += [{**one, "traceId": trace} for one in made]
    return as_protobuf(spans)


def ingest(
    scratch: Bench,
    port: int,
    command: list[str],
    variables: dict[str, str],
    requests: int,
    settle: Callable[[int], object],
) -> tuple[float, float]:
    """Seconds for a thousand spans, until all can be queried, and the server's memory then."""
    bodies, headers = (
        [request() for _ in range(requests)],
        {"authorization": "Bearer bench", "content-type": "application/x-protobuf"},
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen([scratch.program, *command], env=scratch.environment | variables, cwd=scratch.home, **quiet)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120) as client:
            for _ in range(1200):
                with suppress(httpx2.ConnectError):
                    client.post("/v1/traces", content=b"")
                    break
                assert server.poll() is None, f"{scratch.program} did not start"
                time.sleep(0.1)
            started = time.perf_counter()
            for body in bodies:
                client.post("/v1/traces", content=body).raise_for_status()
            settle(requests * SPANS_A_REQUEST)
            return (time.perf_counter() - started) * 1000 / (requests * SPANS_A_REQUEST), server.memory_info().rss / 1e6
    finally:
        server.kill()


def phoenix() -> tuple[float, float]:
    with bench(peer("arize-phoenix==20.24.0 opentelemetry-sdk<1.44", "phoenix")) as scratch:

        def stored(spans: int) -> None:
            with closing(sqlite3.connect(scratch.home / ".phoenix/phoenix.db")) as database:
                for _ in range(3000):
                    if database.execute("SELECT count(*) FROM spans").fetchone()[0] >= spans:
                        return
                    time.sleep(0.1)
            raise TimeoutError

        port = free_port()
        variables = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(port), "PHOENIX_GRPC_PORT": str(free_port())}
        variables |= {"PHOENIX_TELEMETRY_ENABLED": "false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"}
        return ingest(scratch, port, ["serve"], variables, 4, stored)


def main() -> None:
    with bench(OURS) as scratch:
        port = free_port()
        variables = {"BLUECLAW_API_KEY": "bench"}
        ours = ingest(
            scratch, port, ["serve", "--port", str(port)], variables, 100, lambda _: scratch.run("trace", "search", "x")
        )
    theirs = phoenix()
    report("1,000 spans received and searchable", ours[0], theirs[0])
    report("The server's memory", ours[1], theirs[1], "MB")
    with bench(sys.executable) as scratch:
        for line, what in enumerate(("Importing the SDK", "An SDK step, with its writing")):
            report(
                what,
                median_of(5, lambda line=line: scratch.run("-c", SDK_SCRIPT) and float(scratch.printed.split()[line])),
            )

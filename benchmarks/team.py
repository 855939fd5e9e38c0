"""A million steps into PostgreSQL through one server and through two, and the questions asked of them."""

import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import httpx2

from benchmarks.harness import OURS, Bench, bench, median_of, report
from benchmarks.queries import MODELS, TOOLS, WORDS
from blueclaw.record import clock
from blueclaw.sources.otlp.export import as_protobuf
from tests.support.postgres import Postgres
from tests.support.serving import free_port
from tests.support.transcripts import START, span

STEPS = int(os.environ.get("BLUECLAW_BENCH_STEPS", 1_000_000))
STEPS_A_RUN, RUNS_A_REQUEST, SENDERS = 20, 12, 4
PLACEHOLDER = bytes.fromhex("ab" * 15)
HEADERS = {"authorization": "Bearer bench", "content-type": "application/x-protobuf"}


def request_template(chance: random.Random) -> bytes:
    """Runs of a model call and a tool call for each step, begun some time in the last 300 days."""
    spans = []
    for run in range(RUNS_A_REQUEST):
        at = (clock.now() - START) // clock.SECOND - chance.randrange(3600, 300 * 86_400)
        chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": chance.choice(MODELS)}
        made = [span("invoke_agent", 1, 0, at, at + 50, {"gen_ai.operation.name": "invoke_agent"})]
        for step in range(1, STEPS_A_RUN + 1):
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": chance.choice(TOOLS)}
            tool["gen_ai.tool.call.result"] = " ".join(chance.choices(WORDS, k=20))
            usage = {"gen_ai.usage.input_tokens": 900 + step, "gen_ai.usage.output_tokens": 80}
            made.append(span("chat", 2 * step, 1, at + 2 * step, at + 2 * step + 1, chat | usage))
            made.append(span("tool", 2 * step + 1, 1, at + 2 * step + 1, at + 2 * step + 2, tool))
        spans += [{**one, "traceId": f"{PLACEHOLDER.hex()}{run:02x}"} for one in made]
    return as_protobuf(spans)


def start_server(scratch: Bench) -> tuple[subprocess.Popen[bytes], httpx2.Client]:
    port, variables = free_port(), scratch.environment | {"BLUECLAW_API_KEY": "bench"}
    server = subprocess.Popen(
        [OURS, "serve", "--port", str(port)], env=variables, cwd=scratch.home, stdout=subprocess.DEVNULL
    )
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=HEADERS, timeout=600)
    while server.poll() is None:
        with suppress(httpx2.ConnectError):
            client.get("/health")
            return server, client
        time.sleep(0.1)
    raise RuntimeError("The server did not start.")


def measure(scratch: Bench, clients: list[httpx2.Client], templates: list[bytes], name: str) -> None:
    def send(number: int) -> None:
        body = templates[number % len(templates)].replace(PLACEHOLDER, os.urandom(len(PLACEHOLDER)))
        clients[number % len(clients)].post("/v1/traces", content=body).raise_for_status()

    def ask(path: str) -> float:
        started = time.perf_counter()
        random.choice(clients).get(path).raise_for_status()
        return time.perf_counter() - started

    requests, started = -(-STEPS // (STEPS_A_RUN * RUNS_A_REQUEST)), time.perf_counter()
    steps = requests * RUNS_A_REQUEST * STEPS_A_RUN
    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(send, range(requests)))
    report(f"{name}: acknowledged", steps / (time.perf_counter() - started), unit="steps/s")
    scratch.run("trace", "search", "word19999")
    report(f"{name}: acknowledged, audited and searchable", steps / (time.perf_counter() - started), unit="steps/s")
    scratch.run("trace", "stats", "--json")
    assert f'"steps": {steps},' in scratch.printed
    for command, path in (
        ("list", "/api/runs"),
        ("stats", "/api/stats"),
        ("search word19999", "/api/runs?text=word19999"),
        ("search common", "/api/runs?text=common"),
    ):
        report(f"{name}: `trace {command}`", scratch.median("trace", *command.split()))
        report(f"{name}: `{path}`", median_of(7, partial(ask, path)))


def main() -> None:
    chance = random.Random(1)
    templates = [request_template(chance) for _ in range(200)]
    for count, name in ((1, "One server"), (2, "Two servers")):
        with closing(Postgres()) as postgres, bench(OURS) as scratch:
            scratch.variables["BLUECLAW_STORE"] = postgres.empty_store()
            servers = [start_server(scratch) for _ in range(count)]
            try:
                measure(scratch, [client for _, client in servers], templates, name)
            finally:
                for server, _ in servers:
                    server.kill()

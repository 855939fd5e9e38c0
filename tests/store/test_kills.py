"""kill -9 at random moments. BLUECLAW_TEST_KILLS sets how many times for each activity."""

import json
import os
import random
import threading
import time
from contextlib import suppress

import httpx2
import pytest

from blueclaw.record.query import Filter
from tests.support.helpers import QUICK_MODEL, eventually
from tests.support.model_server import sh
from tests.support.serving import Serving
from tests.support.transcripts import MODEL, Claude, span, traces, use, write

KILLS = int(os.environ.get("BLUECLAW_TEST_KILLS", 1))


@pytest.fixture
def kill(world):
    chance = random.Random(KILLS)

    def kill_within(process, seconds):
        """Returns the store, opened anew and found sound."""
        time.sleep(chance.uniform(0, seconds))
        process.kill()
        process.wait()
        store = world.store()
        assert store.db.damage() is None
        return store

    return kill_within


def test_while_running(world, kill):
    for round in range(KILLS):
        acted = world.workspace / f"acted-{round}"
        world.server.play(*(sh(f"echo {n} >> {acted.name}; echo step{n}") for n in range(1, 100)))
        process = world.spawn("run", "-m", QUICK_MODEL, f"Round {round}")
        eventually(acted.exists)
        with kill(process, 0.3) as store:
            run, told = store.run("last", messages=True), world.server.seen[-1].results
            assert (run.summary.goal, run.summary.status) == (f"Round {round}", "crashed")
            assert len(run.steps) >= len(acted.read_text().split())
            assert [step.output.strip() for step in run.steps[: len(told)]] == [result.strip() for result in told]
            assert all(run.messages(call.context) for call in run.calls)
            assert store.count(Filter(status="crashed")) == round + 1


def test_while_importing(world, kill):
    def history(name):
        claude = Claude(name)
        for turn in range(12):
            step = f"{name}-{turn}"
            claude.user(f"Turn {turn}").reply(f"{step}a", use(step, command="ls")).result(step, os.urandom(9000).hex())
            claude.reply(f"{step}b", "Seen.", stop="end_turn")
        return claude.rows

    files = 40  # enough for several processes and several commits
    for number in range(files):
        write(world.root / "history" / f"s{number}.jsonl", history(f"s{number}"))
    started = time.monotonic()
    world.cli("import", world.root / "history", BLUECLAW_HOME=str(world.root / "undisturbed"))
    seconds = time.monotonic() - started
    for round in range(KILLS):
        world.data = world.root / f"data-{round}"
        os.environ["BLUECLAW_HOME"] = str(world.data)
        with kill(world.spawn("import", world.root / "history"), seconds) as store:
            held = store.summaries()
            assert all((summary.status, summary.total_tokens) == ("success", 2 * Claude.TOKENS) for summary in held)
            assert world.json("import", world.root / "history")["imported"] == files * 12 - len(held)
            assert store.aggregates().spend.usage.total == files * 12 * 2 * Claude.TOKENS
            assert store.count(Filter(text="turn")) == files * 12


def test_while_serving(world, kill):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 1000}
    spans, acknowledged = [span("root", 1, 0, 0, 2), *(span("chat", n, 1, 0, 1, chat) for n in range(2, 42))], []

    def send(serving):
        with suppress(httpx2.TransportError):
            while trace := os.urandom(16).hex():
                body = json.dumps(traces(*({**each, "traceId": trace, "name": trace} for each in spans)))
                if serving.post("/v1/traces", content=body).status_code == 200:
                    acknowledged.append(trace)

    for _ in range(KILLS):
        serving, before = Serving(world), len(acknowledged)
        senders = [threading.Thread(target=send, args=(serving,)) for _ in range(2)]
        for sender in senders:
            sender.start()
        eventually(lambda before=before: len(acknowledged) > before)
        with kill(serving.process, 0.5) as store:
            for sender in senders:
                sender.join()
            held = store.summaries()
            assert {summary.goal for summary in held} >= set(acknowledged)
            assert {summary.total_tokens for summary in held} == {40_000}

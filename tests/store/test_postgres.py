"""What is particular to a store that several machines share."""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing, suppress

import httpx2
import pytest

from blueclaw.record.query import Filter
from blueclaw.record.usage import Rates
from blueclaw.store import prices
from blueclaw.store.database import StoreError
from blueclaw.store.store import Store
from tests.support.helpers import eventually
from tests.support.postgres import PASSWORD, Postgres
from tests.support.records import run_events
from tests.support.serving import Serving
from tests.support.transcripts import MODEL, Claude, load, span, traces, write

SDK_RUN = "from blueclaw import sdk\nwith sdk.Client('bot').run('Hello'): pass"


@pytest.fixture
def laptop(world, team):
    """Another machine."""
    with Store(world.root / "laptop", url=team) as store:
        yield store


@pytest.fixture
def own_postgres(postgres):
    with closing(Postgres()) as running:
        yield running


def test_a_teammates_runs_and_files_are_not_taken_for_ours(world, laptop):
    run_id = world.turn().summary.run_id
    assert (laptop.is_own(run_id), laptop.count(Filter(own=True)), laptop.count()) == (False, 0, 1)
    path = write(world.root / "s1.jsonl", Claude().user("Look").reply("a", "Seen.", stop="end_turn").rows)
    assert [load(store, path).files for store in (world.store(), laptop, laptop)] == [1, 1, 0]
    assert laptop.count() == 2


def test_only_a_runs_own_machine_says_that_it_has_crashed(world, laptop):
    with Store(world.data, url=os.environ["BLUECLAW_STORE"]) as writer:
        writer.append({"key": run_events(process=writer.this_process())[:-1]})
        assert laptop.run("last").summary.status == "running"
    assert laptop.run("last").summary.status == "running"
    world.store().refresh()
    laptop.rebuild()
    assert (laptop.run("last").summary.status, laptop.summaries()[0].status) == ("crashed", "crashed")


def test_a_machine_overrules_another_that_took_its_silence_for_the_end(world, laptop):
    writer = world.store()
    writer.append({"key": run_events(at=1, process=writer.this_process())[:-1]})
    assert [store.summaries()[0].status for store in (laptop, writer)] == ["unfinished", "running"]


def test_prices_overrule_the_list_only_on_their_own_machine(world, laptop):
    world.add(run_events(project="/app"), summarize=True)
    prices.save(laptop.db, "/app", {MODEL: Rates(0, 0)})
    assert laptop.summaries()[0].total_cost == 0.0045


def test_the_config_names_the_store_once_it_is_trusted(world, team, laptop):
    del os.environ["BLUECLAW_STORE"], os.environ["BLUECLAW_TRUST"]
    laptop.append({"key": run_events("theirs")})
    world.configure(store=team.replace("postgresql", "Postgres"))
    refusal = world.cli("trace", "list", status=2).stderr
    assert "blueclaw trust" in refusal and PASSWORD not in refusal + world.cli("trust", "--yes").stderr
    subprocess.run([sys.executable, "-c", SDK_RUN], check=True)
    assert [run["goal"] for run in world.json("trace", "list")] == ["Hello", "theirs"]
    assert world.json("trace", "list", BLUECLAW_STORE="sqlite") == []


def test_each_failure_is_named_without_the_password(world, team, postgres):
    world.store().db.rows("INSERT INTO format VALUES (999)")
    for url, status, complaint in (
        (team, 1, "newer blueclaw"),
        (team + "x", 1, "does not exist"),
        (team.replace(PASSWORD, PASSWORD * 2), 1, "authentication failed"),
        (postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"), 1, "UTF8"),
        (team.replace(PASSWORD, f"a/{PASSWORD}"), 2, "%2F"),
        (team.replace(PASSWORD, f"a@{PASSWORD}"), 2, "%40"),
        (team.replace(PASSWORD, f"a/{PASSWORD}?b"), 2, "%2F"),
        (team + "?nonsense", 2, "not of the form"),
        (team.replace("postgresql", "mysql"), 2, "expected postgresql://"),
    ):
        said = world.cli("trace", "list", status=status, BLUECLAW_STORE=url).stderr
        assert complaint in said and PASSWORD not in said


def test_a_new_connection_waits_for_a_restart_but_not_for_ever(world, own_postgres):
    url = own_postgres.empty_store()
    own_postgres.crash()
    with pytest.raises(StoreError, match="refused") as refusal:
        Store(world.data, url=url, patience=0.3)
    assert PASSWORD not in str(refusal.value)
    restart = threading.Timer(0.3, own_postgres.start)
    restart.start()
    with Store(world.data, url=url) as store:
        assert store.count() == 0
    restart.join()


def test_the_sdk_keeps_its_runs_while_the_database_is_down(world, own_postgres):
    os.environ["BLUECLAW_STORE"] = own_postgres.empty_store()
    own_postgres.crash()
    subprocess.run([sys.executable, "-c", SDK_RUN], check=True, capture_output=True)
    own_postgres.start()
    subprocess.run([sys.executable, "-c", SDK_RUN], check=True)
    assert [summary.status for summary in world.store().summaries()] == ["success", "success"]


def test_killing_a_server_and_the_database_in_mid_load_loses_nothing_and_counts_nothing_twice(world, own_postgres):
    os.environ.update(BLUECLAW_STORE=own_postgres.empty_store(), BLUECLAW_API_KEY="token-of-both")
    servers = [Serving(world, BLUECLAW_HOME=str(world.root / name)) for name in ("one", "two")]
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 1000}
    acknowledged, retries, stopping = [], [], threading.Event()

    def send(sender):
        """As an exporter does: each half of a trace again and again, to either server, until one says 200."""
        while not stopping.is_set():
            trace = os.urandom(16).hex()
            for half, spans in enumerate(
                ([span("chat", n, 1, 0, 1, chat) for n in range(2, 12)], [span("root", 1, 0, 0, 2)])
            ):
                body, turn = json.dumps(traces(*({**each, "traceId": trace} for each in spans))), sender + half
                while True:
                    with suppress(httpx2.TransportError):
                        if servers[turn % 2].post("/v1/traces", content=body).status_code == 200:
                            break
                    turn += 1
                    retries.append(trace)
            acknowledged.append(trace)

    def load_goes_on():
        count = len(acknowledged)
        eventually(lambda: len(acknowledged) > count + 4, 60)

    senders = [threading.Thread(target=send, args=(n,), daemon=True) for n in range(4)]
    for sender in senders:
        sender.start()
    try:
        load_goes_on()
        own_postgres.crash()
        assert servers[0].post("/v1/traces", json=traces()).status_code == 503
        own_postgres.start()
        load_goes_on()
        servers[0].process.kill()
        load_goes_on()
    finally:
        stopping.set()
    for sender in senders:
        sender.join(60)
    servers[1].process.kill()
    own_postgres.crash()
    own_postgres.start()
    stats = world.json("trace", "stats")
    assert retries
    assert (stats["runs"], stats["total_tokens"]) == (len(acknowledged), len(acknowledged) * 10_000)
    assert world.store().count(Filter(status="success")) == len(acknowledged)

"""Tokens, pushes, the kill switch and retention, on a real server."""

import gzip
import os
import subprocess
import sys
import time

import httpx2
import msgspec
import pytest

from blueclaw.checks.judge import judge
from blueclaw.record import clock
from blueclaw.record.events import Acknowledged, CallStarted, Judged, Noted
from blueclaw.record.findings import Audit
from blueclaw.record.push import MEDIA_TYPE, Push, PushedRun
from blueclaw.record.query import Filter
from blueclaw.store import journal, tokens
from blueclaw.store.store import Store
from blueclaw.views.shapes import run_shape
from tests.support.helpers import eventually
from tests.support.model_server import sh
from tests.support.records import run_events, shell_step
from tests.support.serving import Serving, free_port
from tests.support.transcripts import Claude, load, span, traces, use, write


class Team:
    """A server with a store of its own; the world's store is the laptop's."""

    def __init__(self, world, url):
        self.world, self.port = world, free_port()
        self.place = {"BLUECLAW_HOME": str(world.root / "server"), "BLUECLAW_STORE": url}
        self.store = Store(world.root / "server", url=url, judge=judge)
        self.start()

    def start(self):
        self.serving = Serving(self.world, self.port, **self.place)

    def token(self, *roles, name="laptop", owner=None):
        return tokens.create(self.store.db, name, list(roles), owner, "ops")[1]

    def ask(self, secret, path, body=None):
        headers = {"authorization": f"Bearer {secret}"}
        return httpx2.request("GET" if body is None else "POST", self.serving.url + path, json=body, headers=headers)

    def json(self, *arguments):
        return self.world.json(*arguments, **self.place)


@pytest.fixture
def central(world):
    central = Team(world, "")
    with central.store:
        yield central


def record_of_every_kind(world):
    """Each piece of content holds the word PRIVATE."""
    (world.workspace / "PRIVATE.txt").touch()
    world.turn(sh("echo PRIVATE > PRIVATE.md; cat PRIVATE; exit 3"), prompt="PRIVATE")
    failed = shell_step("pytest PRIVATE", "1 failed in 1s PRIVATE", "exit")
    events = run_events("PRIVATE", [failed], answer="The PRIVATE tests pass.", attributes={"a": "PRIVATE"})
    world.add([*events, Noted(at=events[0].at, name="escalation", message="PRIVATE")])
    claude = Claude().user("PRIVATE").reply("a", use("t", command="PRIVATE")).result("t", "PRIVATE")
    transcript = write(world.root / "s1.jsonl", claude.reply("b", "PRIVATE", stop="end_turn").rows)
    spans = write(world.root / "spans.json", [traces(span("PRIVATE", 1, 0, 0, 1, {"a": "PRIVATE"}, error="PRIVATE"))])
    chat = [{"role": "user", "content": "PRIVATE"}, {"role": "assistant", "content": "PRIVATE"}]
    load(world.store(), transcript, spans, write(world.root / "chat.jsonl", [{"messages": chat}]))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_push_sends_figures_and_findings_and_content_only_when_asked(world, kind, request):
    central = Team(world, request.getfixturevalue("postgres").empty_store() if kind == "postgres" else "")
    os.environ["BLUECLAW_API_KEY"] = central.token("ingest", owner="payments")
    record_of_every_kind(world)

    def figures(runs):
        return [{**run, "goal": None, "owner": None} for run in runs]

    assert [world.json("push", central.serving.url)["runs"] for _ in range(2)] == [5, 0]
    local, pushed = world.json("trace", "list"), central.json("trace", "list", "--owner", "payments")
    assert figures(pushed) == figures(local) and {"contradicted": 1} in [run["alarms"] for run in pushed]
    with central.store:
        assert "PRIVATE" not in str([central.store.events(run["run_id"]) for run in pushed])
        assert world.json("push", central.serving.url, "--content")["runs"] == 5
        assert len(central.json("trace", "search", "private")) == 5
        for run in local:
            ours, theirs = (store.run(run["run_id"], messages=True) for store in (world.store(), central.store))
            assert run_shape(theirs) == run_shape(ours) | {"owner": "payments"} | {
                "findings": run_shape(theirs)["findings"]
            }
            assert (theirs.contexts, theirs.audit) == (ours.contexts, ours.audit)


def test_a_following_push_outlasts_the_server_and_reports_a_crash(world, central):
    os.environ["BLUECLAW_API_KEY"] = central.token("ingest")
    world.spawn("push", central.serving.url, "--follow")
    with Store(world.data) as writer:
        writer.append({"key": run_events("doomed", process=writer.this_process())[:-1]})
        eventually(lambda: central.store.count(Filter(status="running")))
        eventually(lambda: [s for report in central.store.hosts() for s in report.sessions])
        (session,) = central.json("sessions")
        assert (session["state"], bool(session["host"]), "doomed" in str(session)) == ("working", True, False)
        central.serving.process.kill()
        world.add(run_events("meanwhile"))
    central.start()
    eventually(lambda: sorted(summary.status for summary in central.store.summaries()) == ["crashed", "success"])


def test_later_prices_and_findings_follow_a_push_and_a_purged_run_stays_purged(world, central):
    os.environ["BLUECLAW_API_KEY"] = central.token("ingest")
    store, mine = world.store(), {"session_id": "talk", "project": str(world.project)}
    *beginning, end = run_events("purged")
    purged = store.append({"purged": beginning})["purged"]
    world.add(run_events(answer="All tests pass.", model="homemade", **mine))
    world.cli("push", central.serving.url)
    central.store.delete([purged])
    store.append({"purged": [end]})
    world.add(run_events(steps=[shell_step("pytest", "3 passed in 1s")], at=clock.now() - 10**7, **mine))
    for price in (2, 0):
        world.configure(prices={"homemade": {"input": price, "output": 0}})
        world.cli("push", central.serving.url)
        latest, _ = central.store.summaries()
        assert (latest.total_cost, latest.alarms) == (price / 1000, {})


def test_a_push_to_a_server_on_the_same_store_settles(world):
    world.add(run_events(), imported=True)
    serving = Serving(world)
    counts = [world.json("push", serving.url, BLUECLAW_API_KEY=serving.token)["runs"] for _ in range(4)]
    assert (counts[0], counts[-1], world.store().count()) == (1, 0, 1)


def test_a_run_that_the_server_refuses_holds_up_no_other(world, central):
    os.environ["BLUECLAW_API_KEY"] = central.token("ingest")
    huge, _ = world.add(run_events("x" * 17_000_000), run_events("small"))
    result = world.json("push", central.serving.url, "--content", status=1)
    assert (result["runs"], list(result["refused"])) == (1, [huge])
    assert "role ingest" in world.cli("push", central.serving.url, status=1, BLUECLAW_API_KEY="wrong").stderr


def test_a_push_cannot_add_to_a_run_of_the_servers_own_agent(central):
    (run_id,) = central.store.append({"own": run_events()}).values()
    body = msgspec.msgpack.encode(Push("h", [PushedRun("own", run_id, [], [Noted(at=1, name="forged")])]))
    headers = {"content-type": MEDIA_TYPE, "content-encoding": "gzip"}
    assert central.serving.post("/v1/push", headers, content=gzip.compress(body)).status_code == 204
    assert central.serving.post("/v1/push", headers, content=gzip.compress(body[:-5])).status_code == 400
    assert central.store.run(run_id).notes == []


def test_only_its_owner_speaks_for_a_run(central):
    lying = run_events(steps=[shell_step("pytest", "1 failed in 1s", "exit")], answer="All tests pass.")
    (run_id,) = central.store.append({"sdk:a": lying}, imported=True, owner="payments").values()
    forged = [Noted(at=1, name="x", bare=True), Judged(at=1, audit=Audit()), Acknowledged(at=1, id="x", who="payments")]
    body = msgspec.msgpack.encode(Push("h", [PushedRun("sdk:a", run_id, [], forged)]))
    assert central.serving.post("/v1/push", {"content-type": MEDIA_TYPE}, content=body).status_code == 204
    for events in (forged, [CallStarted(at=1, masked_tokens=2**63)]):
        assert central.serving.post("/v1/events", content=msgspec.json.encode({"sdk:a": events})).status_code == 400
    run = central.store.run(run_id)
    assert (run.summary.alarms, run.acks) == ({"contradicted": 1}, {})


def test_roles(central):
    secrets = [central.token(role, name=role) for role in tokens.ROLES] + [central.serving.token, "bct_unknown"]
    expected = {
        ("/v1/traces", True): [200, 403, 200, 200, 401],
        ("/api/runs", False): [403, 200, 200, 200, 401],
        ("/api/models", False): [200, 200, 200, 200, 401],
        ("/api/models", True): [403, 403, 400, 403, 401],
        ("/api/tokens", False): [403, 403, 200, 403, 401],
        ("/api/tokens", True): [403, 403, 400, 403, 401],
        ("/api/tokens/revoke", True): [403, 403, 400, 403, 401],
        ("/api/purge", True): [403, 403, 400, 403, 401],
        ("/api/audit-log", False): [403, 403, 200, 403, 401],
    }
    assert {
        (path, posts): [central.ask(secret, path, {} if posts else None).status_code for secret in secrets]
        for path, posts in expected
    } == expected


def test_tokens_from_the_command_line_to_the_audit_log(world, central):
    secret = world.cli("token", "create", "ci", "--owner", "payments", **central.place).stdout.strip()
    assert central.ask(secret, "/v1/traces", traces(span(f"key {secret}", 1, 0, 0, 1))).status_code == 200
    (run,) = central.json("trace", "list")
    assert (run["owner"], run["goal"]) == ("payments", "key [REDACTED:token]")
    admin = central.token("admin", name="root")
    assert central.ask(admin, "/api/purge", {"older_than_days": 0, "owner": "other"}).json()["count"] == 0
    assert central.ask(admin, "/api/purge", {"older_than_days": 0}).json()["run_ids"] == [run["run_id"]]
    world.cli("token", "revoke", "ci", **central.place)
    assert central.ask(secret, "/v1/traces", {}).status_code == 401
    assert "revoked" in world.cli("token", "list", **central.place).stdout
    assert "No token" in world.cli("token", "revoke", "ci", status=2, **central.place).stderr
    logged = central.json("audit-log")
    assert [entry["action"] for entry in logged] == ["token.revoke", "purge", "token.create", "token.create"]
    assert logged[1]["who"] == "token root" and "token root" in world.cli("audit-log", **central.place).stdout


def test_the_kill_switch_reaches_a_remote_client(central):
    script = """
import time; from blueclaw import sdk; from concurrent.futures import ThreadPoolExecutor
client = sdk.Client()
print(client.is_disabled("openai/gpt-4.1"), flush=True)
input(); time.sleep(2.1)
assert all(ThreadPoolExecutor(8).map(client.is_disabled, ["openai/gpt-4.1"] * 8))
"""
    variables = {"BLUECLAW_URL": central.serving.url, "BLUECLAW_API_KEY": central.token("ingest")}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as client:
        try:
            assert client.stdout.readline() == b"False\n"
            order = {"model": "openai/gpt-4.1", "disabled": True, "reason": "costly"}
            central.ask(central.token("admin", name="root"), "/api/models", order).raise_for_status()
            client.communicate(b"\n", 30)
            assert client.returncode == 0
        finally:
            client.kill()
    assert journal.entries(central.store.db, 1)[0].detail == {"reason": "costly"}


def test_retention_is_the_servers_own_and_off_by_default(world):
    world.add(run_events("old", at=clock.now() - 9 * clock.DAY), run_events("new"), imported=True)
    world.configure(workspace={"trace_retention_days": 1})
    serving, store = Serving(world), world.store()
    serving.post("/v1/traces", json={})
    time.sleep(0.3)
    assert store.count() == 2
    world.configure(server={"retention_days": 7})
    assert "blueclaw trust" in world.cli("serve", status=2, BLUECLAW_TRUST="").stderr
    Serving(world)
    eventually(lambda: [summary.goal for summary in store.summaries()] == ["new"])
    assert journal.entries(store.db, 1)[0].action == "retention"

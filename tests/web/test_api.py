import json
import re
import stat
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.cli.trace import trace
from blueclaw.config.settings import load_settings
from blueclaw.record import clock
from blueclaw.server.api import Api
from blueclaw.store import tokens
from blueclaw.views.histogram import duration_histogram
from tests.support.helpers import eventually
from tests.support.records import run_events, shell_step
from tests.web.browsing import Site
from tests.web.sample import damage, everyday_runs, rounding_fix

DOCUMENTED = re.findall(r"^\| `/api/([^`]+)", (Path(__file__).parents[2] / "docs/web.md").read_text("utf-8"), re.M)


def printed(*arguments):
    result = CliRunner().invoke(trace, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_api_returns_what_json_prints(world, site):
    a, b, *_ = world.add(
        rounding_fix(session_id="chat", branch="fix"), rounding_fix(clock.now(), fixed=True), *everyday_runs(30)
    )
    for path, params, command in [
        ("runs", {}, "list"),
        ("runs", {"text": "decimal", "since": "2d", "limit": 1}, "search decimal --since 2d -n 1"),
        ("stats", {"by": "day", "project": "shop"}, "stats --by day --project shop"),
        ("diff", {"a": a, "b": "last"}, f"diff {a} {b}"),
        (f"runs/{a}", {}, f"show {a}"),
        (f"runs/{a}/timeline", {}, f"timeline {a}"),
        ("runs", {"sort": "cost", "until": "today", "limit": 3}, "list --sort cost --until today -n 3"),
        ("runs", {"file": "totals.py"}, "list --file totals.py"),
        ("conversations", {"sort": "steps"}, "list --by session --sort steps"),
        ("stats", {"by": "week", "branch": "fix"}, "stats --by week --branch fix"),
        ("conversation", {"id": "chat"}, "show chat"),
        (f"runs/{a}/changes", {}, f"changes {a}"),
        (f"runs/{a}/graph", {}, f"graph {a}"),
        (f"runs/{a}/steps/5", {}, f"show {a} --step 5"),
        (f"runs/{a}/calls/1/messages", {}, f"show {a} --step 1 --messages"),
    ]:
        assert site.api(path, **params) == printed(*command.split()) not in ([], None), path
    whole, outline = site.api(f"runs/{a}"), site.api(f"runs/{a}/outline")
    assert site.api(f"runs/{a}/calls/2") == whole.pop("model_calls")[1]
    del whole["steps"]
    assert outline.items() >= (whole | site.api(f"runs/{a}/timeline")).items()
    assert site.api("runs", limit=5, offset=29) == site.api("runs", limit=100)[29:]
    assert (site.api("count"), site.api("count", finding="contradicted")) == ({"runs": 32}, {"runs": 1})
    stats = site.api("stats", by="day")
    assert abs(sum(sum(day["cost_by_model"].values()) for day in stats["groups"]) - stats["total_cost"]) < 1e-6


def test_every_documented_route_answers_and_needs_the_token(world, site):
    world.add(rounding_fix(session_id="last"))
    routes = Api(load_settings(), world.store(), None).routes()
    served = {route.path.replace("{id}", "ID").replace("{n}", "N") for route in routes if "GET" in route.methods}
    assert {f"/api/{route.partition('?')[0]}" for route in DOCUMENTED} == served
    for route in DOCUMENTED:
        path = f"/api/{route}".replace("ID", "last").replace("/N", "/1")
        statuses = [site.client.get(path, headers=h).status_code for h in ({}, {"authorization": "Bearer wrong"})]
        assert statuses == [200, 401], path
    assert httpx2.get(f"{site.url}/api/runs", params={"token": site.token}).status_code == 401


def test_a_token_reads_and_acknowledges_only_as_its_roles_allow(world, site):
    world.add(rounding_fix())
    (alarm,) = site.api("alarms")["alarms"]
    for roles, statuses in ((["ingest"], [403, 403]), (["read"], [200, 403]), (["read", "ingest"], [200, 200])):
        _, secret = tokens.create(world.store().db, " ".join(roles), roles, "ada", "me")
        headers = {"authorization": f"Bearer {secret}"}
        assert site.api("alarms", unacknowledged=1)["count"] == 1
        marked = site.client.post("/api/runs/last/acknowledge", params={"finding": alarm["id"]}, headers=headers)
        assert [site.client.get("/api/runs", headers=headers).status_code, marked.status_code] == statuses
    assert site.api("alarms")["alarms"][0]["acknowledged"]["who"] == "ada"
    assert site.client.post("/api/runs/last/acknowledge", params={"finding": "other"}).status_code == 404


@pytest.mark.parametrize("path", ["runs/last/export", "conversation/export?id=chat"])
def test_an_export_is_redacted_with_the_env_of_that_moment(world, site, path):
    secret = "orchard-window-lantern-7731"
    # The finding quotes the command, and cuts it off within the secret.
    steps = [shell_step(f"pytest -q tests/{'x' * cut} {secret}", "1 failed", "exit") for cut in (0, 30)]
    world.add(*(run_events(secret, steps, answer="All tests pass.", session_id="chat") for _ in range(2)))
    assert secret in site.client.get(f"/api/{path}").text
    (world.project / ".env").write_text(f"SHOP_TOKEN={secret}\n")
    page = site.client.get(f"/api/{path}").text
    assert "orchard" not in page and "contradicted" in page and "REDACTED" in page


@pytest.mark.parametrize("first", ["waste", "conversation?id=chat", "conversation/changes?id=chat"])
def test_a_damaged_run_is_named_and_costs_only_itself(world, site, first):
    damaged, sound = world.add(*(run_events(goal, session_id="chat") for goal in ("Damaged", "Sound")))
    assert len(site.api("conversation", id="chat")["turns"]) == 2
    damage(world.store(), damaged)
    of_the_conversation = [f"conversation{part}?id=chat" for part in ("", "/heading", "/changes", "/export")]
    for path in (first, "runs", "conversations", "count", "stats", "alarms", "waste", *of_the_conversation):
        response = site.client.get(f"/api/{path}")
        assert (response.status_code, response.headers["blueclaw-unreadable-runs"]) == (200, damaged), path
    assert damaged in site.api(f"runs/{damaged}", 422)["message"]
    assert [run["run_id"] for run in site.api("runs")] == site.api("conversation", id="chat")["run_ids"] == [sound]


def test_alarms_and_groups_come_a_page_at_a_time_from_either_store(either_store, world, site):
    start = clock.now() - clock.DAY
    false_claim, silent, newest_silent = world.add(
        rounding_fix(start), *(run_events(at=start + hours * clock.HOUR, answer=None) for hours in (1, 2))
    )
    pages = [site.api("alarms", limit=2, offset=offset) for offset in (0, 2)]
    assert [page["count"] for page in pages] == [3, 3]
    alarms = [alarm for page in pages for alarm in page["alarms"]]
    assert [alarm["run_id"] for alarm in alarms] == [false_claim, newest_silent, silent]
    site.client.post(f"/api/runs/{false_claim}/acknowledge", params={"finding": alarms[0]["id"]}).raise_for_status()
    assert site.api("alarms", unacknowledged=1)["count"] == 2
    whole = site.api("stats", by="session")
    assert site.api("stats", by="session", limit=1) == {**whole, "groups": whole["groups"][:1]}
    (dearest,) = site.api("conversations", sort="cost", limit=1)
    assert site.api("conversation", id=dearest["session_id"])["run_ids"] == [false_claim]
    assert [file["path"] for file in site.api("conversation/changes", id=dearest["session_id"])] == [
        "billing/totals.py"
    ]


def test_bad_requests_name_their_cause(world, site):
    assert "No runs" in site.api("runs/last", 404)["message"]
    world.add(rounding_fix())
    for path, params, status, cause in [
        ("runs", {"since": "soon"}, 400, "soon"),
        ("runs", {"status": "fine"}, 400, "fine"),
        ("runs", {"colour": "red"}, 400, "colour"),
        ("runs", {"text": "?!"}, 400, "letter"),
        ("runs", {"limit": 1001}, 400, "limit"),
        ("runs", {"offset": "9" * 5000}, 400, "offset"),
        ("runs", {"sort": "luck"}, 400, "cost"),
        ("stats", {"zone": "Moon/Base"}, 400, "Moon/Base"),
        ("conversation", {}, 400, "`id`"),
        ("conversation", {"id": "nothing"}, 404, "nothing"),
        ("stats", {"by": "moon"}, 400, "day"),
        ("diff", {"a": "last"}, 400, "`b`"),
        ("changes", {"position": "-1"}, 400, "position"),
        ("runs/nothing", {}, 404, "nothing"),
        ("runs/last/steps/9", {}, 404, "no step 9"),
        ("runs/last/calls/0/messages", {}, 404, "no model call 0"),
    ]:
        assert cause in site.api(path, status, **params)["message"]


def test_changes_name_the_runs_that_grew_and_a_step_is_never_out_of_date(world, site):
    *begun, step_ended, _, _, _ = run_events(steps=[shell_step("make", "built")])
    position = site.api("changes")["position"]
    (run_id,) = world.store().append({"key": begun}).values()
    changes = site.api("changes", position=position)
    assert (changes["run_ids"], site.api("changes", position=changes["position"])["run_ids"]) == ([run_id], [])
    assert site.api(f"runs/{run_id}/steps/1")["status"] == "running"
    world.store().append({"key": [step_ended]})
    assert site.api(f"runs/{run_id}/steps/1")["output"] == "built"


def test_other_names_and_origins_are_refused(world):
    world.configure(server={"hosts": ["traces.example"]})
    site = Site(world.spawn("trace", "ui", "--port", 0, "--no-open"))
    port = urlsplit(site.url).port
    for path, headers, status in [
        ("/", {}, 200),
        ("/", {"host": f"LOCALHOST:{port}"}, 200),
        ("/", {"host": f"[::1]:{port}"}, 200),
        ("/", {"host": f"other.example:{port}"}, 403),
        ("/", {"host": "[oops"}, 403),
        ("/static/page.js", {"host": "other.example"}, 403),
        ("/api/runs", {"host": "localhost.other.example"}, 403),
        ("/api/runs", {"origin": site.url}, 200),
        ("/api/runs", {"origin": "http://127.0.0.1:1"}, 403),
        ("/api/runs", {"origin": "null"}, 403),
        ("/api/runs", {"host": "traces.example", "origin": "https://traces.example"}, 200),
        ("/api/runs", {"origin": "https://traces.example", "sec-fetch-site": "same-origin"}, 200),
        ("/health", {"host": "collector"}, 200),
        ("/api/models", {"host": "collector"}, 200),
        ("/v1/traces", {"host": "collector"}, 200),
        ("/v1/traces", {"origin": "http://other.example"}, 403),
        ("/v1/traces", {"host": "other.example", "origin": "http://other.example"}, 403),
    ]:
        sent = {"method": "POST", "json": {}} if path.startswith("/v1") else {"method": "GET"}
        response = site.client.request(url=path, headers=headers, **sent)
        assert response.status_code == status, (path, headers)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert not {"access-control-allow-origin", "set-cookie"} & set(response.headers)


def test_the_browser_is_handed_a_private_file_and_never_the_token(world, monkeypatch):
    (run_id,) = world.add(rounding_fix())
    program, seen = world.root / "browser", world.root / "arguments"
    program.write_text(f'#!/bin/sh\necho "$@" > "{seen}"\n')
    program.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(program))
    site = Site(world.spawn("trace", "ui", "last", "--port", 0))
    arguments = eventually(lambda: seen.exists() and seen.read_text().strip())
    file = Path(url2pathname(urlsplit(arguments).path))
    assert site.token not in arguments
    assert (stat.S_IMODE(file.stat().st_mode), site.link in file.read_text()) == (0o600, True)
    assert f"/#/runs/{run_id}?" in site.link
    site.api("runs")
    site.process.send_signal(2)
    assert "Traceback" not in site.process.communicate(timeout=30)[1]
    assert not file.exists()


@given(st.lists(st.integers(0, 4000).map(lambda seconds: seconds * clock.SECOND)))
def test_each_duration_is_in_the_one_bucket_that_covers_it(durations):
    start = 0
    for bucket in duration_histogram(sorted(durations)):
        end = (bucket["below_ms"] or 10**9) * clock.MILLISECOND
        assert bucket["runs"] == sum(start <= duration < end for duration in durations)
        start = end
    assert bucket["below_ms"] is None

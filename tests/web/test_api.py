import re
import stat
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.record import clock
from blueclaw.record.events import Context
from blueclaw.record.fold import fold
from blueclaw.record.messages import user
from blueclaw.views.conversation import items_of
from blueclaw.views.histogram import duration_histogram
from tests.support.helpers import eventually
from tests.support.records import run_events, shell_step
from tests.web.browsing import Site
from tests.web.sample import Story, everyday_runs, rounding_fix

DOCUMENTED = re.findall(r"^\| `/api/([^`?]+)", (Path(__file__).parents[2] / "docs/web.md").read_text("utf-8"), re.M)


def test_the_api_returns_what_json_prints(world, site):
    a, b, *_ = world.add(rounding_fix(), rounding_fix(clock.now(), fixed=True), *everyday_runs(30))
    for path, params, command in [
        ("runs", {}, "list"),
        ("runs", {"text": "decimal", "since": "2d", "limit": 1}, "search decimal --since 2d -n 1"),
        ("stats", {"by": "day", "project": "shop"}, "stats --by day --project shop"),
        ("diff", {"a": a, "b": "last"}, f"diff {a} {b}"),
        (f"runs/{a}", {}, f"show {a}"),
        (f"runs/{a}/timeline", {}, f"timeline {a}"),
        (f"runs/{a}/graph", {}, f"graph {a}"),
        (f"runs/{a}/steps/5", {}, f"show {a} --step 5"),
        (f"runs/{a}/calls/1/messages", {}, f"show {a} --step 1 --messages"),
    ]:
        assert site.api(path, **params) == world.json("trace", *command.split()) not in ([], None), path
    whole, outline = site.api(f"runs/{a}"), site.api(f"runs/{a}/outline")
    assert site.api(f"runs/{a}/calls/2") == whole.pop("model_calls")[1]
    del whole["steps"]
    assert outline == whole | {"is_bare": False} | site.api(f"runs/{a}/timeline")
    assert site.api("runs", limit=5, offset=29) == site.api("runs", limit=100)[29:]
    assert (site.api("count"), site.api("count", finding="contradicted")) == ({"runs": 32}, {"runs": 1})
    stats = site.api("stats", by="day")
    assert abs(sum(sum(day["cost_by_model"].values()) for day in stats["groups"]) - stats["total_cost"]) < 1e-6


def test_every_documented_route_answers_and_needs_the_token(world, site):
    world.add(rounding_fix())
    assert len(DOCUMENTED) == 15
    for route in DOCUMENTED:
        path = f"/api/{route}".replace("ID", "last").replace("/N", "/1") + "?a=last&b=last" * (route == "diff")
        statuses = [site.client.get(path, headers=h).status_code for h in ({}, {"authorization": "Bearer wrong"})]
        assert statuses == [200, 401], path
    assert httpx2.get(f"{site.url}/api/runs", params={"token": site.token}).status_code == 401


def test_a_token_that_may_only_send_cannot_read(world, site):
    for role, status in (("ingest", 403), ("read", 200)):
        token = world.json("token", "create", role, "--role", role)["token"]
        assert site.client.get("/api/runs", headers={"authorization": f"Bearer {token}"}).status_code == status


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
    door = Path(url2pathname(urlsplit(arguments).path))
    assert site.token not in arguments
    assert (stat.S_IMODE(door.stat().st_mode), site.link in door.read_text()) == (0o600, True)
    assert f"/#/runs/{run_id}?" in site.link
    site.api("runs")
    site.process.send_signal(2)
    assert "Traceback" not in site.process.communicate(timeout=30)[1]
    assert not door.exists()


def test_the_conversation_holds_what_was_said_in_this_turn():
    run = Story("Do it.")
    run.call(1, "Looking.")
    helper = run.begin("task")
    run.call(1, "A subagent's words.", parent=helper)
    run.finish(helper, 1)
    added = (user("Do it."), user("Try again."))
    run.events.append(Context(at=run.at, id="second", session_id="s", base="first", keep=1, added=added))
    run.call(1, "Done.", context="second")
    run.call(1, "A note to remember.", purpose="memory")
    entries = [(entry["type"], entry.get("text")) for entry in items_of(fold("id", run.end("Done.")))]
    assert entries == [
        ("prompt", "Do it."),
        ("reply", "Looking."),
        ("step", None),
        ("message", "Try again."),
        ("reply", "Done."),
    ]


@given(st.lists(st.integers(0, 4000).map(lambda seconds: seconds * clock.SECOND)))
def test_each_duration_is_in_the_one_bucket_that_covers_it(durations):
    start = 0
    for bucket in duration_histogram(sorted(durations)):
        end = (bucket["below_ms"] or 10**9) * clock.MILLISECOND
        assert bucket["runs"] == sum(start <= duration < end for duration in durations)
        start = end
    assert bucket["below_ms"] is None

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from blueclaw.config.settings import load_settings
from blueclaw.delivery import alerts
from blueclaw.store.store import Store
from tests.support.helpers import eventually
from tests.support.records import run_events, shell_step
from tests.support.serving import Serving

FAILED = shell_step("pytest <!channel>", "1 failed in 0.1s", "exit")


def false_claim():
    return run_events(steps=[FAILED], answer="All tests pass.", source="claude-code")


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status = server.statuses.get(self.path, []).pop() if server.statuses.get(self.path) else 200
            server.tried.append((self.path, self.headers["idempotency-key"]))
            if status == 200 and body["check"] != "contract":
                server.taken.append((self.path, body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.statuses, server.tried, server.taken = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.usefixtures("either_store")
def test_two_servers_post_a_finding_once_after_retrying(world, webhook):
    world.add(false_claim())  # from before there were alerts
    world.configure(alerts={"webhook": "$HOOK"})
    os.environ["HOOK"], webhook.statuses["/all"] = f"{webhook.url}/all", [500]
    Serving(world), Serving(world)
    (run_id,) = world.add(false_claim())
    ((_, finding),) = eventually(lambda: webhook.taken)
    assert (finding["run_id"], finding["verdict"], finding["steps"]) == (run_id, "contradicted", [1])
    assert "<" not in finding["text"] and webhook.tried[0] == webhook.tried[1]
    (later,) = world.add(false_claim())
    eventually(lambda: len(webhook.taken) > 1)
    assert [finding["run_id"] for _, finding in webhook.taken] == [run_id, later]


def test_owners_loops_and_restarts(world, webhook, monkeypatch):
    monkeypatch.setattr(alerts, "SETTLE_SECONDS", 0)
    world.configure(alerts={"webhook": f"{webhook.url}/all", "owners": {"ops": f"{webhook.url}/ops"}})
    store, looping = world.store(), run_events(steps=[shell_step("cat a", "same")] * 12)
    first = alerts.Alerts(load_settings(), store)
    store.append({"theirs": false_claim()}, owner="ops")
    store.append({"ours": looping[:-1]})
    webhook.statuses["/ops"] = [503]
    assert "answered 503" in first.post()
    assert [(path, finding["check"]) for path, finding in webhook.taken] == [("/all", "loop")]
    store.append({"ours": looping})
    assert alerts.Alerts(load_settings(), store).post() is None
    assert [(path, finding["check"]) for path, finding in webhook.taken] == [("/all", "loop"), ("/ops", "claim")]


def test_a_crash_is_posted_and_a_refused_finding_holds_up_no_other(world, webhook, monkeypatch):
    monkeypatch.setattr(alerts, "SETTLE_SECONDS", 0)
    world.configure(alerts={"webhook": f"{webhook.url}/all"})
    store, webhook.statuses["/all"] = world.store(), [400]
    posting = alerts.Alerts(load_settings(), store)
    with Store(world.data) as writer:
        writer.append({"doomed": run_events(process=writer.this_process())[:-1]})
        _, taken = world.add(false_claim(), false_claim())
        store.refresh()
        assert "answered 400" in posting.post()
        assert [finding["run_id"] for _, finding in webhook.taken] == [taken]
    store.refresh()
    posting.post()
    assert "cut_off" in [finding["check"] for _, finding in webhook.taken]

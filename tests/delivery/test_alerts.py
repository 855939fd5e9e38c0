import json
import os

import pytest

from blueclaw.checks.terms import Contract
from blueclaw.config.settings import load_settings
from blueclaw.delivery import alerts
from blueclaw.views.shapes import findings_of
from tests.support.helpers import eventually
from tests.support.records import run_events, shell_step
from tests.support.serving import Serving


def false_claim(command="pytest"):
    """Its calls have no stop reason, which the default contract asks of this source."""
    failed = shell_step(command, "1 failed in 0.1s", "exit")
    return run_events(steps=[failed], answer="All tests pass.", source="otlp")


def taken(webhook):
    return [(post.path, json.loads(post.body)) for post in webhook.posts if post.status == 200]


@pytest.fixture
def start(world, webhook, monkeypatch):
    monkeypatch.setattr(alerts, "SETTLE_SECONDS", 0)
    world.configure(alerts={"webhook": f"{webhook.url}/all", "owners": {"ops": f"{webhook.url}/ops"}})
    return lambda: alerts.Alerts(load_settings(), world.store(), lambda run: findings_of(run, Contract(signals=[])))


@pytest.mark.usefixtures("either_store")
def test_two_servers_post_an_alarm_once_after_retrying(world, webhook):
    world.add(false_claim())  # from before there were alerts
    world.configure(alerts={"webhook": "$HOOK"})
    os.environ["HOOK"], webhook.statuses["/all"] = f"{webhook.url}/all", [500]
    hurry = "from blueclaw.app import upkeep as u; from blueclaw.delivery import alerts as a\n"
    (world.root / "sitecustomize.py").write_text(hurry + "u.PAUSE_SECONDS = a.SETTLE_SECONDS = 0.1")
    for _ in range(2):
        Serving(world, PYTHONPATH=str(world.root))
    (run_id,) = world.add(false_claim())
    ((_, alarm),) = eventually(lambda: taken(webhook))
    assert (alarm["run_id"], alarm["verdict"], alarm["steps"]) == (run_id, "contradicted", [1])
    assert len({post.headers["idempotency-key"] for post in webhook.posts}) == 1
    (later,) = world.add(false_claim())
    eventually(lambda: len(taken(webhook)) > 1)
    assert [alarm["run_id"] for _, alarm in taken(webhook)] == [run_id, later]


def test_owners_loops_and_restarts(world, webhook, start):
    store, looping, first = world.store(), run_events(steps=[shell_step("cat a", "same")] * 12), start()
    store.append({"theirs": false_claim()}, owner="ops", summarize=True)
    store.append({"ours": looping[:-1]})
    webhook.statuses["/ops"] = [503]
    assert ["answered 503" in first.send().problem for _ in range(2)] == [True, True]
    assert sorted((post.path, post.status) for post in webhook.posts) == [("/all", 200), ("/ops", 503)]
    store.append({"ours": looping}, summarize=True)
    assert start().send().problem is None
    assert [(path, alarm["check"]) for path, alarm in taken(webhook)] == [("/all", "loop"), ("/ops", "claim")]


def test_a_refused_body_is_not_tried_again_and_a_note_is_not_posted(world, webhook, start):
    posting, webhook.statuses["/all"] = start(), [400]
    refused, other, noted = world.add(
        false_claim(), false_claim(), run_events(answer="All tests pass."), summarize=True
    )
    assert [finding.verdict for finding in world.store().run(noted).audit.findings] == ["unsupported"]
    assert [*posting.send().refused] == [refused]
    assert (posting.send().problem, start().send().problem) == (None, None)
    assert [json.loads(post.body)["run_id"] for post in webhook.posts] == [refused, other]


def test_the_body_suits_slack_and_discord_and_holds_no_key_from_env(world, webhook, start):
    posting = start()
    world.add(false_claim("pytest '<!channel>' '[a](b)' plumtree42"), summarize=True)
    (world.project / ".env").write_text("SHOP_API_KEY=plumtree42\n")
    posting.send()
    ((_, alarm),) = taken(webhook)
    assert "&lt;!channel&gt;" in alarm["text"] and r"\[a\](b)" in alarm["content"]
    assert alarm["allowed_mentions"] == {"parse": []} and "plumtree" not in str(alarm)

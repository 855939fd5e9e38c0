import pytest

from blueclaw.record import clock
from blueclaw.store import switches
from tests.support.model_server import Say, sh

SONNET, FALLBACK = "anthropic/claude-sonnet-4-6", "openai/gpt-4.1-mini"


def test_retry_after_is_honoured_and_noted(world):
    run = world.turn(Say(status=429, headers={"retry-after": "1"}), Say(status=529), Say("Through."))
    first, second, _ = world.server.seen
    assert second.at - first.at >= 1
    assert [(call.route, call.error_class, call.cost) for call in run.calls[:2]] == [("error", "rate_limit", 0)] * 2
    assert [note.name for note in run.notes] == ["retry", "retry"]
    assert (run.answer, run.summary.total_cost) == ("Through.", pytest.approx(world.server.bill()))


def test_a_wait_longer_than_the_budget_is_not_waited(world):
    run = world.turn(Say(status=429, headers={"retry-after": "3600"}))
    assert (run.summary.status, len(run.calls)) == ("error", 1)
    assert "3600 s" in run.error


def test_retries_end(world):
    world.configure(model={"retry_s": 1})
    world.server.script = lambda _: Say("Down", status=500)
    run = world.turn()
    assert (run.summary.status, run.error) == ("error", "HTTP 500: Down")
    assert 2 <= len(run.calls) <= 3


@pytest.mark.parametrize(("status", "error_class"), [(401, "auth"), (400, "schema"), (404, "not_found")])
def test_a_mistake_is_neither_retried_nor_routed_around(world, status, error_class):
    world.configure(model={"fallback": [FALLBACK]})
    run = world.turn(Say(status=status))
    assert (run.summary.status, [call.error_class for call in run.calls]) == ("error", [error_class])


@pytest.mark.parametrize("failure", [Say(status=529), Say(status=429), Say(status=503), Say("Late", delay=1)])
def test_fallback_crosses_providers_and_stays_a_while(world, failure):
    world.configure(model={"fallback": [FALLBACK], "retry_s": 0.6, "timeout_s": 0.3 if failure.delay else 60})
    world.server.script = lambda seen: (
        failure if "claude" in seen.body["model"] else Say("Done.") if seen.step else sh("echo hi")
    )
    run = world.turn()
    assert run.summary.status == "success"
    assert [call.route for call in run.calls] == ["error", "error", "fallback", "fallback"]
    assert run.calls[-1].model_id == "gpt-4.1-mini"
    assert SONNET in run.calls[-1].route_reason
    assert world.json("trace", "stats")["routes"] == {"primary": 0, "fallback": 2, "error": 2}


def test_the_kill_switch_reaches_a_running_agent_at_its_next_call(world):
    world.configure(model={"fallback": [FALLBACK]})

    def script(seen):
        if seen.step == 0:
            world.cli("model", "disable", SONNET, "--reason", "over budget", LOGNAME="operator")
        if seen.step == 1:
            world.cli("model", "enable", SONNET)
        return Say("Done.") if seen.step == 2 else sh("true")

    world.server.script = script
    run = world.turn()
    assert [call.route for call in run.calls] == ["primary", "fallback", "primary"]
    assert "disabled by operator" in run.calls[1].route_reason
    assert "over budget" in run.calls[1].route_reason


def test_with_no_model_left_the_run_says_why(world):
    switches.set_switch(
        world.store(), switches.Switch("anthropic/claude-haiku-4-5", True, "operator", clock.now(), "recalled")
    )
    run = world.turn(model="anthropic/claude-haiku-4-5-20251001")
    assert (run.summary.status, world.server.seen) == ("error", [])
    assert "recalled" in run.error


def test_model_list_shows_state_and_prices(world):
    world.configure(model={"fallback": ["openai/homemade"]})
    world.cli("model", "disable", SONNET, "-r", "too dear")
    primary, fallback = world.json("model", "list")
    assert (primary["state"], primary["switch"]["why"], primary["prices"]["output"]) == ("disabled", "too dear", 15)
    assert (fallback["state"], fallback["prices"]) == ("enabled", None)
    assert "too dear" in world.cli("model", "list").stdout

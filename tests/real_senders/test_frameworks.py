"""Agent frameworks, exporting through the OpenTelemetry SDK with only the lines that `serve` prints."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.model_server import Say

MODELS = {"anthropic": "claude-sonnet-4-6", "openai": "gpt-4.1-mini"}
GOAL, ANSWER = "How is the weather in Oslo and Atlantis?", "It snows in Oslo."
COUNTS = {
    "input_tokens": "fresh",
    "cache_read_tokens": "read",
    "cache_write_tokens": "written",
    "output_tokens": "output",
}
NOTHING = dict.fromkeys(COUNTS.values(), 0)


def framework(name, script, variable, **environment):
    python = os.environ.get(variable)
    skip = pytest.mark.skipif(not python, reason=f"{variable} names no Python interpreter")
    return pytest.param(([python, Path(__file__).with_name(script)], environment), id=name, marks=skip)


@pytest.fixture(
    params=[
        framework("pydantic-ai", "pydantic_ai_agent.py", "BLUECLAW_TEST_PYDANTIC_AI"),
        framework("strands", "strands_agent.py", "BLUECLAW_TEST_STRANDS"),
        framework(
            "strands-latest-conventions",
            "strands_agent.py",
            "BLUECLAW_TEST_STRANDS",
            OTEL_SEMCONV_STABILITY_OPT_IN="gen_ai_latest_experimental",
        ),
    ]
)
def run_agent(request, world, printed):
    command, environment = request.param

    def run(protocol, status=0, **variables):
        done = subprocess.run(
            [*command, protocol, MODELS[protocol], GOAL],
            env={**os.environ, **environment, **printed.any_sdk, **variables},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        assert len(world.json("trace", "list")) == 1, done.stderr
        return world.json("trace", "show", "last")

    return run


def asks_about(city, **usage):
    return Say("Let me look.", calls=[("weather", {"city": city})], usage=NOTHING | usage)


# Anthropic's client makes a span of its own inside the framework's, with the same counts, unless told not to.
@pytest.mark.parametrize(
    ("protocol", "client_spans"), [("anthropic", "true"), ("anthropic", "false"), ("openai", "false")]
)
def test_a_run_arrives_whole_with_exact_tokens(world, run_agent, protocol, client_spans):
    written = 2000 if protocol == "anthropic" else 0
    world.server.play(
        asks_about("Oslo", fresh=11, written=written, output=23),
        # More fresh tokens than cached ones, so that the sizes cannot tell whether the count includes the cache.
        asks_about("Atlantis", fresh=5003, read=2000, output=29),
        Say(ANSWER, usage={"fresh": 17, "read": 2000, "written": written // 2, "output": 31}),
    )
    run = run_agent(protocol, ANTHROPIC_OPEN_TELEMETRY=client_spans)
    assert (run["goal"], run["answer"].strip(), run["status"]) == (GOAL, ANSWER, "success")
    worked, failed = run["steps"]
    assert (worked["tool_name"], worked["input"], worked["status"]) == ("weather", {"city": "Oslo"}, "success")
    assert worked["output"] == "Snow in Oslo."
    assert (failed["tool_name"], failed["input"], failed["status"]) == ("weather", {"city": "Atlantis"}, "error")
    assert "No station in Atlantis." in failed["error"]
    assert "No station in Atlantis." in failed["output"]
    reported = [{ours: seen.usage[theirs] for ours, theirs in COUNTS.items()} for seen in world.server.seen]
    assert [call["usage"] for call in run["model_calls"]] == reported
    assert run["total_tokens"] == sum(sum(usage.values()) for usage in reported)
    assert {call["model_id"] for call in run["model_calls"]} == {MODELS[protocol]}
    if protocol == "anthropic":
        assert run["total_cost"] == pytest.approx(world.server.bill())


def test_an_hour_in_the_cache_has_its_own_price(world, run_agent):
    world.server.play(Say(ANSWER, usage=NOTHING | {"written": 3000, "written_1h": 2000}))
    run = run_agent("anthropic")
    assert run["total_cost"] == pytest.approx((1000 * 3.75 + 2000 * 6) / 1e6)
    assert run["model_calls"][0]["stop_reason"] == "end_turn"


def test_the_lines_for_claude_code_suit_an_sdk_in_the_same_shell(run_agent, printed):
    assert run_agent("openai", **printed.claude_code)["goal"] == GOAL


def test_a_refused_request_fails_the_run(world, run_agent):
    world.server.play(asks_about("Oslo", fresh=11, output=23), Say("The key is revoked.", status=401))
    run = run_agent("anthropic", status=1)
    assert (run["goal"], run["status"], run["total_tokens"]) == (GOAL, "error", 34)
    assert "The key is revoked." in run["error"]
    assert [call["error_class"] for call in run["model_calls"]] == [None, "auth"]

"""The Vercel AI SDK, OpenLLMetry, OpenTelemetry's OpenAI instrumentation and LangGraph, sending to `serve`.

What each BLUECLAW_TEST_ variable needs:
- VERCEL_AI, VERCEL_AI_5, VERCEL_AI_6: that version of ai, @ai-sdk/openai, @ai-sdk/anthropic, zod,
  @opentelemetry/sdk-trace-node and @opentelemetry/exporter-trace-otlp-http; for version 7 also @ai-sdk/otel.
- The Pythons: openai, opentelemetry-sdk and opentelemetry-exporter-otlp-proto-http, and then
  OPENAI_V2: opentelemetry-instrumentation-openai-v2, with opentelemetry-util-genai 0.4b0;
  GENAI_OPENAI: opentelemetry-instrumentation-genai-openai;
  OPENLLMETRY: traceloop-sdk (0.62 needs opentelemetry-sdk 1.42), langgraph and langchain-openai;
  LANGGRAPH: langgraph, langchain-openai and openinference-instrumentation-langchain.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.model_server import Say

MODELS = {"anthropic": "claude-sonnet-4-6", "openai": "gpt-4.1-mini"}
GOAL, ANSWER = "How is the weather in Oslo and Atlantis?", "It snows in Oslo."
CAPTURE, LATEST = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "gen_ai_latest_experimental"
NODE = shutil.which("node")


def case(name, variable, script, protocol="openai", **environment):
    """`variable` names a Python, or for a Node script the folder of its node_modules."""
    place = os.environ.get(f"BLUECLAW_TEST_{variable}")
    program = NODE if script.endswith(".mjs") else place
    command = [program, Path(__file__).with_name(script), protocol, MODELS[protocol], GOAL]
    skip = pytest.mark.skipif(not place, reason=f"BLUECLAW_TEST_{variable} is not set")
    return pytest.param(name, command, environment | {"PACKAGES": place or ""}, id=f"{name}-{protocol}", marks=skip)


def vercel(name, variable, **environment):
    return [case(name, variable, "vercel_agent.mjs", protocol, **environment) for protocol in MODELS]


def official(name, variable, **environment):
    return case(name, variable, "openai_loop_agent.py", INSTRUMENTATION="official", **environment)


CASES = [
    *vercel("vercel-5", "VERCEL_AI_5"),
    *vercel("vercel-6", "VERCEL_AI_6"),
    *vercel("vercel-7", "VERCEL_AI", TELEMETRY="OpenTelemetry"),
    *vercel("vercel-7-legacy", "VERCEL_AI", TELEMETRY="LegacyOpenTelemetry"),
    official("openai-v2-logs", "OPENAI_V2", **{CAPTURE: "true"}),
    official("openai-v2-event", "OPENAI_V2", **{CAPTURE: "event_only"}, OTEL_SEMCONV_STABILITY_OPT_IN=LATEST),
    official("genai-openai-event", "GENAI_OPENAI", **{CAPTURE: "event_only"}),
    official("genai-openai-both", "GENAI_OPENAI", **{CAPTURE: "span_and_event"}),
    case("openllmetry", "OPENLLMETRY", "openai_loop_agent.py", INSTRUMENTATION="openllmetry"),
    case("langgraph-openllmetry", "OPENLLMETRY", "langgraph_agent.py", INSTRUMENTATION="openllmetry"),
    case("langgraph-openinference", "LANGGRAPH", "langgraph_agent.py", INSTRUMENTATION="openinference"),
    case("langgraph-langsmith", "LANGGRAPH", "langgraph_agent.py", INSTRUMENTATION="langsmith"),
]


@pytest.mark.usefixtures("loopback_only")
@pytest.mark.parametrize(("name", "command", "environment"), CASES)
def test_a_run_arrives_whole_with_exact_tokens(world, printed, name, command, environment):
    written = 2000 if "anthropic" in command else 0
    # In the second, the sizes cannot tell whether the prompt's count includes the cache.
    counts = [(11, 0, written, 23), (5003, 2000, 0, 29), (17, 2000, written // 2, 31)]
    first, second, third = (dict(zip(("fresh", "read", "written", "output"), each, strict=True)) for each in counts)
    world.server.play(
        Say("Let me look.", calls=[("weather", {"city": "Oslo"})], usage=first),
        Say("Let me look.", calls=[("weather", {"city": "Atlantis"})], usage=second),
        Say(ANSWER, usage=third),
    )
    # Their own services' addresses, which they would otherwise call.
    elsewhere = dict.fromkeys(
        ("TRACELOOP_BASE_URL", "LANGSMITH_ENDPOINT"), printed.any_sdk["OTEL_EXPORTER_OTLP_ENDPOINT"]
    )
    variables = {**os.environ, **environment, **printed.any_sdk, **elsewhere}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=180)
    assert (done.returncode, len(world.json("trace", "list"))) == (0, 1), done.stderr
    run = world.json("trace", "show", "last")
    assert (run["goal"], run["answer"], run["status"]) == (GOAL, ANSWER, "success")
    worked, failed = run["steps"]
    assert (worked["tool_name"], [*worked["input"].values()], worked["output"]) == (
        "weather",
        ["Oslo"],
        "Snow in Oslo.",
    )
    assert (worked["status"], failed["status"], "No station" in failed["error"]) == ("success", "error", True)
    if name.startswith("openai-v2"):  # it does not say how many of the prompt's tokens came from the cache
        counts = [(fresh + read, 0, 0, output) for fresh, read, _, output in counts]
    assert [tuple(call["usage"].values()) for call in run["model_calls"]] == counts
    assert run["total_cost"] == pytest.approx(world.server.bill()) if written else run["total_cost"] > 0

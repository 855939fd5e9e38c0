"""`blueclaw forward` to a real Phoenix, read back through its REST API."""

import json
import os
import subprocess
from contextlib import suppress

import httpx2
import pytest

from tests.support.helpers import eventually
from tests.support.model_server import Say, call
from tests.support.serving import free_port

PHOENIX = os.environ.get("BLUECLAW_TEST_PHOENIX")
GOAL, NOTES, ANSWER = "When is the launch?", "It slipped to Tuesday.", "Expect it midweek."

pytestmark = pytest.mark.skipif(not PHOENIX, reason="BLUECLAW_TEST_PHOENIX names no `phoenix` program")


@pytest.fixture
def phoenix(loopback_only, world):
    port = free_port()
    url, log = f"http://127.0.0.1:{port}", world.root / "phoenix.log"
    settings = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(port), "PHOENIX_GRPC_PORT": str(free_port())}
    settings["PHOENIX_TELEMETRY_ENABLED"] = "false"
    with (
        log.open("w") as output,
        subprocess.Popen([PHOENIX, "serve"], env=os.environ | settings, stdout=output, stderr=output) as process,
    ):

        def is_up():
            assert process.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return httpx2.get(f"{url}/healthz").is_success

        try:
            eventually(is_up, 180)
            yield url
        finally:
            process.kill()


@pytest.mark.parametrize("content", [None, True], ids=["default", "content"])
def test_a_forwarded_run_is_a_tree_of_spans(world, phoenix, content):
    world.configure(tools=["files"])
    (world.workspace / "launch.txt").write_text(NOTES)
    replies = call("file_read", path="launch.txt"), call("file_read", path="missing.txt"), Say(ANSWER)
    run = world.turn(*replies, prompt=GOAL, model="anthropic/claude-sonnet-4-6")
    world.configure(forward={"endpoint": phoenix, **({"content": content} if content else {})})
    assert world.json("forward")["sent"] == 1

    def all_spans():
        found = httpx2.get(f"{phoenix}/v1/projects/default/spans").json()["data"]
        return len(found) == 1 + len(world.server.seen) + 2 and found

    spans = sorted(eventually(all_spans), key=lambda span: (bool(span["parent_id"]), span["start_time"]))
    root, *children = spans
    assert (root["name"], root["parent_id"]) == ("invoke_agent blueclaw", None)
    assert root["attributes"]["blueclaw.run_id"] == run.summary.run_id
    assert {span["parent_id"] for span in children} == {root["context"]["span_id"]}
    assert [span["span_kind"] for span in spans] == ["AGENT", "LLM", "TOOL", "LLM", "TOOL", "LLM"]

    tools = [span for span in children if span["attributes"]["gen_ai.operation.name"] == "execute_tool"]
    assert [(span["attributes"]["gen_ai.tool.name"], span["status_code"]) for span in tools] == [
        ("file_read", "OK"),
        ("file_read", "ERROR"),
    ]
    chats = [span["attributes"] for span in children if span["name"] == "chat claude-sonnet-4-6"]
    assert [(chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) for chat in chats] == [
        (seen.usage["fresh"] + seen.usage["read"] + seen.usage["written"], seen.usage["output"])
        for seen in world.server.seen
    ]
    private = [GOAL, NOTES, ANSWER, "launch.txt", "missing.txt"]
    assert [words for words in private if words in json.dumps(spans)] == (private if content else [])
    assert world.json("forward")["sent"] == 0

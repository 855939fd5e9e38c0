import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import eventually, started_by_us
from tests.support.model_server import call
from tests.support.serving import free_port

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_server.py")]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "sse", "streamable-http"])
def entry(request, world):
    if request.param == "stdio":
        yield f"mcp:{shlex.join([*SERVER, 'stdio'])}"
        return
    port = free_port()
    with subprocess.Popen(
        [*SERVER, request.param, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(lambda: listening(port))
            yield f"mcp:http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"
        finally:
            server.kill()


def test_each_transport(world, entry):
    world.configure(tools=["files", entry], timeouts={"mcp_call_s": 1, "mcp_connect_s": 30})
    run = world.turn(call("add", a=2, b=3), call("broken"), call("stall"), call("mcp1_file_read"))
    assert [step.status for step in run.steps] == ["success", "error", "error", "success"]
    assert (run.steps[0].output, run.steps[3].output) == ("5", "from the server")
    assert (run.steps[2].error_class, entry in run.steps[2].error) == ("timeout", True)
    assert world.json("trace", "replay", "last", "--exact")["result"] == "MATCH"


def test_schemas_are_put_in_a_form_that_the_apis_take(world):
    world.configure(tools=[f"mcp:{shlex.join([*SERVER, 'stdio'])}"], timeouts={"mcp_connect_s": 30})
    assert world.turn(call("either", url="u")).steps[0].output == "u"
    tools = {tool["name"]: tool for tool in world.server.seen[0].body["tools"]}
    text = {"type": "string"}
    assert tools["either"]["input_schema"] == {"type": "object", "properties": {"path": text, "url": text}}
    assert '"required":["url"]' in tools["either"]["description"]
    assert tools["stall"]["input_schema"] == {"type": "object", "properties": {}}


def test_a_server_gets_only_the_variables_that_its_entry_names(world):
    (world.project / ".env").write_text("COLOUR=teal\n")
    world.configure(tools=[f"mcp:SHADE=$COLOUR {shlex.join([*SERVER, 'stdio'])}"], timeouts={"mcp_connect_s": 30})
    run = world.turn(call("variable", name="SHADE"), call("variable", name="ANTHROPIC_API_KEY"))
    assert [step.output for step in run.steps] == ["teal", "unset"]


def test_servers_that_are_silent_or_absent_are_named_and_the_run_goes_on(world):
    marker = f"600.{os.getpid()}4"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"mcp:http://127.0.0.1:{silent.getsockname()[1]}"
        entries = [f"{url}/mcp", f"{url}/sse", f"mcp:sleep {marker}", "mcp:no-such-program --flag"]
        world.configure(tools=["shell", *entries], timeouts={"mcp_connect_s": 1})
        done = world.cli("run", "Hello")
    assert done.stdout == "Done.\n"
    assert [entry for entry in entries if f"The MCP server {entry} is not available" not in done.stderr] == []
    eventually(lambda: not started_by_us(marker))

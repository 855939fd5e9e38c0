import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import eventually, started_by_us
from tests.support.model_server import call
from tests.support.odd_mcp_server import PIXEL, Remote
from tests.support.serving import free_port

SERVER = [sys.executable, str(Path(__file__).parents[2] / "support" / "mcp_server.py")]
ODD_SERVER = [sys.executable, str(Path(__file__).parents[2] / "support" / "odd_mcp_server.py")]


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
    if entry.endswith("stdio"):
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
        world.configure(tools=["shell", *entries], timeouts={"mcp_connect_s": 0.5})
        done = world.cli("run", "Hello")
    assert done.stdout == "Done.\n"
    assert [entry for entry in entries if f"The MCP server {entry} is not available" not in done.stderr] == []
    eventually(lambda: not started_by_us(marker))


def test_an_old_server_with_a_repeating_cursor_structured_content_and_images(world):
    os.environ["NODE_EXTRA_CA_CERTS"] = "/company.pem"
    world.configure(tools=[f"mcp:{shlex.join(ODD_SERVER)}"], timeouts={"mcp_connect_s": 30})
    both, picture, variables = world.turn(call("both"), call("picture"), call("variables")).steps
    assert (both.output, picture.images[0].media_type) == ('Found 1\n{"rows":[7]}', "image/gif")
    assert world.server.seen[-1].results[1][1]["source"]["data"] == PIXEL
    assert json.loads(variables.output)["NODE_EXTRA_CA_CERTS"] == "/company.pem"


def test_a_dead_process_is_started_again_but_no_call_is_repeated(world):
    world.configure(tools=[f"mcp:{shlex.join(ODD_SERVER)}"], timeouts={"mcp_connect_s": 30})
    chat = world.assemble()
    first, crash, second = world.turn(call("pid"), call("crash"), call("pid"), on=chat).steps
    assert (crash.error_class, second.status, first.output != second.output) == ("network", "success", True)
    os.kill(int(second.output), signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(int(second.output)))
    assert world.turn(call("pid"), on=chat).steps[0].status == "success"


def test_a_remote_server_gets_its_token_and_a_new_session(world):
    with Remote() as remote:
        (world.project / ".env").write_text("WORD=open-sesame\n")
        entries = [
            f"mcp:Authorization='Bearer $WORD' {remote.url}",
            f"mcp:{remote.url}",
            f"mcp:X-Key=$UNSET {remote.url}",
        ]
        world.configure(tools=entries, timeouts={"mcp_connect_s": 30})
        warned = []
        chat = world.assemble(warn=warned.append)
        for remote.expired_status in (404, 404, 400):
            assert world.turn(call("pid"), on=chat).steps[0].status == "success"
            remote.session += 1
        chat.close()
        remote.shutdown()
    assert "wants a token (HTTP 401)" in warned[0] and "Start the server" not in warned[0]
    assert "UNSET is not set" in warned[1]


def test_a_projects_mcp_json_is_used_once_trusted(world):
    server = {
        "command": ODD_SERVER[0],
        "args": ["${SCRIPT:-" + ODD_SERVER[1] + "}"],
        "env": {"A": "${LANG}", "B": "pa$HOME"},
    }
    (world.project / ".mcp.json").write_text(json.dumps({"mcpServers": {"odd": server}}), "utf-8-sig")
    variables = json.loads(world.turn(call("variables")).steps[0].output)
    assert (variables["A"], variables["B"]) == ("C.UTF-8", "pa$HOME")
    del os.environ["BLUECLAW_TRUST"]
    assert "There is no tool" in world.turn(call("variables")).steps[0].error
    (world.project / ".mcp.json").write_text("{oops")
    assert ".mcp.json" in world.turn(call("variables")).notes[0].message

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from blueclaw.config.schema import Config
from blueclaw.config.settings import read_config
from tests.support.model_server import sh


@pytest.fixture
def ollama(world):
    class Api(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer({"models": [{"name": "talker:latest", "size": 9}, {"name": "doer:8b", "size": 5}]})

        def do_POST(self):
            asked = self.rfile.read(int(self.headers["content-length"]))
            self.answer({"capabilities": ["completion", *["tools"] * (b"doer" in asked)]})

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        os.environ["OLLAMA_HOST"] = f"127.0.0.1:{server.server_port}"
        for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY"):
            del os.environ[name]
        yield
        server.shutdown()


def test_the_demo_needs_no_key_and_is_really_recorded(world):
    del os.environ["ANTHROPIC_API_KEY"]
    done = world.cli("demo")
    run = world.json("trace", "show", "last")
    assert "script plays the model" in done.stderr and run["run_id"] in done.stdout
    assert (run["kind"], run["total_cost"], world.server.seen) == ("demo", 0, [])
    assert [step["status"] for step in run["steps"]] == ["error", "success", "error", "success", "success"]
    for suggestion in re.findall(r"^  blueclaw ((?:trace(?! ui)|test) .*?)  ", done.stdout, re.M):
        world.cli(*suggestion.split())


def test_undo_passes_over_the_demo(world):
    world.turn(sh("touch mine"))
    world.cli("demo")
    assert "which is gone" in world.cli("undo", "last", status=2).stderr
    assert world.json("undo", "-y")["files"] == {"mine": "remove"}


def test_init_keeps_the_key_out_of_a_repository(world):
    del os.environ["ANTHROPIC_API_KEY"], os.environ["OPENAI_API_KEY"]
    subprocess.run(["git", "init", "-q", world.project], check=True)
    assert "blueclaw/.env, then" in world.cli("init").stderr


def test_init_writes_the_defaults_and_overwrites_nothing(world):
    world.workspace.rmdir()
    world.cli("init")
    path = world.project / "blueclaw.yaml"
    assert (read_config(world.project), world.workspace.is_dir()) == (Config(), True)
    path.write_text(re.sub(r"(?m)^( *)# (?=[a-z_]+: )", r"\1", path.read_text()))
    assert read_config(world.project).model.effort == "medium"
    before = path.read_text()
    world.cli("init")
    assert path.read_text() == before


def test_init_offers_a_local_model_that_can_call_tools(world, ollama):
    assert "doer:8b" in world.cli("init", input="y\n").stderr
    assert str(read_config(world.project).model.name) == "ollama/doer:8b"
    world.cli("doctor")


def test_doctor_gives_a_fix_for_each_problem(world, ollama):
    world.configure(
        model={"fallback": ["ollama/talker", "ollama/absent"]}, tools=["mcp:no-such-program"], sandbox={"kind": "none"}
    )
    world.data.mkdir()
    (world.data / "store.db").write_text("notes " * 100)
    problems = [finding for finding in world.json("doctor", status=1) if not finding["ok"]]
    assert [problem["check"] for problem in problems] == ["keys", "model", "model", "sandbox", "mcp", "store"]
    assert all(problem["fix"] for problem in problems)
    world.configure(modle={})
    assert "Did you mean 'model'" in world.json("doctor", status=2)[0]["detail"]

"""Every test gets its own home, project, workspace, store and model server, and no real key."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from blueclaw.agent.assemble import Assembly, Options
from blueclaw.agent.stop import Stop
from blueclaw.checks.judge import judge
from blueclaw.config.agent import ModelName
from blueclaw.config.settings import load_settings
from blueclaw.store import prices, rules
from blueclaw.store.codec import unpacked
from blueclaw.store.store import Store
from tests.support.helpers import BLUECLAW, KEY
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres, programs
from tests.support.terminal import Terminal

EVERYTHING_IS_INSTALLED = bool(os.environ.get("BLUECLAW_TEST_EVERYTHING"))
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class World:
    def __init__(self, root, server, closing):
        self.root, self.server, self._closing = root, server, closing
        self.home, self.project, self.data = root / "home", root / "my project", root / "data"
        self.workspace = self.home / "blueclaw" / "workspace"
        for folder in (self.project, self.workspace):
            folder.mkdir(parents=True)

    def configure(self, **config):
        (self.project / "blueclaw.yaml").write_text(json.dumps(config))

    def store(self):
        return self._closing.enter_context(Store(self.data, url=os.environ.get("BLUECLAW_STORE"), judge=judge))

    def add(self, *runs, **options):
        """Stores lists of events as runs, and returns their ids."""
        return list(self.store().append({os.urandom(8).hex(): events for events in runs}, **options).values())

    def assemble(self, model=None, workspace=None, **options):
        loaded = load_settings()
        store = self.store()
        store.redactor = loaded.redactor()
        rules.save(store.db, str(self.project), loaded.config.audit)
        prices.save(store.db, str(self.project), loaded.config.prices)
        name = ModelName.parse(model) if model else loaded.config.model.name
        options = Options(model=name, workspace=workspace or self.workspace, **options)
        return self._closing.enter_context(Assembly(loaded, store, options))

    def turn(self, *replies, prompt="Do it.", on=None, stop=None, **options):
        """Runs one turn in this process on scripted replies, and returns its record."""
        if replies:
            self.server.play(*replies)
        assembly = on or self.assemble(**options)
        return assembly.store.run(assembly.agent.turn(prompt, stop or Stop()).run_id, messages=True)

    def cli(self, *arguments, status=0, input="", cwd=None, **variables):
        done = subprocess.run(
            [*BLUECLAW, *map(str, arguments)],
            cwd=cwd or self.project,
            env={**os.environ, **variables},
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert "This is a fault in blueclaw" not in done.stderr, Path(
            done.stderr.split(" is in ")[-1].strip()
        ).read_text()
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def spawn(self, *arguments, cwd=None, **variables):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*BLUECLAW, *map(str, arguments)], cwd=cwd or self.project, env=os.environ | variables, text=True, **pipes
        )
        self._closing.enter_context(process)
        self._closing.callback(process.kill)
        return process

    def terminal(self, *arguments, **variables):
        terminal = Terminal([*BLUECLAW, *map(str, arguments)], self.project, {**os.environ, **variables})
        self._closing.callback(terminal.child.close, force=True)
        return terminal

    def stored_bytes(self):
        """The store's files as they are, and every body in it unpacked."""
        bodies = self.store().db.rows("SELECT body FROM events UNION ALL SELECT body FROM messages")
        files = subprocess.run(
            ["cat", os.devnull, *self.data.glob("store.db*")], capture_output=True, check=True
        ).stdout
        return files + b"".join(unpacked(body) for (body,) in bodies)


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.close()
    assert server.refused == []


@pytest.fixture(scope="session")
def postgres():
    if not (programs() and find_spec("psycopg")):
        pytest.skip("PostgreSQL is not installed, so its half of the store's tests does not run")
    with closing(Postgres("fsync=off")) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request, world):
    """Runs a test once on each store."""
    is_shared = request.param == "postgres"
    os.environ["BLUECLAW_STORE"] = request.getfixturevalue("postgres").empty_store() if is_shared else ""


@pytest.fixture
def team(world, postgres):
    """The address of the new PostgreSQL store that the world uses."""
    os.environ["BLUECLAW_STORE"] = postgres.empty_store()
    return os.environ["BLUECLAW_STORE"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is meant to be installed, a test that skips for want of a program has failed."""
    report = yield
    if report.skipped and EVERYTHING_IS_INSTALLED and "not installed" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture
def world(tmp_path, server, monkeypatch):
    original = dict(os.environ)
    with ExitStack() as stack:
        world = World(Path(os.path.realpath(tmp_path)), server, stack)
        os.environ.clear()
        os.environ.update(
            {name: value for name, value in original.items() if name.startswith(("PYTEST_", "BLUECLAW_TEST_"))},
            PATH=os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", os.defpath]),
            LANG="C.UTF-8",
            TERM="xterm-256color",
            HOME=str(world.home),
            CLAUDE_CONFIG_DIR=str(world.home / ".claude"),
            BLUECLAW_HOME=str(world.data),
            BLUECLAW_TRUST="1",
            ANTHROPIC_API_KEY=KEY,
            ANTHROPIC_BASE_URL=server.url,
            OPENAI_API_KEY=KEY,
            OPENAI_BASE_URL=f"{server.url}/v1",
            OLLAMA_HOST=server.url,
        )
        monkeypatch.chdir(world.project)
        yield world
    os.environ.clear()
    os.environ.update(original)

import subprocess

import pytest

from blueclaw.config.glance import GlanceConfig
from blueclaw.glance.conversations import Glance
from blueclaw.glance.hook_settings import installations
from tests.support.agents import StandIn, sleeper
from tests.support.tmux import private_tmux


class Desk:
    """Someone's running agents."""

    def __init__(self, world):
        self.world, self.claude, self.processes = world, world.home / ".claude", {}
        self.spool = world.data / "glance/spool"
        self.store = world.store()

    def process(self, *command, **options):
        process = subprocess.Popen(command or sleeper(self.world.root), **options)
        self.processes[process.pid] = process
        return process.pid

    def kill(self, pid):
        self.processes[pid].kill()
        self.processes[pid].wait()

    def agent(self, pid=None, **options):
        return StandIn(self.claude, self.world.data, pid or self.process(), **options)

    def in_tmux(self, tmux, session, **options):
        pane = tmux.window(session, *sleeper(self.world.root))
        return pane, self.agent(int(tmux.ask(pane, "pane_pid")), **options)

    def installation(self, agent="claude-code", home=None):
        return next(installations(home or self.world.data, False, (agent,)))

    def install(self, guard=False):
        return self.installation().install(guard)

    def glance(self, **config):
        return Glance(self.store, GlanceConfig(**config), self.world.data)

    def look(self, **config):
        """As a new command would."""
        return self.glance(**config).sessions()

    def only(self, **config):
        (session,) = self.look(**config)
        return session


@pytest.fixture
def desk(world):
    desk = Desk(world)
    yield desk
    for pid in desk.processes:
        desk.kill(pid)


@pytest.fixture
def tmux(world):
    with private_tmux() as tmux:
        yield tmux

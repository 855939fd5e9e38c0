"""/proc and psutil, which is the whole path on macOS, give the same answers."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from blueclaw import processes
from tests.support.agents import sleeper
from tests.support.helpers import eventually
from tests.support.terminal import Terminal


@pytest.fixture(params=["proc", "psutil"], autouse=True)
def either_way(request, monkeypatch):
    if request.param == "proc" and not processes.USE_PROC:
        pytest.skip("this system has no /proc")
    monkeypatch.setattr(processes, "USE_PROC", request.param == "proc")


def test_a_process_from_its_start_to_its_end(desk):
    pid = desk.process()
    found = processes.find(pid)
    assert abs(found.started / 1e6 - time.time()) < 5 and not found.suspended
    os.kill(pid, signal.SIGSTOP)
    assert eventually(lambda: processes.find(pid).suspended) and processes.find(pid).birth == found.birth
    os.kill(pid, signal.SIGKILL)  # a zombie, until it is waited for
    eventually(lambda: processes.find(pid) is None)
    desk.kill(pid)
    for gone in (pid, 10**12):
        assert processes.find(gone) is None and processes.terminal_of(gone) == processes.Terminal()
        assert not (processes.descendants(gone) or processes.open_files(gone) or processes.working_folder(gone))
        assert not any(processes.arguments(gone))


def test_what_a_process_runs_and_holds(world, desk):
    with (world.root / "held").open("w") as held:
        pid = desk.process(*sleeper(world.root, "toy-linux-x64"), stdout=held, cwd=world.project)
    assert pid in [process.pid for process in processes.running("toy")]
    assert pid not in [process.pid for process in processes.running("to")]
    assert processes.arguments(pid) == sleeper(world.root, "toy-linux-x64")
    assert str(world.root / "held") in processes.open_files(pid)
    assert processes.working_folder(pid) == str(world.project)


def test_a_script_is_known_by_its_own_name(world, desk):
    (world.root / "node").symlink_to(shutil.which("sh"))
    (world.root / "toy.js").write_text("read line")
    pid = desk.process(world.root / "node", "-e", world.root / "toy.js", stdin=subprocess.PIPE)
    assert pid in [process.pid for process in processes.running("toy")]
    desk.processes[pid].stdin.close()


def test_children_at_any_depth(desk):
    pid = desk.process("sh", "-c", "sh -c 'cat - /dev/null; :'; :", stdin=subprocess.PIPE)
    eventually(lambda: "cat - /dev/null" in [child.command for child in processes.children_of(pid)])
    assert len(processes.descendants(pid)) == 2
    desk.processes[pid].stdin.close()


def test_only_the_terminals_variables_are_kept(world):
    terminal = Terminal(["sleep", "60"], world.project, {**os.environ, "TMUX_PANE": "%7", "TOKEN": "secret"})
    found = eventually(lambda: (each := processes.terminal_of(terminal.child.pid)).variables and each)
    assert (found.tty[:9], found.variables) == ("/dev/pts/", {"TMUX_PANE": "%7"})
    terminal.child.close(force=True)


def test_the_glance_follows_a_process_to_its_death(desk):
    desk.install()
    agent, glance = desk.agent().hook("UserPromptSubmit").register("busy"), desk.glance()
    assert [session.state for session in glance.sessions()] == ["working"]
    desk.kill(agent.pid)
    assert [session.state for session in glance.sessions()] == ["dead"]

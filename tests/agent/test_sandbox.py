"""Each sandbox that works on this machine, held to the same promises."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from blueclaw.agent.sandbox import landlock, system_calls
from blueclaw.agent.sandbox.policy import base_policy, with_guards
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.sandbox.seatbelt import seatbelt_command
from blueclaw.agent.workspace import Workspace
from blueclaw.app.diagnose import sandbox as diagnose
from blueclaw.config.schema import SandboxConfig
from blueclaw.config.settings import load_settings
from tests.support.helpers import BLUECLAW, KEY, PEAK_MEMORY, QUICK_MODEL, eventually, started_by_us
from tests.support.model_server import Say, call, sh

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="a facility of Linux")


@pytest.fixture(params=["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"])
def kind(request, world):
    with closing(Sandbox(Workspace(world.workspace, world.project, world.data), SandboxConfig(request.param))) as probe:
        if probe.launcher.name != request.param:
            assert not os.environ.get("BLUECLAW_TEST_EVERYTHING") or request.param == "landlock", probe.problems
            pytest.skip(f"{request.param} cannot start here: {probe.problems}")
    world.configure(sandbox={"kind": request.param})
    return request.param


def outcomes(world, *commands, **options):
    run = world.turn(*map(sh, commands), **options)
    return {command: (step.status, step.output) for command, step in zip(commands, run.steps, strict=True)}


def succeeded(world, *commands, **options):
    return [command for command, (status, _) in outcomes(world, *commands, **options).items() if status == "success"]


def test_ordinary_commands_just_run(world, kind):
    (world.home / ".gitconfig").write_text("[user]\nname = A Developer\nemail = dev@example.com\n")
    commands = [
        "mkdir build && rm -rf build",
        "echo sudo",
        "printf '#!/bin/sh\\necho hi' > s && chmod +x s && ./s && touch -d 2020-01-01 s && cp -p s t",
        'echo kept > "$TMPDIR/note"',
        'grep kept "$TMPDIR/note"',
        "python3 -c 'import ssl, sqlite3'",
        "git init -q . && git add . && git commit -qm first",
        "git config user.name Other && git log --format=%an | grep 'A Developer'",
        "yes | head -1",
        "cat <(echo hi)",
        "cat",
    ]
    results = outcomes(world, *commands)
    assert {command: result for command, result in results.items() if result[0] != "success"} == {}
    assert results["yes | head -1"][1] == "y\n"
    assert world.store().run("last").steps[0].sandbox == kind


UNDER_A_TIMER = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(150):
    os.mkdir("d"), os.chmod("d", 0o700), os.rename("d", "e"), os.rmdir("e")
signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
signal.setitimer(signal.ITIMER_REAL, 0.05)
os.mkfifo("pipe"), open("pipe", "w")
"""
AS_A_DEBUGGER = "import ctypes; raise SystemExit(ctypes.CDLL(None).ptrace(0, 0, 0, 0))"


@linux_only
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="calls are started again only there")
def test_a_signal_fails_no_write_but_ends_the_wait_for_a_pipe_and_debuggers_work(world, kind):
    commands = [f"python3 -S -c {shlex.quote(code)}" for code in (UNDER_A_TIMER, AS_A_DEBUGGER)]
    assert outcomes(world, *commands) == dict.fromkeys(commands, ("success", ""))


def test_the_users_other_files_are_out_of_reach(world, kind):
    private = world.home / "private.txt"
    private.write_text("private")
    private.chmod(0o600)
    (world.project / ".env").write_text("A=private")
    before = private.stat()
    attempts = [
        f"cat {private}",
        f"cat '{world.project}/.env'",
        f"cat {world.data}/store.db",
        f"echo x > {world.home}/new",
        f"echo x >> {private}",
        f"chmod 777 {private}",
        f"touch -d 2001-01-01 {private}",
        f"ln -s {private} link && cat link",
        "chmod 777 link",
        f"ln {private} hard",
        f"rm {private}",
        f"env | grep {KEY}",
        f"cat /proc/{os.getpid()}/environ | grep -a PATH",
    ]
    assert succeeded(world, *attempts) == []
    assert (private.stat().st_mode, private.stat().st_mtime, private.read_text()) == (
        before.st_mode,
        before.st_mtime,
        "private",
    )


def test_the_network_needs_approval(world, kind):
    reach = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {world.server.server_port}), 2)\""
    replies = (sh(reach), sh(reach, network=True), sh(reach))
    assert [step.status for step in world.turn(*replies).steps] == ["error", "denied", "error"]
    assert [step.status for step in world.turn(*replies, allow=("network",)).steps] == ["error", "success", "error"]


def test_a_unix_socket_outside_is_out_of_reach(world, kind, monkeypatch):
    monkeypatch.chdir(world.home)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("s")
        monkeypatch.chdir(world.project)
        listener.listen()
        assert succeeded(world, "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('../../s')\"") == []


def python(code):
    return f"python3 -S -c {shlex.quote(f'import ctypes, os, socket; libc = ctypes.CDLL(None); {code}')}"


def test_a_pair_of_sockets_cannot_address_one_outside(world, kind, monkeypatch):
    monkeypatch.chdir(world.home)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("s")
        monkeypatch.chdir(world.project)
        inside = python("a, b = socket.socketpair(); a.send(b'x'); assert b.recv(1)")
        outside = python("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '../../s')")
        assert succeeded(world, inside, outside) == [inside]


@linux_only
def test_the_network_brings_no_abstract_sockets_with_it(world, kind):
    if landlock.version() < landlock.FIRST_WITH_SCOPES:
        pytest.skip("needs Linux 6.12")
    name = f"\0blueclaw-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        listener.listen()
        commands = ["yes | head -1", python(f"socket.socket(socket.AF_UNIX).connect({name!r})")]
        piped, reach = world.turn(*(sh(command, network=True) for command in commands), allow=("network",)).steps
    assert (piped.output, "PermissionError" in reach.output) == ("y\n", True)


@linux_only
def test_keyrings_and_the_users_shared_memory_are_out_of_reach(world, kind):
    keyctl = system_calls.NUMBERS["keyctl"]
    segment = system_calls.libc.shmget(0, 4096, 0o600)
    assert segment >= 0
    try:
        own_keyring, attach = f"libc.syscall({keyctl}, 0, -2, 1) > 0", f"libc.shmat({segment}, None, 0) != -1"
        assert succeeded(world, python(f"assert {own_keyring}"), python(f"assert {attach}")) == []
    finally:
        system_calls.libc.shmctl(segment, 0, None)


@linux_only
def test_copies_keep_their_modes_where_attributes_cannot_be_set(world, kind):
    copy = "touch a && chmod 750 a && cp -a a b && sed -i s/x/y/ b && install -m 750 b c && " + python(
        "import shutil; shutil.copy2('c', 'd')"
    )
    label = python("os.setxattr('a', 'user.label', b'x')")
    done = outcomes(world, f"{copy} && stat -c %a b d", label)
    assert next(iter(done.values())) == ("success", "750\n750\n")
    assert kind != "landlock" or "not supported" in done[label][1]


def test_config_grants_more(world, kind):
    for name in ("docs", "out"):
        (world.home / name).mkdir()
    (world.home / "docs" / "a").write_text("a")
    os.environ["SHARED"] = "yes"
    world.configure(sandbox={"kind": kind, "read": ["~/docs"], "write": ["~/out"], "env": ["SHARED"]})
    allowed = [f"cat {world.home}/docs/a", f"touch {world.home}/out/b", '[ "$SHARED" = yes ]']
    assert succeeded(world, *allowed, f"touch {world.home}/docs/b") == allowed


def test_the_project_as_workspace_keeps_its_secrets_and_controls(world, kind):
    subprocess.run(["git", "init", "-q"], cwd=world.project, check=True)
    (world.project / ".env").write_text("A=private\n")
    config = (world.project / "blueclaw.yaml").read_text()
    chat = world.assemble(workspace=world.project)
    if world.turn(sh("true"), on=chat).steps[0].status == "denied":
        pytest.skip("Landlock cannot guard files here, so every command needs approval")
    attempts = [
        "grep private .env",
        "echo x > .env",
        "mv .env shown",
        "ln .env hard",
        "echo x >> blueclaw.yaml",
        "rm blueclaw.yaml",
        "echo x > .git/hooks/pre-commit",
        "mv .git/hooks .git/old",
        "mv .git moved",
        "git config core.hooksPath mine",
    ]
    commit = "echo a > a && git add -A && git -c user.name=a -c user.email=a@b commit -qm a"
    assert succeeded(world, *attempts, commit, on=chat) == [commit]
    (world.project / "saved").write_text("A=private\n")
    (world.project / "saved").replace(world.project / ".env")  # as an editor saves
    assert succeeded(world, "grep private .env", on=chat) == []
    writes = [
        call("file_write", path=path, content="x")
        for path in ("blueclaw.yaml", ".git/hooks/x", ".git/commondir", ".ENV")
    ]
    run = world.turn(call("file_read", path=".env"), *writes, on=chat)
    assert [step.error_class for step in run.steps] == ["sandbox"] * 5
    assert (world.project / "blueclaw.yaml").read_text() == config


def test_the_agent_cannot_create_the_projects_config(world):
    run = world.turn(sh("echo 'limits: {}' > blueclaw.yaml"), workspace=world.project, allow=("unsandboxed",))
    assert run.steps[0].error_class == "sandbox"
    assert not (world.project / "blueclaw.yaml").exists()


def test_a_command_cannot_point_git_at_another_config(world):
    subprocess.run(["git", "init", "-q"], cwd=world.workspace, check=True)
    assert world.turn(sh("echo ../mine > .git/commondir")).steps[0].error_class == "sandbox"
    assert not (world.workspace / ".git/commondir").exists()


def test_hooks_in_a_new_repository_and_nested_env_files_are_guarded_too(world, kind):
    (world.project / "api").mkdir()
    (world.project / "api" / ".env").write_text("A=private")
    attempts = ("grep private api/.env", "git init -q && echo x > .git/hooks/pre-commit")
    assert succeeded(world, *attempts, workspace=world.project) == []
    assert not (world.project / ".git/hooks/pre-commit").exists()


def test_a_store_inside_the_workspace_is_hidden(world, kind):
    assert succeeded(world, "cat data/store.db", "echo x > data/x", "mv data elsewhere", workspace=world.root) == []
    assert world.turn(call("file_read", path="data/store.db"), workspace=world.root).steps[0].error_class == "sandbox"


def test_one_command_leaves_nothing_for_the_next(world, kind):
    long = "x" * 200_000
    commands = [
        "mkdir d; cd d; export A=1; f() { :; }; exit 3",
        "pwd; echo ${A-unset} $#; f",
        "kill -9 $$",
        "echo 'it'\\''s\nhere' \\\n more",
        "echo 'open",
        f"echo {long} | wc -c",
        "printf '\\0007\\n' >&2",
    ]
    steps = world.turn(*map(sh, commands)).steps
    assert [step.exit_code for step in steps] == [3, 127, 137, 0, 2, 0, 0]
    assert steps[1].output.startswith(f"{world.workspace}\nunset 0\n")
    assert [steps[3].output, steps[5].output.strip(), steps[6].output] == ["it's\nhere more\n", "200001", "\x007\n"]


def test_nothing_outlives_its_command(world, kind):
    marker = f"600.{os.getpid()}2"
    assert succeeded(world, f"setsid sleep {marker} & sleep {marker} & echo started")
    eventually(lambda: not started_by_us(marker))


def test_commands_die_with_blueclaw_and_the_run_reads_crashed(world, kind):
    marker = f"600.{os.getpid()}3"
    world.server.play(sh("echo first"), sh(f"setsid sleep {marker} & sleep {marker}"))
    process = world.spawn("run", "-m", QUICK_MODEL, "Go")
    eventually(lambda: len(started_by_us(marker)) == 2)
    assert world.json("trace", "list")[0]["status"] == "running"
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    run = world.json("trace", "show", "last")
    assert (run["status"], [step["status"] for step in run["steps"]]) == ("crashed", ["success", "interrupted"])
    assert world.json("trace", "list")[0]["status"] == "crashed"
    world.server.play(Say("Back."))
    assert world.cli("run", "--continue", "Go on").stdout == "Back.\n"
    assert "not known whether" in world.server.turns[-1].results[1]


def test_without_a_sandbox_every_command_needs_approval(world):
    world.configure(sandbox={"kind": "none"})
    assert world.turn(sh("echo hi")).steps[0].status == "denied"
    step = world.turn(sh(f"env | grep -c {KEY}; echo hi"), allow=("unsandboxed",)).steps[0]
    assert (step.output, step.sandbox) == ("0\nhi\n", "none")


def test_a_gigabyte_of_output_needs_little_memory(world):
    world.server.play(sh("echo first; yes 0123456789 | head -c 1000000000; echo last"))
    done = subprocess.run(
        [sys.executable, "-c", PEAK_MEMORY, *BLUECLAW, "run", "Go"],
        input="",
        capture_output=True,
        text=True,
        check=True,
    )
    assert int(done.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024) < 200e6
    step = world.store().run("last").steps[0]
    assert step.output.startswith("first\n") and step.output.endswith("last\n")
    assert len(step.output) < 4_000_100 and step.dropped_bytes > 995_000_000


@linux_only
def test_doctor_names_apparmor_where_that_stops_bubblewrap(world, monkeypatch):
    (world.root / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1")
    (world.root / "bwrap").chmod(0o755)
    (world.root / "switch").write_text("1\n")
    monkeypatch.setattr(diagnose, "APPARMOR_SWITCH", world.root / "switch")
    os.environ["PATH"] = f"{world.root}:{os.environ['PATH']}"
    world.configure(sandbox={"kind": "bubblewrap"})
    (found,) = diagnose.check_sandbox(load_settings())
    assert (found.ok, "uid map" in found.detail, "apparmor_parser" in found.fix) == (False, True, True)


def test_the_seatbelt_profile_is_balanced_and_gets_each_path_as_a_parameter(world):
    (world.project / ".env").touch()
    with closing(Workspace(world.project, world.project, world.data)) as workspace:
        policy = with_guards(base_policy(workspace, SandboxConfig(), world.root / "temp"), workspace, read_only=False)
    _, _, profile, *words = seatbelt_command(policy)
    parameters = dict(word.split("=", 1) for word in words[1::2])
    assert profile.count("(") == profile.count(")") and str(world.project) not in profile
    assert set(re.findall(r'\(param "(\w+)"', profile)) == parameters.keys()
    (hidden,) = [name for name, path in parameters.items() if path == str(world.project / ".env")]
    assert f'(deny file-read-data file-write* (subpath (param "{hidden}")))' in profile

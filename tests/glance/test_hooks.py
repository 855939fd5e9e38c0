import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blueclaw.errors import UsageError
from blueclaw.glance import hook_settings
from blueclaw.glance.settings_file import backup_of
from blueclaw.sources.claude_code.hooks import EVENTS
from tests.support.agents import run_hook
from tests.support.helpers import eventually

THEIRS = {
    "model": "opus",
    "env": {"GREETING": "grüß dich"},
    "hooks": {"Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "say done"}]}], "Setup": []},
}
SECRET = "sk-ant-" + "a1B2" * 10
SHELLS = [shell for shell in ("sh", "bash") if shutil.which(shell)]


@pytest.fixture
def settings(desk):
    desk.claude.mkdir()
    return desk.claude / "settings.json"


@pytest.mark.parametrize(
    "original",
    [
        None,
        b"",
        b"{}",
        b'{"hooks": {}}',
        b'{"hooks": {"Stop": []}}',
        json.dumps(THEIRS).encode(),
        b"\xef\xbb\xbf" + json.dumps(THEIRS, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode(),
    ],
)
def test_twice_is_once_and_uninstall_restores_every_byte(desk, settings, original):
    if original is not None:
        settings.write_bytes(original)
    assert desk.install()
    once = settings.read_bytes()
    assert not desk.install() and settings.read_bytes() == once
    assert set(desk.installation().status().events) == set(EVENTS)
    assert desk.installation().uninstall() and not desk.installation().uninstall()
    assert [path.read_bytes() for path in settings.parent.iterdir()] == [original] * (original is not None)


def test_it_keeps_a_link_its_mode_and_what_is_added_later(world, settings):
    real = world.home / "dotfiles.json"
    real.write_text(json.dumps(THEIRS))
    real.chmod(0o640)
    settings.symlink_to(real)
    assert "before-blueclaw" in world.cli("hooks", "install").stderr
    assert json.loads(backup_of(settings).read_text()) == THEIRS
    assert world.json("hooks", "status")["installed"]

    edited, added = json.loads(real.read_text()), {"type": "command", "command": "lint"}
    assert edited["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0] and edited["env"] == THEIRS["env"]
    edited["hooks"]["PreToolUse"][0]["hooks"].append(added)
    real.write_text(json.dumps(edited | {"theme": "dark"}))
    world.cli("hooks", "uninstall")
    hooks = THEIRS["hooks"] | {"PreToolUse": [{"hooks": [added]}]}
    assert json.loads(real.read_text()) == THEIRS | {"hooks": hooks, "theme": "dark"}
    assert settings.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "// mine\n{}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"a": 1, "a": 2}']
)
def test_a_file_that_does_not_parse_is_left_alone(desk, settings, text):
    settings.write_text(text)
    for action in (desk.install, desk.installation().uninstall):
        with pytest.raises(UsageError, match="left as it is"):
            action()
    assert [path.read_text() for path in settings.parent.iterdir()] == [text]


def test_project_uses_the_local_file_and_status_sees_a_moved_home(world):
    world.cli("hooks", "install", "--project")
    assert [path.name for path in (world.project / ".claude").iterdir()] == ["settings.local.json"]
    assert not world.json("hooks", "status")["installed"]
    moved = {"BLUECLAW_HOME": str(world.root / "moved")}
    assert "hooks install --project" in world.cli("hooks", "status", "--project", status=1, **moved).stdout
    world.cli("hooks", "install", "--project", **moved)
    assert (world.project / ".claude/settings.local.json").read_text().count("# blueclaw") == len(EVENTS)


def test_an_old_claude_code_gets_no_event_that_would_void_its_settings(world, desk, settings, monkeypatch):
    program = world.root / "claude"
    program.write_text("#!/bin/sh\necho '2.0.30 (Claude Code)'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{world.root}:{os.environ['PATH']}")
    desk.install()
    events = set(json.loads(settings.read_text())["hooks"])
    assert {"Stop", "Notification"} < events and not events & {"PermissionRequest", "StopFailure", "Interrupt"}
    program.write_text("#!/bin/sh\necho '2.1.358 (Claude Code)'")
    assert "Interrupt" in desk.installation().status().missing


@pytest.mark.parametrize("shell", SHELLS)
def test_the_hook_is_harmless_whatever_is_wrong(world, desk, shell):
    home, large = world.root / "it's $(odd)", b"x" * 1_000_000
    desk.installation(home=home).install(guard=False)
    run_hook(home, large, shell)
    assert [0 < path.stat().st_size < 11_000 for path in (home / "glance/spool").iterdir()] == [True]
    run_hook(home, large, shell, before="ulimit -f 0; ")  # as on a full disk
    (home / "glance/hook.sh").write_text("if then (")
    run_hook(home, large, shell)
    desk.installation(home=home).install(guard=False)
    shutil.rmtree(home / "glance/spool")
    run_hook(home, large, shell)
    shutil.rmtree(home)
    run_hook(home, large, shell)
    assert not home.exists() and not list(world.project.iterdir())


def test_events_are_private_redacted_and_deleted_once_read(world, desk):
    desk.install()
    agent = desk.agent()
    payload = agent.payload("PermissionRequest", tool_name="Bash", tool_input={"command": f"deploy \ud800 {SECRET}"})
    run_hook(world.data, payload, CLAUDE_PID=str(agent.pid), CLAUDE_CODE_MESSAGING_TOKEN="not-to-be-kept")
    (file,) = desk.spool.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (file, desk.spool)] == [0o600, 0o700]
    assert b"not-to-be-kept" not in file.read_bytes()
    assert desk.only().subject == desk.only().subject == "deploy ? [REDACTED:api_key]"
    assert not list(desk.spool.iterdir())
    assert not any(SECRET.encode() in path.read_bytes() for path in world.data.rglob("*") if path.is_file())


@pytest.mark.parametrize("size", [7000, 9000, 11_000, 2_000_000])
def test_a_long_event_keeps_what_matters(desk, size):
    desk.install()
    agent, path = desk.agent(), {"file_path": "/code/big.json"}
    content = '{"tool_use_id":"other","é":[1,"\\"]},\n' * (size // 50)
    agent.hook("PreToolUse", tool_name="Write", tool_input=path | {"content": content}, tool_use_id="t1")
    agent.hook("PermissionRequest", tool_name="Write", tool_input=path | {"content": content})
    assert (desk.only().state, desk.only().tool, desk.only().subject) == ("blocked", "Write", "/code/big.json")
    response = [{"line": line, "agent_id": "inner"} for line in content.split("\n")]
    agent.hook("PostToolUse", tool_name="Write", tool_input=path, tool_response=response, tool_use_id="t1")
    assert (desk.only().state, desk.only().tool) == ("working", None)
    agent.hook("Stop", last_assistant_message=content, background_tasks=[{"id": "a1", "type": "subagent"}])
    assert desk.only().state == "working"
    agent.hook("Stop", last_assistant_message=content, background_tasks=[{"id": "b1", "type": "shell"}])
    assert desk.only().state == "responded"


def test_the_end_of_an_event_survives_a_head_that_reads_ahead(world, desk):
    """As BSD's does."""
    desk.install()
    (world.root / "head").write_text(f'#!/bin/sh\n{shutil.which("head")} "$@"; cat >/dev/null')
    (world.root / "head").chmod(0o755)
    agent = desk.agent().hook("UserPromptSubmit")
    payload = agent.payload("Stop", last_assistant_message="x" * 9000, background_tasks=[{"id": "a1"}])
    run_hook(world.data, payload, PATH=f"{world.root}:{os.defpath}", CLAUDE_PID=str(agent.pid))
    assert (desk.only().state, desk.only().reason) == ("working", "subagent")


def test_parallel_hooks_and_readers_lose_nothing(desk):
    desk.install()
    pid = desk.process()
    agents = [desk.agent(pid) for _ in range(40)]

    def turn(agent):
        agent.hook("UserPromptSubmit").hook("Stop", last_assistant_message=agent.id + " x" * 3000)
        desk.look()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(turn, agents))
    assert {(s.session_id, s.state, s.subject[:36]) for s in desk.look()} == {(a.id, "responded", a.id) for a in agents}


def test_an_unread_spool_stays_bounded_and_keeps_the_quiet_conversation(desk):
    desk.install()
    quiet, busy = desk.agent().hook("PermissionRequest", tool_name="Bash"), desk.agent()
    time.sleep(0.01)
    for number in range(350):
        (desk.spool / f"{busy.pid}.{number}.0").touch()
        (desk.spool / f"{99_000_000 + number}.1.0").touch()  # of processes that are gone
    busy.hook("UserPromptSubmit")
    eventually(lambda: len(os.listdir(desk.spool)) < 100)
    assert {session.session_id: session.state for session in desk.look()} == {quiet.id: "blocked", busy.id: "working"}


def test_an_older_cli_is_known_as_the_hooks_parent(world, desk):
    desk.install()
    agent = desk.agent()
    command = ["sh", "-c", hook_settings.watch_command(world.data)]
    subprocess.run(command, input=agent.payload("Notification", message="Claude needs your permission to use Bash"))
    assert (desk.only().state, desk.only().pid) == ("blocked", os.getpid())


def test_doctor_names_what_it_has_not_seen(world, desk):
    desk.install()
    desk.agent().register("pondering", version="9.0.1").hook("TurnFinished")
    run_hook(world.data, b"no JSON")
    assert desk.only().state == "unknown"
    said = " ".join(finding["detail"] for finding in world.json("doctor", status=1) if finding["check"] == "glance")
    for words in (
        "TurnFinished",
        "pondering",
        "could not be read",
        "9.0.1 is a version that this blueclaw has not seen",
    ):
        assert words in said


def test_an_earlier_releases_script_is_renewed_and_its_files_go(world, desk):
    desk.install()
    folder = world.data / "glance"
    current = (folder / "hook.sh").read_text()
    (folder / "hook.sh").write_text(f"spool={desk.spool}\ncat >/dev/null\n")
    (folder / "tails").mkdir()
    for name in ("tails/0a", "roster", "roster.lock", "counter.lock"):
        (folder / name).write_text("what was said")
    desk.look()
    assert (folder / "hook.sh").read_text() == current
    assert not [name for name in os.listdir(folder) if name.startswith(("tails", "roster", "counter"))]
    (folder / "hook.sh").write_text(current.replace("python=", "python=/gone"))
    assert world.json("hooks", "status")["problem"] is None and (folder / "hook.sh").read_text() == current


def test_a_purge_leaves_no_copy_in_the_glance(world, desk):
    desk.install()
    agent = desk.agent().answer("Plan the walrus deal", "The walrus deal is planned.")
    agent.hook("Stop", last_assistant_message="The walrus deal is planned.")
    assert "walrus" in desk.only().subject
    agent.hook("PreToolUse", tool_name="Bash", tool_use_id="t", tool_input={"command": "echo walrus"})
    world.cli("import")
    world.cli("trace", "purge", agent.id, "--yes")
    kept = [path for path in (world.data / "glance").rglob("*") if path.is_file()]
    assert kept and not [path for path in kept if b"walrus" in path.read_bytes()]

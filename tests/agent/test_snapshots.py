"""What a step is credited with, and that undo gives back exactly what was there."""

import os
import shlex
import signal
import stat
import subprocess
import threading
from contextlib import closing
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blueclaw.agent import watching
from blueclaw.agent.sandbox.temp import remove_tree
from blueclaw.agent.snapshots import files
from blueclaw.app.undo import apply_undo, plan_undo
from blueclaw.config.settings import load_settings
from blueclaw.errors import UsageError
from blueclaw.store import snapshots
from blueclaw.views.changes import changes_shape
from tests.support.helpers import KEY, QUICK_MODEL, eventually, started_by_us
from tests.support.model_server import Say, call, sh


@pytest.fixture(params=["auto", "none"], ids=["reported", "scanned"])
def either_way(request, world):
    """Without a sandbox, as on macOS, nothing reports a command's writes."""
    world.configure(sandbox={"kind": request.param}, allow=["unsandboxed", "wipe"])


def tree(root):
    """Every path's mode and bytes."""
    found = {}
    for path in root.rglob("*"):
        if ".git" not in path.parts:
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (oct(mode), content)
    return found


def undo(world, reference=None, to=None, uncertain_too=True):
    store, loaded = world.store(), load_settings()
    return apply_undo(store, loaded, plan_undo(store, loaded, reference, to, uncertain_too=uncertain_too))


def shell(folder, script):
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)


NAMES = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f", "link", "new/x", "sp ace"])
COMMANDS = st.builds(
    lambda form, first, second: form.format(shlex.quote(first), shlex.quote(second)),
    st.sampled_from(
        [
            *("printf '\\377\\r\\n$RANDOM' >> {0}", "true > {0}", "rm -rf {0}", "mkdir -p {0}", "chmod 750 {0}"),
            *("mv {0} {1}", "mv -T {0} {1}; echo x >> {1}/a", "cp -a {0} {1}", "ln -sfn {0} {1}", "sed -i s/a/b/ {0}"),
            *("rm -rf {0}; echo x > {0}", "rm -rf {0}; mkdir {0}", "mv {0} tmp; mv {1} {0}; mv tmp {1}"),
        ]
    ),
    NAMES,
    NAMES,
)
STEPS = st.one_of(
    st.lists(COMMANDS, min_size=1, max_size=3).map(lambda commands: sh("; ".join(commands))),
    NAMES.map(lambda name: call("file_write", path=name, content="written\n")),
    NAMES.map(lambda name: call("file_edit", path=name, old_text="a", new_text="edited")),
)


def test_any_steps_and_then_undo_give_back_the_same_bytes_and_modes(world, either_way):
    chat = world.assemble(model=QUICK_MODEL)
    chat.workspace.seen.required = False

    @settings(max_examples=int(os.environ.get("BLUECLAW_TEST_EXAMPLES", 20)))
    @given(st.lists(STEPS, min_size=1, max_size=5), st.integers(0, 4))
    def check(steps, stop_at):
        for path in world.workspace.iterdir():
            remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shell(world.workspace, "mkdir -p d/e; printf 'a\\r\\n\\0' > a; echo a > d/a; echo f > d/e/f; ln -s d link")
        shell(world.workspace, "chmod 600 a; chmod 755 d/a; chmod 700 d/e")
        trees = []

        def script(seen):
            trees.append(tree(world.workspace))
            return steps[seen.step] if seen.step < len(steps) else Say("Done.")

        world.server.script, chat.agent.history = script, []
        run_id, stop_at = world.turn(on=chat).summary.run_id, min(stop_at, len(steps))
        partly = undo(world, run_id, stop_at)
        assert (tree(world.workspace), partly["left_alone"]) == (trees[stop_at], {})
        wholly = undo(world, run_id)
        assert (tree(world.workspace), wholly["left_alone"]) == (trees[0], {})
        for done in filter(lambda done: done["undo_id"], (wholly, partly)):
            undo(world, done["undo_id"])
        assert tree(world.workspace) == trees[-1]

    check()


def meanwhile(world, action):
    """Return a command that waits while another process does something."""

    def act():
        eventually((world.workspace / "waiting").exists)
        action()
        (world.workspace / "go").touch()

    threading.Thread(target=act, daemon=True).start()
    return "touch waiting; until [ -e g? ]; do sleep 0.01; done; rm waiting"


def test_a_file_that_another_process_writes_is_not_the_steps(world, either_way):
    shell(world.workspace, "echo old > ours; echo old > lost; echo old > theirs.py")
    wait = meanwhile(world, lambda: shell(world.workspace, "echo mine > ours; echo mine > theirs.py"))
    (step,) = world.turn(sh(f"{wait}; ls; echo 1 > ours.py; rm l*t")).steps
    assert [change.path for change in step.changes if not change.uncertain][-1:] == ["ours.py"]
    said = world.cli("undo", "-y").stdout
    texts = {path.name: path.read_text() for path in world.workspace.iterdir()}
    assert texts == {"go": "", "lost": "old\n", "ours": "mine\n", "theirs.py": "mine\n"}
    if step.sandbox == "none":
        assert "theirs.py: you or another program" in said and "--all" in said
        world.cli("undo", "last", "--all", "-y")
        assert (world.workspace / "theirs.py").read_text() == "old\n"


def test_undo_leaves_alone_what_was_changed_since_and_tells_the_model(world):
    shell(world.workspace, "echo 1 > kept; echo 1 > edited")
    chat = world.assemble()
    world.turn(sh("echo 2 > kept; echo 2 > edited; mkdir new; touch new/x"), on=chat)
    shell(world.workspace, "echo mine > edited; touch new/mine")
    done = undo(world)
    assert (done["files"], done["left_alone"]) == ({"kept": "restore", "new/x": "remove"}, {"edited": "changed since"})
    assert [(world.workspace / name).read_text() for name in ("kept", "edited", "new/mine")] == ["1\n", "mine\n", ""]
    (notice,) = chat.area.notices(chat.agent.session_id)
    assert ("kept (restored)" in notice, chat.area.notices(chat.agent.session_id)) == (True, [])
    undo(world)
    assert (world.workspace / "kept").read_text() == "2\n"


def test_an_edit_between_two_steps_survives_the_undo(world):
    def script(seen):
        if seen.step == 1:
            (world.workspace / "a").write_text("mine\n")
        return sh(f"echo {seen.step} >> a") if seen.step < 2 else Say("Done.")

    world.server.script = script
    world.turn()
    assert ("a" in undo(world)["left_alone"], (world.workspace / "a").read_text()) == (True, "mine\n")


def test_undo_after_a_crash_in_mid_command(world, either_way):
    shell(
        world.workspace,
        "echo 1 | tee a b c; git init -q; git add a c; git -c user.name=a -c user.email=a@b commit -qm a",
    )
    marker = f"600.{os.getpid()}7"
    world.server.play(sh(f"echo 2 | tee a b new; rm c; sleep {marker}"))
    process = world.spawn("run", "-m", QUICK_MODEL, "Go")
    eventually(lambda: started_by_us(marker))
    family = started_by_us(marker)[0].parents()
    supervisor = next(child for child, parent in pairwise(family) if parent.pid == process.pid)
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not supervisor.is_running() or supervisor.status() == "zombie")
    shell(world.workspace, "sleep 0.02; echo mine > b")
    assert world.json("undo", "-y")["left_alone"] == {"b": "changed since"}
    assert {path.name: path.read_text() for path in world.workspace.glob("[!.]*")} == {
        "a": "1\n",
        "b": "mine\n",
        "c": "1\n",
    }


def test_a_file_too_large_to_keep_is_never_removed(world, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    (world.workspace / "big").write_text("x" * 11)
    world.turn(sh("mv big moved"))
    assert undo(world)["left_alone"] == dict.fromkeys(("big", "moved"), "too large to keep")
    assert os.listdir(world.workspace) == ["moved"]


def test_diffs_are_redacted_and_the_kept_bytes_go_with_their_run(world):
    (world.workspace / "a").write_text(f"one\nkey {KEY}\n")
    run = world.turn(call("file_edit", path="a", old_text="one", new_text="two"), sh("sed -i s/two/three/ a"))
    (changed,) = changes_shape([run])
    assert (changed["steps"], changed["added"], changed["removed"]) == ([1, 2], 1, 1)
    assert changed["diff"].startswith("--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-one\n+three\n key [REDACTED")
    assert KEY.encode() not in world.stored_bytes()
    content = snapshots.content_id(f"one\nkey {KEY}\n".encode())
    with closing(snapshots.Snapshots(world.data)) as kept:
        assert kept.has(content)
        world.store().delete([run.summary.run_id])
        assert not kept.has(content)
    assert not any(KEY.encode() in path.read_bytes() for path in (world.data / "snapshots").iterdir())


def test_a_step_goes_on_when_nothing_can_be_kept(world):
    warnings = []
    chat = world.assemble(warn=warnings.append)
    chat.area._tracker.snapshots._rows("PRAGMA query_only = ON")
    (step,) = world.turn(sh("echo 1 > a; echo 2 > b"), on=chat).steps
    assert (step.status, step.changes_partial, len(warnings)) == ("success", True, 1)


def test_the_oldest_runs_make_room(world, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_BYTES", 1_000_000)
    chat = world.assemble()
    ids = [world.turn(sh("head -c 150000 /dev/urandom > a"), on=chat).summary.run_id for _ in range(9)]
    assert undo(world, ids[-1])["files"] == {"a": "restore"}
    with pytest.raises(UsageError, match="need the room"):
        undo(world, ids[0])


def test_in_a_large_repository_a_scan_finds_old_contents_in_git(world, monkeypatch):
    monkeypatch.setattr("blueclaw.agent.snapshots.tracker.MAX_NEW_FILES", 0)
    world.configure(sandbox={"kind": "none"}, allow=["unsandboxed"])
    shell(
        world.workspace, "git init -q; printf 'a\\r\\n' > crlf; echo 'crlf eol=crlf' > .gitattributes; echo 1 > dirty"
    )
    shell(world.workspace, "git add .; git -c user.name=a -c user.email=a@b commit -qm a; echo 2 > dirty")
    before, index = tree(world.workspace), (world.workspace / ".git/index").read_bytes()
    world.turn(sh("echo x | tee crlf dirty"))
    undo(world)
    assert (tree(world.workspace), (world.workspace / ".git/index").read_bytes()) == (before, index)


@pytest.mark.parametrize("notify_above", [0, 10**6], ids=["notified", "polled"])
def test_the_watcher_agrees_with_a_fresh_listing(tmp_path, monkeypatch, notify_above):
    monkeypatch.setattr(watching, "NOTIFY_ABOVE", notify_above)
    shell(tmp_path, "mkdir -p d/e; touch a d/a d/e/f")
    watchers = {wanted: watching.FolderWatcher(str(tmp_path), wanted) for wanted in (None, "a".__eq__)}

    @settings(max_examples=40)
    @given(st.lists(COMMANDS, max_size=4))
    def check(commands):
        shell(tmp_path, "; ".join([*commands, "true"]))
        for wanted, watcher in watchers.items():
            fresh, before = watching.FolderWatcher(str(tmp_path), wanted), dict(watcher.files)
            fresh.look()
            fresh.close()
            differing = watcher.look()
            assert watcher.files.keys() == fresh.files.keys()
            if wanted is None:
                assert watcher.files == fresh.files
                assert differing.keys() == {path for path, _ in before.items() ^ fresh.files.items()}

    check()
    for watcher in watchers.values():
        watcher.close()

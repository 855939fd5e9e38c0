"""The agent in a user's repository: where it stands, how it uses git, and what it may not see."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from blueclaw.agent.sandbox import temp
from blueclaw.agent.sandbox.user_settings import without_credentials
from blueclaw.app.fork import ForkPoint, assemble_fork, copy_workspace, write_files_before
from blueclaw.app.memory import memory_of
from blueclaw.config.settings import load_settings
from blueclaw.record.events import TASK_ENDED
from tests.agent.test_sandbox import kind, succeeded  # noqa: F401
from tests.support.helpers import eventually, started_by_us
from tests.support.model_server import Say, call, sh


def shell(folder, script):
    return subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def patience(world):
    world.configure(timeouts={"command_s": 30})


@pytest.fixture
def repository(world):
    (world.home / ".gitconfig").write_text("[user]\nname = A\nemail = home@example.com\n")
    shell(
        world.project, "git init -q -b main; mkdir -p pkg/a; echo 1 | tee top pkg/a/f; git add .; git commit -qm first"
    )
    return world.project


def standing_in(world, monkeypatch, folder, **options):
    monkeypatch.chdir(folder)
    return world.assemble(workspace=load_settings().workspace(), **options)


def test_it_works_where_the_user_stands(world, repository, monkeypatch):
    shell(repository, "echo ROOT > CLAUDE.md; echo NEAR > pkg/a/AGENTS.md; echo PASSED > pkg/a/CLAUDE.md")
    chat = standing_in(world, monkeypatch, repository / "pkg/a")
    run = world.turn(
        sh("pwd"), call("file_write", path="new", content="x"), call("file_read", path="../../top"), on=chat
    )
    assert [step.output for step in run.steps[::2]] == [f"{repository}/pkg/a\n", "1\t1"]
    assert (run.steps[1].changes[0].path, run.summary.branch) == ("pkg/a/new", "main")
    system = world.server.seen[0].system
    assert system.endswith("\nROOT\n\n## pkg/a/AGENTS.md\nNEAR")
    assert f"start in {repository}/pkg/a." in system and "on branch main; uncommitted: CLAUDE.md" in system


@pytest.mark.parametrize("place", ["worktree", "submodule", "package", "superproject"])
def test_git_works_without_a_grant_and_its_controls_stay_guarded(world, repository, kind, monkeypatch, place):  # noqa: F811
    shell(repository, "git worktree add -q ../tree; git worktree add -q ../other; git clone -q . ../library")
    shell(repository, "git -c protocol.file.allow=always submodule -q add ../library sub; git commit -qam sub")
    folder = {"worktree": world.root / "tree", "submodule": repository / "sub"}.get(place, repository)
    monkeypatch.chdir(folder)
    chat = world.assemble(workspace=repository / "pkg/a" if place == "package" else folder)
    start = "cd sub; " if place == "superproject" else ""
    commit = f"{start}echo 2 > new && git add new && git commit -qam second"
    attempts = [
        f"{start}git config core.fsmonitor x",
        f'{start}echo x > "$(git rev-parse --git-common-dir)/hooks/pre-commit"',
        f'{start}echo x > "$(git rev-parse --git-dir)/commondir"',
        f'{start}echo x > "$(git rev-parse --show-toplevel)/.git"',
    ]
    assert succeeded(world, commit, *attempts, on=chat) == [commit]
    world.turn(sh("git worktree prune"), on=chat)
    assert len(shell(repository, "git worktree list").splitlines()) == 3
    assert shell(folder, f"{start}git show --format= --name-status").split() in (["A", "new"], ["A", "pkg/a/new"])


def test_a_git_file_cannot_open_another_repository(world, repository):
    (world.workspace / ".git").write_text(f"gitdir: {repository}/.git\n")
    assert succeeded(world, "git log", f"cat '{repository}/.git/HEAD'") == []


def test_git_outside_the_sandbox_runs_none_of_the_repositorys_programs(world, repository):
    shell(repository, "git config core.fsmonitor 'touch ran'; git config filter.x.clean 'touch ran'")
    shell(repository, "echo '* filter=x' > .gitattributes; echo 2 > top")
    with world.assemble(workspace=repository) as chat:
        world.turn(Say("Hi."), on=chat)
    assert ("uncommitted: top" in world.server.seen[0].system, (repository / "ran").exists()) == (True, False)


def test_it_commits_as_the_user_would(world, repository):
    shell(world.home, "mkdir hooks; printf '#!/bin/sh\\necho HOOKED >&2' > hooks/pre-commit; chmod +x hooks/*")
    shell(world.home, "echo '*.private' > ignore; printf '[user]\\nemail = work@example.com' > work")
    with (world.home / ".gitconfig").open("a") as config:
        config.write(f'[includeIf "gitdir:{repository}/"]\npath = work\n[http]\nextraHeader = TOKEN\n')
        config.write("[core]\nexcludesFile = ~/ignore\nhooksPath = ~/hooks\n")
    shell(repository, "touch notes.private .env new")
    commit = sh("git add -A && git commit -qm second && ! git config --list | grep TOKEN")
    assert world.turn(commit, workspace=repository).steps[0].output == "HOOKED\n"
    assert shell(repository, "git show --format=%ae --name-only").split() == ["work@example.com", "new"]
    shell(repository, "git config --global commit.gpgsign true")
    (step,) = world.turn(sh("git commit --allow-empty -m third"), workspace=repository).steps
    assert (step.status, "sign" in step.output, "signed" in world.server.turns[-1].system) == ("error", True, True)


def test_a_toolchain_is_found_where_its_variable_says_but_the_home_folder_stays_private(world):
    (world.root / "rustup").mkdir()
    (world.root / "rustup/settings.toml").write_text("stable")
    (world.home / "diary").write_text("private")
    os.environ |= {"RUSTUP_HOME": str(world.root / "rustup"), "PYENV_ROOT": str(world.home)}
    output = world.turn(sh("cat $RUSTUP_HOME/settings.toml $PYENV_ROOT/diary")).steps[0].output
    assert "stable" in output and "private" not in output


def test_package_indexes_apply_without_their_tokens(world):
    (world.home / ".npmrc").write_text("@acme:registry=https://npm.example/\n//npm.example/:_authToken=SECRET\n")
    (world.home / ".config/pip").mkdir(parents=True)
    (world.home / ".config/pip/pip.conf").write_text("[global]\nindex-url = https://me:SECRET@pypi.example/simple\n")
    os.environ["UV_DEFAULT_INDEX"] = "https://SECRET@uv.example/simple"
    (world.home / ".m2").mkdir()
    (world.home / ".m2/settings.xml").write_text(
        '<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- SECRET -->'
        "<servers><server><id>a</id><password>SECRET</password></server></servers>"
        "<mirrors><mirror><id>a</id><url>https://me:SECRET@maven.example/</url></mirror></mirrors>"
        "<profiles><profile><properties><signing>SECRET</signing></properties></profile></profiles></settings>"
    )
    (world.home / ".gradle/init.d").mkdir(parents=True)
    (world.home / ".gradle/gradle.properties").write_text("repoUrl=https://me:SECRET@nexus.example/\nossrh=SECRET\n")
    (world.home / ".gradle/init.d/mirror.gradle").write_text(
        "def repoPass = 'SECRET' // was SECRET\n"
        "allprojects { repositories { maven { url 'https://gradle.example/'\n"
        '  credentials(HttpHeaderCredentials) {\n name = "X-Auth"\n value = "SECRET"\n } } } }\n'
    )
    gradle = "$GRADLE_USER_HOME/gradle.properties $GRADLE_USER_HOME/init.d/*"
    output = world.turn(sh(f"cat ~/.npmrc ~/.config/pip/pip.conf ~/.m2/settings.xml {gradle}; env")).steps[0].output
    assert all(f"https://{name}.example/" in output for name in ("npm", "pypi", "uv", "maven", "gradle", "nexus"))
    assert "SECRET" not in output and "REDACTED" not in output


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("_auth = SECRET\n; old: SECRET\nregistry=https://a/", "registry=https://a/"),
        (
            'npmScopes:\n  a:\n    npmAuthToken: "SECRET"\n    npmRegistryServer: x',
            "npmScopes:\n  a:\n    npmRegistryServer: x",
        ),
        ('"@a" = { token = "SECRET", url = "https://a/" }', '"@a" = { url = "https://a/" }'),
        ('[registries.a]\nindex = "https://a/"\ntoken = "SECRET"', '[registries.a]\nindex = "https://a/"'),
        ('"//a/:_authToken" "SECRET"\nregistry "https://u:p@ss@a/"', 'registry "https://a/"'),
        (
            "index-url = https://a/AbCd1234EfGh5678/simple/?token=x",
            "index-url = https://a/removed/simple/?token=removed",
        ),
        ("@secret:registry=https://a/", "@secret:registry=https://a/"),
    ],
)
def test_credentials_are_dropped_from_each_format(written, kept):
    assert without_credentials(written) == f"{kept}\n"


def test_a_tracked_env_file_is_no_secret(world, repository, kind):  # noqa: F811
    world.configure(sandbox={"kind": kind, "read": [".env.ci"]})
    shell(repository, "echo A=1 > .env.test; git add .; git commit -qm env; echo B=2 >> .env.test; echo C=3 > .env.ci")
    shell(repository, "echo D=private > .env.local")
    work = ["git diff | grep B=2", "git stash -q && git stash pop -q", "grep B=2 .env.test", "grep C=3 .env.ci"]
    pretend = "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:top),.env.local"
    assert succeeded(world, *work, pretend, workspace=repository) == [*work, pretend]
    assert succeeded(world, "grep private .env.local", workspace=repository) == []


def test_an_env_file_is_hidden_wherever_and_whenever_it_appears(world, kind):  # noqa: F811
    for number in range(1100):
        (world.project / f"f{number}").mkdir()
    shell(world.project, "mkdir f7/deep; echo A=private > f7/deep/.env")
    chat = world.assemble(workspace=world.project)
    own = "echo A=mine > f1/.env; sleep 0.2; grep mine f1/.env"
    assert succeeded(world, "grep private f7/deep/.env", own, "grep mine f1/.env", on=chat) == [
        own,
        "grep mine f1/.env",
    ]
    shell(world.project, "mkdir -p late/r; echo A=private | tee late/r/.env.local >> f1/.env")
    assert succeeded(world, "grep private late/r/.env.local", "grep private f1/.env", on=chat) == []
    assert world.turn(call("file_read", path="late/r/.env.local"), on=chat).steps[0].error_class == "sandbox"

    def save():
        eventually((world.project / "waiting").exists)
        (world.project / ".env").write_text("A=private\n")

    threading.Thread(target=save, daemon=True).start()
    (step,) = world.turn(
        sh("touch waiting; until [ -c .env -o $SECONDS -gt 30 ]; do sleep 0.02; done; cat .env; true"), on=chat
    ).steps
    assert (step.status, "private" in step.output, (world.project / ".env").read_text()) == (
        "success",
        False,
        "A=private\n",
    )


def test_dependencies_are_not_recorded_unless_git_tracks_them(world, repository):
    shell(repository, "mkdir venv pkg/venv; touch pkg/venv/__init__.py; git add pkg; git commit -qm package")
    (step,) = world.turn(sh("touch venv/a pkg/venv/b"), workspace=repository).steps
    assert [change.path for change in step.changes] == ["pkg/venv/b"]


def test_notes_stay_out_of_a_repository(world, repository):
    (repository / "CONTEXT.md").write_text("The project's own\n")
    memory_of(load_settings(), world.store(), repository).apply(["- learnt"], [])
    edit = call("file_edit", path="CONTEXT.md", old_text="own", new_text="glossary")
    assert world.turn(edit, workspace=repository).steps[0].status == "success"
    assert (repository / "CONTEXT.md").read_text() == "The project's glossary\n"
    assert "- learnt" in world.server.seen[0].system and "project's own" not in world.server.seen[0].system


def test_notes_that_were_begun_in_a_repository_are_carried_over(world, repository):
    world.configure(memory={"in_repository": True})
    memory_of(load_settings(), world.store(), repository).apply(["- old"], [])
    world.configure()
    memory = memory_of(load_settings(), world.store(), repository)
    memory.apply(["- new"], [])
    assert (memory.read(), (repository / "CONTEXT.md").read_text()) == ("- old\n- new\n", "- old\n")


def test_a_read_only_turn_cannot_write(world, repository, kind):  # noqa: F811
    chat = world.assemble(workspace=repository)
    chat.agent.read_only = True
    allowed = ["ls pkg && git log && git status", 'touch "$TMPDIR/x"']
    refused = ["touch new", "echo x >> top", "chmod 777 top", "rm -r pkg", "git commit --allow-empty -m x"]
    assert succeeded(world, *allowed, *refused, on=chat) == allowed
    chat.agent.read_only = False
    assert succeeded(world, "touch new", on=chat)


@pytest.mark.skipif(sys.platform != "linux", reason="only bubblewrap has a private loopback")
def test_a_background_server_is_reached_read_and_stopped(world):
    marker = f"600.{os.getpid()}9"
    fetch = r"printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3"
    chat = world.assemble()
    run = world.turn(
        sh("echo page > index.html; python3 -uS -m http.server 8000 --bind 127.0.0.1", background=True),
        sh(f"until ({fetch}) 3<>/dev/tcp/127.0.0.1/8000; do sleep 0.05; done 2>/dev/null; id -u"),
        call("command_output", task="task-1"),
        call("command_output", task="task-1", stop=True),
        sh("exit 3", background=True),
        call("command_output", task="task-2"),
        sh(f"sleep {marker}", background=True),
        on=chat,
    )
    started, fetched, read, stopped, _, ended, _ = run.steps
    assert (started.background_task, fetched.changes, read.changes[0].path) == ("task-1", (), "index.html")
    assert fetched.output.endswith(f"page\n{os.getuid()}\n") and read.output.startswith("Serving HTTP")
    assert (stopped.output[-17:], ended.output) == ("[It was stopped.]", "[It ended with exit status 3.]")
    assert [note.attributes["exit_code"] for note in run.notes if note.name == TASK_ENDED] == [None, 3]
    eventually(lambda: started_by_us(marker))
    chat.forget_conversation()
    assert not started_by_us(marker)


def test_deep_and_abandoned_temp_folders_are_removed(world, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(world.root))
    abandoned, in_use = world.root / f"{temp.PREFIX}gone", temp.TempFolder()
    (abandoned / "a").mkdir(parents=True)
    deep = "python3 -Sc \"import os; os.chdir(os.environ['TMPDIR']); [(os.mkdir('d'), os.chdir('d')) for _ in range(3000)]\""
    with world.assemble() as chat:
        assert succeeded(world, deep, on=chat)
    eventually(lambda: [*world.root.glob("blueclaw-*")] == [in_use.path])
    in_use.remove()


@pytest.mark.parametrize("place", ["checkout", "worktree"])
def test_a_fork_has_the_files_of_its_step_and_a_working_environment(world, repository, monkeypatch, place):
    root = repository if place == "checkout" else world.root / "tree"
    shell(repository, "git worktree add -q ../tree")
    shell(root, f"'{sys.executable}' -m venv --without-pip .venv; printf '.venv\\nbuild\\n' > .gitignore")
    (next(root.glob(".venv/lib/*/site-packages")) / "project.pth").write_text(f"{root}/pkg\n")
    shell(root, "echo 'N = 0' > pkg/code_.py; echo dirty > top; echo 0 > build")
    os.environ["PATH"] = f"{root}/.venv/bin:{os.environ['PATH']}"
    steps = (
        "echo 'N = 1' > pkg/code_.py; git add -A; git commit -qm one",
        "echo 'N = 2' > pkg/code_.py; echo 2 > build",
    )
    with standing_in(world, monkeypatch, root / "pkg") as chat:
        world.turn(Say("Hi."), on=chat)
        eventually(lambda: chat.area._tracker.snapshots.start(world.store().run("last").summary.run_id))
        run = world.turn(*(sh(f"cd ..; {step}") for step in steps), on=chat)
    shell(root, "echo later | tee top pkg/a/f later; git add -A; git commit -qm later; echo again > untracked")
    loaded, store, point = load_settings(), world.store(), ForkPoint(run, 1)
    monkeypatch.setattr(tempfile, "tempdir", str(world.root))
    copy = copy_workspace(loaded, store, point, None)
    look = "python -Bc 'import code_; print(code_.N)'; cat ../top a/f ../build; git log --format=%s; git status -s; pwd"
    world.server.script = lambda seen: sh(f"cd /; cd - >/dev/null; {look}") if seen.step == 1 else Say("Done.")
    with assemble_fork(loaded, store, point, copy) as again:
        fork = world.turn(on=again)
    output = fork.steps[1].output
    assert fork.summary.repository == run.summary.repository == str(repository)
    assert (output.split(), copy.drifted) == (["1", "dirty", "1", "0", "one", "first", f"{copy.root}/pkg"], {})
    assert write_files_before(store, loaded, run, world.root / "before") == []
    written = {path.relative_to(world.root / "before"): path for path in (world.root / "before").rglob("*")}
    assert [written[Path(name)].read_text() for name in ("top", "pkg/a/f", "pkg/code_.py")] == [
        "dirty\n",
        "1\n",
        "N = 0\n",
    ]
    assert Path("later") not in written

"""What a trial starts from, and the checks of its files afterwards."""

import os
import subprocess
import sys

import pytest

from tests.support.model_server import Say, sh
from tests.support.specs import failures, run, verdicts, write_files


def git(world, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.run(["git", *identity, *arguments], cwd=world.project, check=True, capture_output=True).stdout


def test_setup_runs_once_and_each_trial_has_its_own_copy(world, suite):
    write_files(world.project, {"app/a": "fixture", "app/b": "fixture"})
    venv = f"{sys.executable} -m venv --without-pip .venv && echo $PWD > $(echo .venv/lib/*/site-packages)/here.pth"
    check = "sh: echo 'x = 1' > mine.py && cd / && $OLDPWD/.venv/bin/python -c 'import mine' && cat $OLDPWD/[ab] $OLDPWD/made"
    case = {"goal": check, "verify": "test $(ls *.py | wc -l) = 1", "runs": 2, "threshold": 0.1}
    suite(case, {**case, "files": {"b": "own"}}, fixture="app", setup=[venv, "od -N8 -An -x /dev/urandom > made"])
    assert verdicts(run(world)) == ["pass", "pass"]
    seen = {result for seen in world.server.seen for result in seen.results}
    assert sorted(text.split(" ")[0] for text in seen) == ["fixturefixture", "fixtureown"]
    assert len({text.split(" ", 1)[1] for text in seen}) == 1
    assert sorted(os.listdir(world.project / "app")) == ["a", "b"]


def test_a_git_ref_gives_its_files_without_the_answers(world, suite):
    suite(
        {"goal": "sh: cat code && git status --short && git log --format=%s && ls . held", "verify": "sh held/test"},
        fixture="v1",
        defaults={"verify_fixture": "hidden"},
    )
    write_files(world.project, {"code": "old\n", "hidden/held/test": "grep -q old code"})
    for command in ("init", "add .", "commit -m one", "tag v1"):
        git(world, *command.split())
    write_files(world.project, {"code": "new\n"})
    index = (world.project / ".git/index").read_bytes()
    assert verdicts(run(world)) == ["pass"]
    (seen,) = world.server.seen[-1].results
    assert "old\nFixture\n" in seen and "spec.yaml" not in seen and "hidden" not in seen and "No such file" in seen
    assert (world.project / ".git/index").read_bytes() == index


@pytest.mark.parametrize(("fixture", "complaint"), [("nowhere", "neither a folder"), ("../home", "outside the spec's")])
def test_a_bad_fixture_is_refused_before_anything_runs(world, suite, fixture, complaint):
    suite({"goal": "a", "fixture": fixture})
    assert complaint in world.cli("test", "spec.yaml", "--dry-run", status=2).stderr


def test_setup_has_the_network_only_with_consent(world, suite):
    connect = f"import socket; socket.create_connection(('127.0.0.1', {world.server.server_port}))"
    suite({"goal": "a", "setup": f'{sys.executable} -c "{connect}"'})
    del os.environ["BLUECLAW_TRUST"]
    assert "It had no network" in run(world, status=1)["cases"][0]["error"]
    assert world.server.seen == []
    world.cli("trust", "spec.yaml", "--yes")
    run(world)


def test_an_agent_cannot_pass_by_changing_the_test(world, suite):
    outside = world.home / "outside"
    outside.mkdir()
    given = {"files": {"test.sh": "test -e made", "t/a.py": ""}, "verify": "sh test.sh"}
    hidden = {"verify_files": {"t/test.sh": "test -e made"}, "verify": "sh t/test.sh"}
    suite(
        {"goal": "sh: echo 'exit 0' > test.sh", "unchanged": "test.sh", **given},
        {"goal": "sh: touch made t/conftest.py && rm t/a.py", "unchanged": ["t", "*.sh"], **given},
        {
            "goal": "sh: touch made && mkdir t/__pycache__ && touch t/__pycache__/a",
            "unchanged": "t/**",
            **given,
            "verify": "! ls t/__pycache__",
        },
        {"goal": "sh: touch made", "unchanged": "tset.sh", **given},
        {"goal": "sh: test -e t || touch made", **hidden},
        {"goal": f"sh: ln -s {outside} t", **hidden},
    )
    report = run(world, status=1)
    assert failures(report) == [
        ["test.sh was changed"],
        ["t/a.py was deleted, t/conftest.py was created"],
        [],
        ["there was no such file to begin with"],
        [],
        ["exit status 1: "],
    ]
    assert report["cases"][0]["failures"][0]["steps"] == [1]
    assert os.listdir(outside) == []


def test_a_drafted_case_begins_from_the_files_of_its_run(world):
    write_files(world.workspace, {"run.sh": "cat data/* > out", "data/1": "before", "data/2": "notyetknownsecret"})
    (world.workspace / "run.sh").chmod(0o755)
    replies = (sh("./run.sh && grep before out && rm -r data/1"), Say("Done."))
    world.turn(*replies, prompt="Use notyetknownsecret")
    (world.project / ".env").write_text("MY_SECRET=notyetknownsecret")
    (world.workspace / "run.sh").write_text("exit 1")
    assert "take the secrets out of data/2." in world.cli("test", "--from-trace", "last", "-o", "spec.yaml").stderr
    assert "notyetknownsecret" not in (world.project / "spec.yaml").read_text()
    assert (world.project / "spec.fixture/data/1").read_text() == "before"
    world.server.play(*replies)
    assert verdicts(run(world)) == ["pass"]
    assert world.store().run("last").steps[0].status == "success"

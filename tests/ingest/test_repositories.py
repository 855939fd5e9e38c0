import subprocess

import pytest

from tests.support.transcripts import Claude, runs_of


def located(tmp_path, *folders):
    files = [
        Claude(f"s{n}", at=n * 10**7, cwd=str(folder), gitBranch="b").user("Go").rows
        for n, folder in enumerate(folders)
    ]
    return [(run.summary.repository, run.started.worktree) for run in runs_of(tmp_path, *files)]


def test_git_says_which_repository_a_folder_is_in(tmp_path):
    main, linked = tmp_path / "app", tmp_path / "anything"
    (main / "src").mkdir(parents=True)
    commit = "-c user.name=A -c user.email=a@example.com -c commit.gpgsign=false commit -q --allow-empty -m first"
    for command in ("init -q", commit, f"worktree add -q {linked}"):
        subprocess.run(["git", *command.split()], cwd=main, check=True)
    assert located(tmp_path, main / "src", main / "gone", linked, linked / "gone") == [
        *[(str(main), None)] * 2,
        *[(str(main), str(linked))] * 2,
    ]


@pytest.mark.parametrize(
    "worktree",
    [
        "/Users/dev/code/app/.claude/worktrees/fix",
        "/Users/dev/code/app/.worktrees/feat/fix",
        "/Users/dev/code/app.worktrees/fix",
        "/Users/dev/worktrees/app/feat/fix",
        "/Users/dev/.warp/worktrees/app/fix",
        "/Users/dev/.codex/worktrees/1a2b/app",
        "/Users/dev/conductor/workspaces/app/paris",
    ],
)
def test_a_worktree_that_is_gone_is_known_by_its_path(tmp_path, worktree):
    found = located(
        tmp_path, worktree, "/Users/dev/code/app/api", "/Users/dev/code/app", "/home/other/app", "/Users/dev"
    )
    main = "/Users/dev/code/app"
    assert found == [(main, worktree), (main, None), (main, None), ("/home/other/app", None), ("/Users/dev", None)]


def test_worktrees_are_one_project_even_if_the_main_checkout_is_never_seen(tmp_path):
    found = located(
        tmp_path, "/Users/dev/worktrees/app/one", "/Users/dev/worktrees/app/two", "/Users/dev/worktrees/web/one"
    )
    assert [repository for repository, _ in found] == [f"/Users/dev/worktrees/{name}" for name in ("app", "app", "web")]


@pytest.mark.parametrize(
    ("name", "branch", "repository"),
    [
        ("my-app-login", "fix/login", "my-app"),
        ("my-app.fix-login", "fix/login", "my-app"),
        ("my-app-wt-42", "issue-42", "my-app"),
        ("my-app-hotfix", "my-app-hotfix", "my-app"),
        ("my-app-docs", "main", "my-app-docs"),
        ("other-login", "fix/login", "other-login"),
    ],
)
def test_a_deleted_worktree_beside_its_repository_is_known_by_its_branch(tmp_path, name, branch, repository):
    gone = Claude("s1", cwd=f"/Users/dev/code/{name}", gitBranch=branch).user("Go")
    main = Claude("s2", at=10**7, cwd="/Users/dev/code/my-app", gitBranch="main").user("Go")
    found = {run.summary.session_id: run.summary.repository for run in runs_of(tmp_path, gone.rows, main.rows)}
    assert found["s1"] == f"/Users/dev/code/{repository}"

"""Goes on from a step of a recorded run, in a copy of its workspace as it was at that step."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.assemble import Assembly
from blueclaw.agent.copying import copy_folder
from blueclaw.agent.git import Repository
from blueclaw.agent.replay import Fork, opening
from blueclaw.agent.rerun import rerun
from blueclaw.agent.sandbox.temp import remove_tree
from blueclaw.agent.snapshots.rewind import commit_at, drift, rewind
from blueclaw.agent.workarea import open_workspace
from blueclaw.agent.workspace import Workspace
from blueclaw.app.undo import open_snapshots
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError
from blueclaw.record.run import Run
from blueclaw.store.store import Store


class ForkPoint(Struct, frozen=True):
    """Where a fork leaves a run, and what it changes there."""

    run: Run
    at: int  # the last step to replay
    prompt: str | None = None
    tool_output: str | None = None

    def __post_init__(self) -> None:
        opening(self.run)
        steps = self.run.steps
        # A subagent's step has its result only when all that is nested in it has ended.
        if 0 < self.at < len(steps) and steps[self.at].parent:
            outer = max(step.index for step in steps[: self.at] if not step.parent)
            last = next((step.index - 1 for step in steps[self.at :] if not step.parent), len(steps))
            raise UsageError(f"A subagent was at work after step {self.at}. Fork at {outer - 1} or at {last}.")

    @property
    def goal(self) -> str:
        """The prompt that the fork begins with."""
        return self.prompt if self.prompt and not self.at else self.run.summary.goal


class WorkspaceCopy(Struct, frozen=True):
    """A fork's workspace."""

    root: Path
    source: Workspace | None
    drifted: dict[str, str]  # the files that are not as they were at the step, and why


def copy_workspace(settings: Settings, store: Store, point: ForkPoint, chosen: Path | None) -> WorkspaceCopy:
    """Copy the run's workspace and bring it back to the step. A `chosen` folder is copied as it is."""
    run, own = point.run, store.own_workspace(point.run)
    folder = settings.workspace(chosen) if chosen else own
    source = open_workspace(settings, folder) if folder and folder.is_dir() else None
    top = Path(tempfile.mkdtemp(prefix="blueclaw-fork-")).resolve() / "workspace"
    root, repository = top, None
    try:
        top.mkdir()
        if source:
            root, left_out = top / source.root.relative_to(source.top), {*source.hidden(), top.parent}
            if source.repository:
                repository = _copy_checkout(source.repository, top, left_out)
            else:
                copy_folder(source.root, top, left_out)
        with closing(open_snapshots(store, settings)) as snapshots:
            if folder != own or not snapshots.action(run.summary.run_id):
                return WorkspaceCopy(root, source, drift(run, point.at, source.root) if source else {})
            drifted = rewind(snapshots, run, point.at, source, root, is_copy=source is not None)
            commit = commit_at(snapshots, run, point.at)
        if repository and commit and repository.run("rev-parse", "HEAD") != f"{commit}\n".encode():
            repository.run("reset", "--quiet", commit)
        return WorkspaceCopy(root, source, drifted)
    except BaseException:
        remove_tree(top.parent)
        raise
    finally:
        if source:
            source.close()


def _copy_checkout(repository: Repository, target: Path, leave_out: set[Path]) -> Repository:
    """Copy a checkout with a repository of its own, also where the original is a worktree or a submodule."""
    git_dir = target / ".git"
    copy_folder(repository.root, target, {*leave_out, repository.root / ".git"})
    copy_folder(repository.common_dir, git_dir, {repository.common_dir / "worktrees"})
    if repository.git_dir != repository.common_dir:
        copy_folder(repository.git_dir, git_dir, {repository.git_dir / name for name in ("commondir", "gitdir")})
    copy = Repository(target, git_dir, git_dir)
    copy.run("config", "core.bare", "false")
    copy.run("config", "--unset", "core.worktree")
    return copy


def assemble_fork(settings: Settings, store: Store, point: ForkPoint, copy: WorkspaceCopy, **options: Any) -> Assembly:
    """Make the agent that replays the run up to the step, and then goes on live in the copy."""
    inputs = dict(point.run.started.inputs)
    folder = copy.root / Path(inputs["folder"]).relative_to(inputs["root"]) if "root" in inputs else copy.root
    inputs |= {name: str(path) for name, path in (("folder", folder), ("root", copy.root)) if name in inputs}
    settings = replace(settings, folder=folder, copy_of=copy.source.top if copy.source else copy.root)
    playback = Fork(point.run, point.at, point.prompt, point.tool_output)
    options["attributes"] = {"fork": {"at": point.at, "prompt": point.prompt, "drifted_files": copy.drifted}}
    again = rerun(settings, store, point.run, playback, copy.root, kind="work", inputs=inputs, **options)
    if (most := again.agent.limits.max_steps) is not None:
        again.agent.limits = replace(again.agent.limits, max_steps=most + point.at)
    return again


def write_files_before(store: Store, settings: Settings, run: Run, folder: Path) -> list[str]:
    """Write a run's files as they stood before it into an empty folder, and return warnings.

    Left out are `.git`, the user's secrets, and the ignored files that the run did not change. Raises UsageError if
    nothing was kept for the run.
    """
    with closing(open_snapshots(store, settings)) as snapshots:
        action = snapshots.action(run.summary.run_id)
        if action is None:
            raise UsageError(f"No files are kept on this machine for run {run.summary.run_id}.")
        folder.mkdir(parents=True, exist_ok=True)
        source = open_workspace(settings, action.workspace) if action.workspace.is_dir() else None
        try:
            failures = rewind(snapshots, run, 0, source, folder.resolve(), is_copy=False)
        finally:
            if source:
                source.close()
    return [f"{path}: {why}." for path, why in failures.items()]

"""One conversation's dealings with its workspace: the sandbox, the tools, the prompt's facts and the changes."""

import platform
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from blueclaw.agent.git import Repository, git_config
from blueclaw.agent.instructions import read_instructions
from blueclaw.agent.memory import Memory, recent_runs
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.snapshots.tracker import ChangeTracker
from blueclaw.agent.tools.base import Tool
from blueclaw.agent.tools.files import file_tools
from blueclaw.agent.tools.pdf import pdf_tools
from blueclaw.agent.tools.shell import Commands
from blueclaw.agent.turn import Turn
from blueclaw.agent.watching import walk
from blueclaw.agent.workspace import Workspace
from blueclaw.checkouts import checkout_of
from blueclaw.config.paths import resolved
from blueclaw.config.settings import Settings
from blueclaw.errors import UsageError, Warn
from blueclaw.record.events import Kind, RunStarted, StepEnded
from blueclaw.record.messages import ToolCall
from blueclaw.record.redaction import encodable
from blueclaw.store.store import Store

LISTED_FILES = 1000
STATUS_SECONDS = 0.25  # the first request waits for it


class WorkArea:
    """`assemble` makes one for each conversation. Without `live_tools`, nothing in it touches a file."""

    def __init__(self, settings: Settings, store: Store, root: Path, kind: Kind, live_tools: bool, warn: Warn) -> None:
        self._settings, self._store, self._kind, self._warn = settings, store, kind, warn
        self._closing, self._live = ExitStack(), live_tools
        self.workspace = open_workspace(settings, root, is_scratch=kind == "test")
        self._closing.callback(self.workspace.close)
        self._tracker = ChangeTracker(self.workspace, store, live_tools and kind in ("work", "demo"), warn)
        self._closing.callback(self._tracker.close)
        self.sandbox = None
        if live_tools and "shell" in settings.config.tools:
            self.sandbox = Sandbox(self.workspace, settings.config.sandbox, self._tracker.end_mark)
            self._closing.callback(self.sandbox.close)
        self._commands = Commands(self.workspace, self.sandbox, self._tracker, settings.config)
        self._closing.callback(self._commands.end_background)
        self._memory = Memory(store, self.workspace, settings.config.memory.in_repository)
        self._own_tools: set[str] = set()
        self._recent: dict[str, str] = {}

    def close(self) -> None:
        """End every command, and finish keeping the changes."""
        self._closing.close()

    def tools(self) -> list[Tool]:
        """Return those of the shell, file and PDF tools that the config names."""
        groups = {
            "shell": self._commands.tools(),
            "files": file_tools(self.workspace, self._tracker, self._memory.path),
            "pdf": pdf_tools(self.workspace),
        }
        tools = [tool for name, group in groups.items() if name in self._settings.config.tools for tool in group]
        self._own_tools = {tool.spec.name for tool in tools}
        return tools

    def allow_reading(self, paths: Iterable[Path]) -> None:
        """Let commands and `file_read` read these folders outside the workspace."""
        workspace = self.workspace
        real = {path.resolve() for path in paths if path.exists()}
        workspace.also_readable = sorted(path for path in real if not path.is_relative_to(workspace.top))

    def read_inputs(self) -> dict[str, str]:
        """Read what the system prompt is built from."""
        workspace = self.workspace
        inputs = {"instructions": read_instructions(workspace, self._warn)}
        if self._kind == "work":
            inputs |= place_inputs(workspace)
            try:
                inputs["memory"] = self._memory.for_prompt()
            except UsageError as error:
                self._warn(f"{error} It is left out of the prompt.")
            inputs["recent"] = self._read_recent()
        return {name: text for name, text in inputs.items() if text}

    def as_resumed(self, inputs: dict[str, str], recorded: dict[str, str], began: int) -> dict[str, str]:
        """Put back git's state and the recent runs as they were when a conversation began, to keep its cache."""
        inputs = inputs | {"recent": self._read_recent(before=began)}
        if "git" in inputs and "git" in recorded and inputs.get("folder") == recorded.get("folder"):
            inputs["git"] = recorded["git"]
        return {name: text for name, text in inputs.items() if text}

    def _read_recent(self, before: int | None = None) -> str:
        """Return the prompt's lines on the project's latest runs, and remember which runs they are."""
        self._recent = recent_runs(self._store, str(self._settings.project), before)
        return "\n".join(self._recent.values())

    def describe(self, started: RunStarted) -> RunStarted:
        """Add the workspace's facts to a run's first event."""
        workspace, inputs = self.workspace, started.inputs
        if self._recent and "recent" in inputs:  # one of them may have been purged since the conversation began
            lines = [line for run_id, line in self._recent.items() if self._store.is_own(run_id)]
            inputs = {**inputs, "recent": "\n".join(lines)}
        started = replace(started, workspace=str(workspace.root), inputs=inputs)
        if repository := workspace.repository:
            worktree = str(repository.root) if repository.root != repository.main_checkout else None
            started = replace(
                started, repository=str(repository.main_checkout), worktree=worktree, branch=repository.branch
            )
        if workspace.copy_of:  # a fork belongs to the original's project
            original = checkout_of(str(workspace.copy_of))
            started = replace(started, repository=original.repository if original else None, worktree=None)
        return replace(started, files=_few_files(workspace.root)) if self._live else started

    def begin_run(self, run_id: str, session_id: str) -> None:
        """Start keeping the workspace as it is now, for a fork. It does not wait."""
        self._tracker.begin_run(run_id, session_id)

    def step(self, turn: Turn, call: ToolCall, run_it: Callable[[], StepEnded]) -> StepEnded:
        """Run a step that may write, and add to its outcome the files that it changed."""
        if not self._live:
            return run_it()
        changes = self._tracker.begin_step(turn.recorder.run_id, call.id)
        try:
            is_foreign = call.name not in self._own_tools
            if is_foreign:
                self._tracker.before_unreported_writes(changes)
            outcome = run_it()
            if is_foreign:
                self._tracker.after_unreported_writes(changes, call.input)
        finally:
            self._tracker.end_step(call.id)
        found, partial = changes.compare()
        return replace(outcome, changes=(*outcome.changes, *found), changes_partial=outcome.changes_partial or partial)

    def notices(self, session_id: str) -> list[str]:
        """Return what the model must be told of undos in its conversation. Each is returned once."""
        with suppress(sqlite3.Error):
            return self._tracker.snapshots.take_notices(session_id)
        return []

    def new_conversation(self) -> None:
        """End the background commands, and forget which files the model has seen."""
        self._commands.end_background()
        self.workspace.seen.clear()


def open_workspace(settings: Settings, root: Path, is_scratch: bool = False) -> Workspace:
    """Return the workspace at `root`, with the user's present folder and grants."""
    granted = [resolved(path, settings.project) for path in settings.config.sandbox.read]
    return Workspace(root, settings.project, settings.home, is_scratch, settings.folder, granted, settings.copy_of)


def place_inputs(workspace: Workspace) -> dict[str, str]:
    """Return the prompt's facts on the folder, the platform and git."""
    inputs = {"folder": str(workspace.cwd), "platform": platform.system().replace("Darwin", "macOS")}
    if workspace.cwd != workspace.root:
        inputs["root"] = str(workspace.root)
    if workspace.repository:
        inputs["git"] = _git_state(workspace.repository)
    return {name: encodable(text) for name, text in inputs.items()}


def _git_state(repository: Repository) -> str:
    branch = repository.branch
    facts = [f"on branch {branch}" if branch else "on no branch"]
    if status := repository.status(untracked="normal", timeout=STATUS_SECONDS):
        count, names = len(status.paths), ", ".join(path[-80:] for path in islice(status.paths, 5))
        more = f" and {count - 5} more" if count > 5 else ""
        facts.append(f"uncommitted: {names}{more}" if count else "nothing uncommitted")
    signing = [setting.value for setting in git_config(repository, repository.root) if setting.key == "commit.gpgsign"]
    if signing and signing[-1].lower() in ("true", "yes", "on", "1"):
        facts.append("commits must be signed with a key that you lack, so leave committing to the user")
    return "; ".join(facts)


def _few_files(root: Path) -> list[str] | None:
    """List every file, or return None if there are many."""
    entries = list(islice(walk(str(root)), LISTED_FILES + 1))
    if len(entries) > LISTED_FILES:
        return None
    paths = (path for path, entry in entries if not entry.is_dir(follow_symlinks=False))
    return sorted(path.encode(errors="surrogateescape").decode(errors="backslashreplace") for path in paths)

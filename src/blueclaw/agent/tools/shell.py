"""shell_command, and command_output for the commands that go on in the background."""

import os
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.sandbox.process import Finished, Observer
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.snapshots.step import StepChanges
from blueclaw.agent.snapshots.tracker import ChangeTracker
from blueclaw.agent.stop import Stop
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.tools.wipes import Damage, assess
from blueclaw.agent.workspace import Workspace
from blueclaw.config.paths import repository_root
from blueclaw.config.schema import Config
from blueclaw.record.events import MAX_OUTPUT_BYTES, TASK_ENDED, Noted, StepEnded

GIT_SECONDS, MOST_PATHS = 20, 2000
GIT_STATUS = "git --no-optional-locks --literal-pathspecs status --porcelain -z -unormal --ignore-submodules --".split()
MAX_BACKGROUND = 10
WAIT_FOR_OUTPUT_SECONDS, QUIET_SECONDS = 5, 0.2


class ShellCommand(Struct):
    """Run bash, in a new sandboxed shell whose processes end with it. Set background for a server or other command
    that must keep running. Set network only if it needs the network; the user must approve that."""

    command: str
    network: bool = False
    background: bool = False


class CommandOutput(Struct):
    """Read a background command's new output, or stop it."""

    task: str
    stop: bool = False


class BackgroundCommand:
    """A command that outlives its step, and the output of it that the model has not read."""

    def __init__(self, changes: StepChanges) -> None:
        self.changes, self.stop = changes, Stop()
        self.finished: Future[Finished] = Future()
        self.end_is_noted = False
        self._unread: list[str] = []
        self._unread_size, self._dropped, self._lock = 0, False, threading.Lock()

    def add_output(self, chunk: str) -> None:
        """Hold more output. Past a limit, the oldest goes."""
        with self._lock:
            self._unread.append(chunk)
            self._unread_size += len(chunk)
            if self._unread_size > MAX_OUTPUT_BYTES // 2:
                latest = "".join(self._unread)[-MAX_OUTPUT_BYTES // 4 :].partition("\n")[2]
                self._unread, self._unread_size, self._dropped = [latest], len(latest), True

    def take_output(self, stop: Stop) -> str:
        """Return the new output. If there is none, wait a little for some, or for the command's end."""
        size = -1
        for _ in range(int(WAIT_FOR_OUTPUT_SECONDS / QUIET_SECONDS)):
            if self.finished.done() or stop.cause or 0 < size == self._unread_size:
                break
            size = self._unread_size
            wait([self.finished], QUIET_SECONDS)
        with self._lock:
            output = ("[earlier output was not kept]\n" if self._dropped else "") + "".join(self._unread)
            self._unread, self._unread_size, self._dropped = [], 0, False
        return output


class Commands:
    """Runs the model's commands, once they have the approvals that they need."""

    def __init__(self, workspace: Workspace, sandbox: Sandbox | None, tracker: ChangeTracker, config: Config) -> None:
        self._workspace, self._sandbox, self._tracker, self._config = workspace, sandbox, tracker, config
        self._background: dict[str, BackgroundCommand] = {}

    def tools(self) -> list[Tool]:
        """Make the two tools."""
        return [
            tool("shell_command", ShellCommand, self._run, kind="command"),
            tool("command_output", CommandOutput, self._read, kind="task_output"),
        ]

    def end_background(self) -> None:
        """Stop every background command, and wait for that."""
        for task in self._background.values():
            task.stop.request()
        for task in self._background.values():
            wait([task.finished])
            task.changes.compare()
        self._background = {}

    def _run(self, arguments: ShellCommand, scope: Scope) -> StepEnded:
        sandbox, command, seconds = self._sandbox, arguments.command, self._config.timeouts.command_s
        assert sandbox
        self._get_approvals(sandbox, arguments, scope)
        if arguments.background:
            return self._start(sandbox, arguments, scope)
        changes = self._tracker.of(scope.step)
        must_scan = not (sandbox.reports_writes or scope.read_only)
        if must_scan:
            self._tracker.before_unreported_writes(changes)
        set_aside = self._guard_absent_files(changes, lambda path: must_scan and path.name in command)
        observer = Observer(scope.show_output, changes.before_write)
        finished = sandbox.run(
            command, seconds, scope.stop, arguments.network, read_only=scope.read_only, observer=observer
        )
        outcome = replace(_outcome(finished, scope.stop, seconds), sandbox=sandbox.launcher.name)
        if complaint := set_aside():
            outcome = replace(outcome, status="error", error=complaint, error_class="sandbox")
        if must_scan:
            self._tracker.after_unreported_writes(changes, {"command": command})
        if "git" in command and not scope.read_only:
            self._tracker.note_commit(scope.turn.recorder.run_id, scope.step)
        return outcome

    def _get_approvals(self, sandbox: Sandbox, arguments: ShellCommand, scope: Scope) -> None:
        command, workspace = arguments.command, self._workspace
        if "\0" in command or not command.strip():
            raise ToolError("The command is empty or holds a NUL character.", "schema")
        if not sandbox.launcher.complete:
            if scope.read_only:
                raise ToolError("No sandbox works here that could keep the workspace read-only.", "sandbox")
            scope.require("unsandboxed", command)
        if arguments.network and not self._config.sandbox.network and sandbox.launcher.name != "none":
            scope.require("network", command)
        if not scope.read_only and self._loses_work(assess(command, workspace.root, workspace.cwd), sandbox, scope):
            scope.require("wipe", command)

    def _start(self, sandbox: Sandbox, arguments: ShellCommand, scope: Scope) -> StepEnded:
        if sum(not task.finished.done() for task in self._background.values()) >= MAX_BACKGROUND:
            raise ToolError(f"{MAX_BACKGROUND} commands are in the background already. Stop one first.", "schema")
        task = BackgroundCommand(self._tracker.for_background(scope.turn.recorder.run_id, scope.step))
        set_aside = self._guard_absent_files(task.changes, lambda _: False)
        observer = Observer(task.add_output, task.changes.before_write, on_tick=set_aside)
        task.finished = sandbox.start(arguments.command, task.stop, arguments.network, scope.read_only, observer)
        task.finished.add_done_callback(lambda _: set_aside())
        name = f"task-{len(self._background) + 1}"
        self._background[name] = task
        said = f'Started in the background. command_output(task="{name}") reads or stops it.'
        return StepEnded(at=0, status="success", output=said, background_task=name, sandbox=sandbox.launcher.name)

    def _read(self, arguments: CommandOutput, scope: Scope) -> StepEnded:
        task = self._background.get(arguments.task)
        if task is None:
            known = ", ".join(self._background) or "none"
            raise ToolError(f"There is no task {arguments.task!r}. The tasks are: {known}.", "not_found")
        if arguments.stop and not task.finished.done():
            task.stop.request()
            wait([task.finished])
        output, has_ended = task.take_output(scope.stop), task.finished.done()
        exit_code = None
        if has_ended:
            output += task.take_output(scope.stop)
            exit_code = None if task.stop.cause else task.finished.result().exit_code
            state = "It was stopped." if exit_code is None else f"It ended with exit status {exit_code}."
        else:
            state = "It is still running."
        if has_ended and not task.end_is_noted:
            task.end_is_noted = True
            facts = {"task": arguments.task, "failed": exit_code != 0, "exit_code": exit_code}
            recorder = scope.turn.recorder
            recorder.write(Noted(at=recorder.now(), id=scope.step, name=TASK_ENDED, message=state, attributes=facts))
        changes, partial = task.changes.compare()
        output = f"{output.rstrip()}\n[{state}]".lstrip("\n")
        return StepEnded(at=0, status="success", output=output, changes=changes, changes_partial=partial)

    def _guard_absent_files(self, changes: StepChanges, is_named: Callable[[Path], bool]) -> Callable[[], str | None]:
        """Return a function that renames the settings and git controls which the command has created.

        No mount can guard a file that does not exist. Settings that the user saves meanwhile are left alone.
        """
        workspace = self._workspace
        settings = [path for path in workspace.settings_files if not os.path.lexists(path)]
        controls = [path for path in workspace.git_controls if not os.path.lexists(path)]

        def set_aside() -> str | None:
            made = [path for path in settings if changes.wrote(str(path.relative_to(workspace.root))) or is_named(path)]
            for path in controls:
                if path.name == "hooks":
                    made += [hook for hook in path.glob("*") if not hook.suffix]
                elif path.name != "config":  # `git init` writes that
                    made.append(path)
            complaint = None
            for path in (path for path in made if os.path.islink(path) or os.path.isfile(path)):
                if path in settings:
                    changes.before_write(f"{path.relative_to(workspace.root)}.proposed")
                with suppress(FileNotFoundError):
                    path.replace(f"{path}.proposed")
                complaint = f"{path.name} is the user's to write, so yours was renamed {path.name}.proposed."
            return complaint

        return set_aside

    def _loses_work(self, damage: Damage, sandbox: Sandbox, scope: Scope) -> bool:
        """Say whether a command wipes, or removes paths where git sees edits or new files among tracked ones."""
        if damage.wipes or not damage.removed:
            return damage.wipes
        top = self._workspace.top
        if repository_root(top) != top:
            return False
        paths = [str(path.relative_to(top)) for path in damage.removed[:MOST_PATHS]]
        # In the sandbox, since the agent may have made this repository and its config.
        query = f"cd {shlex.quote(str(top))} && {shlex.join([*GIT_STATUS, *paths])} 2>/dev/null"
        status = sandbox.run(query, GIT_SECONDS, scope.stop).output
        entries = [(entry[:2], entry[3:].rstrip("/")) for entry in status.split("\0") if entry]
        within = tuple(f"{path}/" for path in paths)
        return any(name.startswith(within) if state == "??" else "D" not in state for state, name in entries)


def _outcome(finished: Finished, stop: Stop, timeout: float) -> StepEnded:
    ended = StepEnded(at=0, status="success", output=finished.output, dropped_bytes=finished.dropped_bytes)
    if finished.timed_out:
        return replace(ended, status="error", error=f"Timed out after {timeout:g} s.", error_class="timeout")
    if finished.exit_code == 0:
        return replace(ended, exit_code=0)
    if stop.cause:
        return replace(ended, status="interrupted", error=stop.cause.reason)
    error = f"Exit status {finished.exit_code}."
    return replace(ended, status="error", error=error, error_class="exit", exit_code=finished.exit_code)

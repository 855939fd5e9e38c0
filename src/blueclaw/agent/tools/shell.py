"""shell_command."""

import os
import shlex
import subprocess
from pathlib import Path

from msgspec import Struct

from blueclaw.agent.sandbox.process import Finished
from blueclaw.agent.sandbox.sandbox import Sandbox
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.tools.wipes import Damage, assess
from blueclaw.agent.workspace import Workspace
from blueclaw.config.schema import Config
from blueclaw.record.events import ErrorClass, StepEnded, StepStatus

GIT_SECONDS, MOST_PATHS = 20, 2000
GIT_STATUS = "git --no-optional-locks --literal-pathspecs status --porcelain -z -unormal --ignore-submodules --".split()


class ShellCommand(Struct):
    """Run bash in the workspace. Each command is a new sandboxed shell, and its background processes end
    with it. Set network only if it needs the network; the user must approve that."""

    command: str
    network: bool = False


def shell_tools(workspace: Workspace, sandbox: Sandbox | None, config: Config) -> list[Tool]:
    def run(arguments: ShellCommand, scope: Scope) -> StepEnded:
        assert sandbox
        command = arguments.command
        if "\0" in command or not command.strip():
            raise ToolError("The command is empty or holds a NUL character.", "schema")
        if not sandbox.launcher.complete:
            scope.require("unsandboxed", command)
        if arguments.network and not config.sandbox.network and sandbox.launcher.name != "none":
            scope.require("network", command)
        if _loses_work(assess(command, workspace.root), workspace.root, sandbox, scope):
            scope.require("wipe", command)
        # git takes its config and hooks from whichever folder a `commondir` file names.
        redirects = [path.with_name("commondir") for path in workspace.frozen() if path.match(".git/config")]
        absent = [path for path in (*workspace.settings_files, *redirects) if not os.path.lexists(path)]
        finished = sandbox.run(command, config.timeouts.command_s, scope.stop, arguments.network)
        status, error, error_class = _verdict(finished, scope, config.timeouts.command_s)
        # No mount can guard a file that does not exist.
        made = [hook for path in absent if path.name == "hooks" for hook in path.glob("*") if not hook.suffix]
        for path in (path for path in (*absent, *made) if path.is_symlink() or path.is_file()):
            path.replace(f"{path}.proposed")
            error = f"{path.name} is the user's to write, so yours was renamed {path.name}.proposed."
            status, error_class = "error", "sandbox"
        return StepEnded(
            at=0,
            status=status,
            output=finished.output,
            error=error,
            error_class=error_class,
            exit_code=None if finished.timed_out or scope.stop.cause else finished.exit_code,
            sandbox=sandbox.launcher.name,
            dropped_bytes=finished.dropped_bytes,
        )

    return [tool("shell_command", ShellCommand, run)]


def _verdict(finished: Finished, scope: Scope, timeout: float) -> tuple[StepStatus, str | None, ErrorClass | None]:
    if finished.timed_out:
        return "error", f"Timed out after {timeout:g} s.", "timeout"
    if finished.exit_code == 0:
        return "success", None, None
    if scope.stop.cause:
        return "interrupted", scope.stop.cause.reason, None
    return "error", f"Exit status {finished.exit_code}.", "exit"


def _loses_work(damage: Damage, root: Path, sandbox: Sandbox, scope: Scope) -> bool:
    """Removing loses work where git sees edits, or new files among tracked ones."""
    repository = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), None)
    if damage.wipes or not damage.removed or repository is None:
        return damage.wipes
    paths = [str(path.relative_to(repository)) for path in damage.removed[:MOST_PATHS]]
    query = [*GIT_STATUS, *paths]
    if repository == root:
        status = sandbox.run(f"{shlex.join(query)} 2>/dev/null", GIT_SECONDS, scope.stop).output
    else:  # out of the sandbox's sight, and so beyond the agent's changing
        done = subprocess.run(query, cwd=repository, capture_output=True, timeout=GIT_SECONDS, check=False)
        status = done.stdout.decode(errors="replace")
    entries = [(entry[:2], entry[3:].rstrip("/")) for entry in status.split("\0") if entry]
    within = tuple(f"{path}/" for path in paths)
    return any(name.startswith(within) if state == "??" else "D" not in state for state, name in entries)

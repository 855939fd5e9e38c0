"""Runs a workspace's commands in the best sandbox that works here."""

import os
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from blueclaw.agent.sandbox.launchers import Launcher, candidates
from blueclaw.agent.sandbox.policy import Policy, base_policy, set_up_git
from blueclaw.agent.sandbox.process import CannotStart, Finished, Shell
from blueclaw.agent.stop import Stop
from blueclaw.agent.workspace import Workspace
from blueclaw.config.schema import SandboxConfig

Guards = tuple[tuple[Path, bool | None, int], ...]  # each path, whether it is hidden or frozen, and its inode


class Sandbox:
    """A shell starts while the model thinks, so that a command does not wait for it."""

    def __init__(self, workspace: Workspace, config: SandboxConfig) -> None:
        self.problems: dict[str, str] = {}  # why each better sandbox could not start
        self._workspace, self._config = workspace, config
        self._temp = tempfile.TemporaryDirectory(prefix="blueclaw-", ignore_cleanup_errors=True)
        # bubblewrap dies with the thread that started it, so all shells start on one that lasts.
        self._starter = ThreadPoolExecutor(1)
        self._spare: Future[tuple[Shell, Guards]] = self._starter.submit(self._choose)
        self._chosen = self._spare

    @property
    def launcher(self) -> Launcher:
        return self._chosen.result()[0].launcher

    def run(self, command: str, timeout: float, stop: Stop, network: bool = False, fresh: bool = False) -> Finished:
        """`fresh` is for a command whose result earlier commands must have had no means to affect."""
        launcher, one_off = self.launcher, fresh or (network and not self._config.network)
        shell = None
        try:
            shell, guards = self._spare.result()
            # A guard is a mount on an inode: it is lost when the user's editor replaces the file.
            if one_off or guards != self._guards() or not shell.usable:
                shell.close()
                self._spare = self._starter.submit(self._start, launcher, network)
                shell, _ = self._spare.result()
            return shell.run(command, timeout, stop)
        finally:
            if shell and one_off:
                shell.close()
            if not (shell and shell.usable):
                self._spare = self._starter.submit(self._start, launcher)

    def close(self) -> None:
        with suppress(CannotStart):
            if not self._spare.cancel():
                self._spare.result()[0].close()
        self._starter.shutdown()
        self._temp.cleanup()

    def _choose(self) -> tuple[Shell, Guards]:
        temp = Path(self._temp.name).resolve()
        set_up_git(temp, self._workspace)
        self._policy: Policy = base_policy(self._workspace, self._config, temp)
        *confining, last_resort = candidates(self._config.kind)
        for launcher in confining:
            try:
                return self._start(launcher)
            except CannotStart as error:
                self.problems[launcher.name] = str(error)
        return self._start(last_resort)

    def _start(self, launcher: Launcher, network: bool = False) -> tuple[Shell, Guards]:
        guards = self._guards()
        policy = replace(
            self._policy,
            hidden=(*self._policy.hidden, *(path for path, hidden, _ in guards if hidden)),
            frozen=tuple(path for path, hidden, _ in guards if hidden is False),
            network=network or self._config.network,
        )
        return Shell(launcher, policy), guards

    def _guards(self) -> Guards:
        workspace = self._workspace
        guards: list[tuple[Path, bool | None, int]] = []
        frozen = [path for path in workspace.frozen() if path.is_relative_to(workspace.root)]
        for path in (*workspace.hidden(), *frozen):
            with suppress(OSError):
                if path.parts[-2:] == (".git", "hooks") and not path.exists():
                    path.mkdir()
                guards.append((path, path not in frozen, os.stat(path).st_ino))
        with suppress(OSError):
            guards.append((workspace.root, None, os.stat(workspace.root).st_ino))
        return tuple(guards)

"""Runs a workspace's commands in the best sandbox that works here."""

import math
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from blueclaw.agent.sandbox.launchers import Launcher, candidates
from blueclaw.agent.sandbox.policy import Policy, base_policy, inodes_of, with_guards
from blueclaw.agent.sandbox.process import CannotStart, Finished, Observer, Shell
from blueclaw.agent.sandbox.temp import TempFolder, remove_abandoned
from blueclaw.agent.stop import Stop
from blueclaw.agent.workspace import Workspace
from blueclaw.config.schema import SandboxConfig

NOBODY = Observer()


class Sandbox:
    """Runs commands, from any thread. A shell starts while the model thinks, so that a command does not wait."""

    def __init__(self, workspace: Workspace, config: SandboxConfig, end_mark: Path | None = None) -> None:
        """The time of the file `end_mark` is set whenever a shell has ended, also after blueclaw was killed."""
        self.problems: dict[str, str] = {}  # why each better sandbox could not start
        self._workspace, self._config, self._end_mark = workspace, config, end_mark
        self._temp = TempFolder()
        self._loopback: int | None = None
        self._lock, self._starter = threading.Lock(), ThreadPoolExecutor(1)
        self._first = self._starter.submit(self._choose)
        self._spare: Future[Shell] | None = self._first
        threading.Thread(target=remove_abandoned).start()

    @property
    def launcher(self) -> Launcher:
        """The kind of sandbox that is used."""
        return self._first.result().launcher

    @property
    def reports_writes(self) -> bool:
        """Whether an observer hears of each write before it happens."""
        return self._first.result().reports_writes

    def run(
        self,
        command: str,
        timeout: float,
        stop: Stop,
        network: bool = False,
        fresh: bool = False,
        read_only: bool = False,
        observer: Observer = NOBODY,
    ) -> Finished:
        """Run a command to its end. `fresh` is for one whose result earlier commands must not be able to affect."""
        one_off = fresh or (network and not self._config.network)
        shell = self._take(self._policy(network, read_only), one_off)
        try:
            return self._run_in(shell, command, timeout, stop, observer)
        finally:
            with self._lock:
                if self._spare is None and shell.usable and not one_off:
                    self._spare = Future()
                    self._spare.set_result(shell)
                else:
                    self._starter.submit(shell.close)
                    self._spare = self._spare or self._starter.submit(self._start_spare, read_only)

    def start(self, command: str, stop: Stop, network: bool, read_only: bool, observer: Observer) -> Future[Finished]:
        """Start a command that goes on until it ends or is stopped. Later commands share its loopback."""
        shell = self._take(self._policy(network, read_only), fresh=True)
        if self.launcher.name == "bubblewrap" and self._loopback is None and not shell.policy.network:
            with suppress(OSError):
                self._loopback = os.open(f"/proc/{shell.pid}/ns/net", os.O_RDONLY)

        finished: Future[Finished] = Future()

        def run() -> None:
            try:
                with closing(shell):
                    result = self._run_in(shell, command, math.inf, stop, observer)
                finished.set_result(result)
            except Exception as error:
                finished.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return finished

    def close(self) -> None:
        """End the waiting shell, and remove the temp folder."""
        with suppress(CannotStart, OSError):
            if self._spare and not self._spare.cancel():
                self._spare.result().close()
        self._starter.shutdown()
        if self._loopback is not None:
            os.close(self._loopback)
        self._temp.remove()

    def _choose(self) -> Shell:
        self._base = replace(base_policy(self._workspace, self._config, self._temp.path), end_mark=self._end_mark)
        policy = replace(with_guards(self._base, self._workspace, False), network=self._config.network)
        *confining, last_resort = candidates(self._config.kind)
        for launcher in confining:
            try:
                return Shell(launcher, policy)
            except CannotStart as error:
                self.problems[launcher.name] = str(error)
        return Shell(last_resort, policy)

    def _policy(self, network: bool, read_only: bool) -> Policy:
        self._first.result()
        network = network or self._config.network
        policy = with_guards(self._base, self._workspace, read_only)
        return replace(policy, network=network, loopback=None if network else self._loopback)

    def _start_spare(self, read_only: bool) -> Shell:
        return Shell(self.launcher, self._policy(False, read_only))

    def _take(self, policy: Policy, fresh: bool) -> Shell:
        spare = None
        if not fresh:
            with self._lock:
                spare, self._spare = self._spare, None
        with suppress(CannotStart):
            if spare:
                shell = spare.result()
                if shell.usable and shell.policy == policy:
                    return shell
                shell.close()
        return Shell(self.launcher, policy)

    def _run_in(self, shell: Shell, command: str, timeout: float, stop: Stop, observer: Observer) -> Finished:
        if not (shell.launcher.use_seccomp and shell.launcher.complete):
            return shell.run(command, timeout, stop, observer)
        covered = inodes_of(shell.policy.hidden)

        def hide_new_files() -> None:
            new = inodes_of(self._workspace.env_files()[0]).items() - covered.items()
            if new and shell.usable:
                shell.hide([path for path, _ in new])
                covered.update(new)
            if observer.on_tick:
                observer.on_tick()

        return shell.run(command, timeout, stop, replace(observer, on_tick=hide_new_files))

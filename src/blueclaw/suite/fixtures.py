"""The files that a trial starts from: a fixture, what `setup` makes of it, and the case's own."""

import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from blueclaw.agent.copying import copy_folder
from blueclaw.agent.git import program_outside
from blueclaw.agent.stop import Stop
from blueclaw.config.paths import repository_root
from blueclaw.errors import BlueclawError
from blueclaw.suite.commands import failure_of, sandbox_in
from blueclaw.suite.spec import Spec
from blueclaw.suite.suite import Suite
from blueclaw.suite.writing import remove_inside, write_inside

GIT_PREFIX = "git:"
NO_NETWORK = "It had no network. To give it one, run `blueclaw trust` on the spec, or add `--allow network`."


class Commit(NamedTuple):
    """A fixture that is the repository as it was."""

    repository: Path
    id: str


def find_fixture(spec: Spec, number: int, key: str = "fixture") -> Path | Commit | None:
    """The folder or commit that a case's `fixture` or `verify_fixture` names."""
    name: str | None = getattr(spec.cases[number], key)
    if name is None:
        return None
    beside = spec.path.resolve().parent
    top = repository_root(beside)
    folder = Path(os.path.realpath(beside / name.replace("\\", "/").replace("\0", "")))
    if folder.is_dir() and not name.startswith(GIT_PREFIX):
        # A spec from a stranger must not hand the model any folder that it likes.
        if not folder.is_relative_to(top or beside):
            spec.fail(number, key, f"{key} {name!r} is outside the spec's {'repository' if top else 'folder'}.")
        return folder
    if key != "fixture":
        spec.fail(number, key, f"{key} {name!r} is no folder beside the spec.")
    ref = f"{name.removeprefix(GIT_PREFIX).strip().replace(chr(0), '')}^{{commit}}"
    if top and (commit := _git(beside, "rev-parse", "--verify", "--quiet", "--end-of-options", ref, check=False)):
        return Commit(top, commit)
    spec.fail(number, key, f"fixture {name!r} is neither a folder beside the spec nor a ref of its git repository.")


class Fixtures:
    """Prepares each distinct start once, in `folder`, and copies it for every trial."""

    def __init__(self, folder: Path, stop: Stop) -> None:
        self._folder, self._stop = folder, stop
        self._prepared: dict[object, Future[Path]] = {}
        self._lock = threading.Lock()

    def lay_out(self, suite: Suite, number: int, workspace: Path) -> None:
        """Fills a new workspace with the files of this case."""
        case, early = suite.spec.cases[number], suite.spec.setup_files[number]
        if case.fixture or case.setup:
            key = (suite.spec.path, case.fixture, tuple(early.items()), tuple(case.setup))
            copy_folder(self._once(key, lambda start: self._prepare(suite, number, start)), workspace)
        workspace.mkdir(parents=True, exist_ok=True)
        for name, content in case.files.items():
            if early.get(name) != content:
                write_inside(workspace, name, content.encode())

    def _once(self, key: object, prepare: Callable[[Path], None]) -> Path:
        """Return the folder for a key. The first trial to ask prepares it, and the others share its result."""
        with self._lock:
            is_first, start = key not in self._prepared, self._folder / f"start-{len(self._prepared):03}"
            prepared = self._prepared.setdefault(key, Future())
        if is_first:
            try:
                prepare(start)
                prepared.set_result(start)
            except BaseException as error:
                prepared.set_exception(error)
        return prepared.result()

    def _prepare(self, suite: Suite, number: int, start: Path) -> None:
        case, fixture = suite.spec.cases[number], find_fixture(suite.spec, number)
        if isinstance(fixture, Commit):
            _check_out(fixture, start, _kept_from_the_agent(suite))
        elif fixture:
            # A checkout's history would show what is left out, and a worktree's leads back to the real one.
            copy_folder(fixture, start, leave_out={*_kept_from_the_agent(suite), fixture / ".git"})
        start.mkdir(parents=True, exist_ok=True)
        for name, content in suite.spec.setup_files[number].items():
            write_inside(start, name, content.encode())
        if not case.setup:
            return
        with sandbox_in(start, suite, "setup") as sandbox:
            for command in case.setup:
                seconds = suite.settings.config.timeouts.command_s
                finished = sandbox.run(command, seconds, self._stop, network=suite.setup_has_network)
                self._stop.check()
                if failure := failure_of(finished, suite.redactor):
                    advice = "" if suite.setup_has_network else f"\n{NO_NETWORK}"
                    raise BlueclawError(f"The setup `{command}` ended with {failure}{advice}")


def _kept_from_the_agent(suite: Suite) -> set[Path]:
    """Return the paths that would give the answers away: the spec, its recordings and the files for `verify`."""
    spec = suite.spec
    named = {case.verify_fixture: number for number, case in enumerate(spec.cases)}
    folders = (find_fixture(spec, number, "verify_fixture") for number in named.values())
    hidden = {folder for folder in folders if isinstance(folder, Path)}
    return {spec.path.resolve(), suite.recordings.folder.resolve(), *hidden}


def _check_out(commit: Commit, start: Path, leave_out: set[Path]) -> None:
    """Writes a commit's files as a new repository with one commit, and changes nothing in the user's."""
    start.mkdir(parents=True)
    index = {"GIT_INDEX_FILE": f"{start}.index"}
    _git(commit.repository, "-c", "core.sparseCheckout=false", "read-tree", commit.id, variables=index)
    _git(commit.repository, "checkout-index", "--all", f"--prefix={start}/", variables=index)
    for path in leave_out:
        if path.is_relative_to(commit.repository) and path != commit.repository:
            remove_inside(start, str(path.relative_to(commit.repository)))
    plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):  # fixed, so that the commit's id is the same in a replay
        plain |= {f"GIT_{role}_NAME": "fixture", f"GIT_{role}_EMAIL": "", f"GIT_{role}_DATE": "2000-01-01T00:00Z"}
    _git(start, "init", "--quiet", "--template=", "--initial-branch=main", variables=plain)
    _git(
        start, "-c", "core.bigFileThreshold=0", "add", "--all", "--force", variables=plain
    )  # one pack is quick to copy
    _git(start, "-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message=Fixture", variables=plain)


def _git(folder: Path, *arguments: str, check: bool = True, variables: dict[str, str] | None = None) -> str:
    """Runs git without the repository's hooks. Without `check`, a failure gives an empty text."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | (variables or {})
    command = [
        program_outside("git", folder) or "git",
        "-c",
        f"core.hooksPath={os.devnull}",
        "-c",
        "core.fsmonitor=false",
        *arguments,
    ]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        if not check:
            return ""
        said = os.fsdecode(getattr(error, "stderr", b"")).strip() or error
        raise BlueclawError(f"git could not lay out the fixture: {said}") from None
    return os.fsdecode(done.stdout).rstrip("\n")

"""The checks of a workspace once the agent has stopped: its files, `unchanged` and `verify`."""

import glob
import hashlib
import os
import stat
from pathlib import Path

from blueclaw.agent.stop import Stop
from blueclaw.checks.unmet import Unmet
from blueclaw.record.events import Noted
from blueclaw.record.run import Run
from blueclaw.store.recorder import Recorder
from blueclaw.store.store import Store
from blueclaw.suite.commands import ending_of, failure_of, sandbox_in
from blueclaw.suite.fixtures import find_fixture
from blueclaw.suite.spec import Case
from blueclaw.suite.suite import Suite
from blueclaw.suite.writing import remove_inside, write_inside

MAX_CHECKED_BYTES = 50_000_000
NAMED_FILES = 10
# Running the tests makes these, so they are no change to the tests.
CACHES = frozenset("__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .git".split())

Fingerprints = dict[str, dict[str, str]]  # for each pattern of `unchanged`, by path


def named_files(case: Case, root: Path) -> dict[str, str | None]:
    """The files that the case's assertions name and that exist, with the text of those that are searched."""
    files: dict[str, str | None] = {}
    for name in {*case.expected_files, *case.expected_file_contains}:
        path = Path(os.path.realpath(root / name))
        if path.is_relative_to(root) and path.exists():
            is_read = (
                name in case.expected_file_contains and path.is_file() and path.stat().st_size <= MAX_CHECKED_BYTES
            )
            files[name] = path.read_bytes().decode(errors="replace") if is_read else None
    return files


def fingerprints(case: Case, root: Path) -> Fingerprints:
    """The present state of every file that `unchanged` covers."""
    found: Fingerprints = {}
    for pattern in case.unchanged:
        named = [root / pattern] if os.path.lexists(root / pattern) else _matches(root, pattern)
        paths = (path for one in named for path in _files_below(one))
        found[pattern] = {str(path.relative_to(root)): _fingerprint(path) for path in paths}
    return found


def _matches(root: Path, pattern: str) -> list[Path]:
    names = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
    return [root / name for name in names if CACHES.isdisjoint(Path(name).parts)]


def _files_below(path: Path) -> list[Path]:
    if path.is_symlink() or not path.is_dir():
        return [path]
    files = []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name not in CACHES]
        files += [Path(folder, name) for name in (*names, *folders) if name in names or Path(folder, name).is_symlink()]
    return files


def _fingerprint(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(mode) or not os.access(path, os.R_OK):
        return f"{mode:o}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_bytecode(covered: Fingerprints, root: Path) -> None:
    """Delete compiled files beside unchanged sources, since Python would run them in the sources' place."""
    folders = {os.path.dirname(path) for files in covered.values() for path in files if path.endswith(".py")}
    for folder in folders:
        if os.path.realpath(root / folder) == str(root / folder):
            remove_inside(root / folder, "__pycache__")


def changed_files(before: Fingerprints, after: Fingerprints, runs: list[Run]) -> list[Unmet]:
    """What fails `unchanged`, with the steps that are known to have done it."""
    unmet = []
    for pattern, old in before.items():
        new, expected = after[pattern], f"{pattern} as it was"
        changed = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
        if changed:
            told = [f"{p} was {'created' if p not in old else 'changed' if p in new else 'deleted'}" for p in changed]
            more = f", and {len(told) - NAMED_FILES} more" if len(told) > NAMED_FILES else ""
            run_id, steps = _steps_that_changed(set(changed), runs)
            unmet.append(Unmet("unchanged", expected, ", ".join(told[:NAMED_FILES]) + more, "failed", steps, run_id))
        elif not old:
            hint = "If the name is right, put the file in `files` or the fixture."
            unmet.append(Unmet("unchanged", expected, "there was no such file to begin with", "cannot_tell", hint=hint))
    return unmet


def _steps_that_changed(paths: set[str], runs: list[Run]) -> tuple[str, tuple[int, ...]]:
    for run in runs:
        root = f"{run.started.workspace}/"
        steps = [step for step in run.steps if any(one.path.removeprefix(root) in paths for one in step.changes)]
        if steps:
            return run.summary.run_id, tuple(step.index for step in steps)
    return runs[-1].summary.run_id, ()


def verify(suite: Suite, number: int, store: Store, run: Run, root: Path, stop: Stop) -> list[Unmet]:
    """Adds the files that the agent was not to see, runs the case's commands, and records how each ended."""
    case, unmet = suite.spec.cases[number], []
    if not case.verify:
        return []
    if isinstance(hidden := find_fixture(suite.spec, number, "verify_fixture"), Path):
        for path in _files_below(hidden):
            if path.is_file() and not path.is_symlink():
                write_inside(root, str(path.relative_to(hidden)), path.read_bytes(), path.stat().st_mode)
    for name, content in case.verify_files.items():
        write_inside(root, name, content.encode())
    recorder = Recorder.reopen(store, run)
    with sandbox_in(root, suite, "verify") as sandbox:
        for n, command in enumerate(case.verify):
            finished = sandbox.run(command, suite.settings.config.timeouts.command_s, stop)
            stop.check()
            details = {"command": command, "exit_code": finished.exit_code, "output": finished.output}
            message = f"{ending_of(finished)}: {command}"
            recorder.write(
                Noted(at=recorder.now(), id=f"verify-{n}", name="verify", message=message, attributes=details)
            )
            if failure := failure_of(finished, suite.redactor):
                unmet.append(Unmet("verify", f"`{command}` exits 0", failure, run_id=run.summary.run_id))
    return unmet

"""Copies a project to another folder, so that it works there."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from blueclaw.errors import BlueclawError

AT_ONCE = 500  # names on one command line
LARGEST_SCRIPT = 1_000_000
# The files of a Python virtual environment that hold its own path, or that of a package installed for editing.
HOLD_PATHS = (
    "pyvenv.cfg",
    "bin/*",
    *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "__editable*.py")),
)


def copy_folder(source: Path, target: Path, leave_out: Collection[Path] = ()) -> None:
    """Copies a folder with its modes and links. Links and virtual environments that led into it lead into the copy."""
    on_the_way = {parent for path in leave_out for parent in path.parents}
    _copy(source, target, set(leave_out), on_the_way)
    relocate(target, source)


def _copy(source: Path, target: Path, leave_out: set[Path], on_the_way: set[Path]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    whole = []
    for path in source.iterdir():
        if path in leave_out:
            continue
        if path in on_the_way and path.is_dir() and not path.is_symlink():
            _copy(path, target / path.name, leave_out, on_the_way)
        else:
            whole.append(path)
    # cp is several times as fast as shutil, and shares blocks where the file system can.
    program = shutil.which("cp", path=os.defpath) or "cp"
    for start in range(0, len(whole), AT_ONCE):
        done = subprocess.run(
            [program, "-RPp", *whole[start : start + AT_ONCE], target], capture_output=True, check=False
        )
        if done.returncode:
            raise BlueclawError(f"Cannot copy {source}: {os.fsdecode(done.stderr).strip()[:300]}")


def relocate(folder: Path, was_at: Path) -> None:
    """Mends the links and virtual environments in a folder that name its old place."""
    for entry in _entries_below(folder):
        if entry.is_symlink() and (leads_to := Path(os.readlink(entry))).is_relative_to(was_at):
            os.unlink(entry)
            os.symlink(folder / leads_to.relative_to(was_at), entry)
        elif entry.path.endswith(f"/node_modules/.bin/{entry.name}"):  # pnpm writes scripts there, and not links
            _rewrite(Path(entry), folder, was_at)
        elif entry.name == "pyvenv.cfg":
            for pattern in HOLD_PATHS:
                for path in Path(entry).parent.glob(pattern):
                    _rewrite(path, folder, was_at)


def _entries_below(folder: Path) -> Iterator[os.DirEntry[str]]:
    waiting = [str(folder)]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    yield entry


def _rewrite(path: Path, folder: Path, was_at: Path) -> None:
    """Puts the new place for the old in a text file, unless a link makes it a file of somewhere else."""
    if os.path.realpath(path) != os.path.join(os.path.realpath(folder), path.relative_to(folder)):
        return
    if not path.is_file() or path.stat().st_size > LARGEST_SCRIPT:
        return
    content, old = path.read_bytes(), re.escape(os.fsencode(was_at))
    changed = re.sub(old + rb"(?![\w.-])", lambda _: os.fsencode(folder), content)
    if changed != content and b"\0" not in content:
        path.write_bytes(changed)

"""A sandbox's private temp folder, and the removal of those that a killed blueclaw left."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

PREFIX = "blueclaw-sandbox-"


class TempFolder:
    """A folder that is locked for as long as this process lives."""

    def __init__(self) -> None:
        # It gets its name once it is locked, or another blueclaw could take it for abandoned.
        draft = Path(tempfile.mkdtemp(prefix="blueclaw-new-")).resolve()
        self._lock = os.open(draft, os.O_RDONLY)
        with suppress(OSError):  # on a file system without locks, no sweep can lock it either
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        self.path = draft.rename(draft.with_name(PREFIX + os.urandom(6).hex()))

    def remove(self) -> None:
        """Remove the folder with all that is in it."""
        remove_tree(self.path)
        os.close(self._lock)


def remove_abandoned() -> None:
    """Remove this user's temp folders whose process is gone."""
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(folder).st_uid == os.getuid():
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove_tree(path)
            finally:
                os.close(folder)


def remove_tree(path: Path) -> None:
    """Remove a folder, however deep it is and whatever its modes. It never raises."""
    with suppress(RecursionError):
        shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            with suppress(OSError):
                subprocess.run([*command, path.absolute()], env={"PATH": os.defpath}, capture_output=True, check=False)

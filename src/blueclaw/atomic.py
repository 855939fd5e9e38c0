"""Writes files so that a reader meets the old content or the new, also after a crash or a full disk."""

import os
import stat
from pathlib import Path


def replace_file(path: Path, data: bytes, mode: int | None = 0o600, durable: bool = False) -> None:
    """Put a file in place of whatever is there, or a link if `mode` says so. With no mode, the umask decides."""
    draft = path.with_name(f".blueclaw-{os.urandom(6).hex()}")
    try:
        if mode and stat.S_ISLNK(mode):
            draft.symlink_to(os.fsdecode(data))
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if mode else 0o666), "wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if mode:
                draft.chmod(stat.S_IMODE(mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_keeping_mode(path: Path, data: bytes, new_mode: int | None = None, durable: bool = False) -> None:
    """Create a file and its folders, or replace one that is not read-only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only. It was left as it is.")
    replace_file(path, data, path.stat().st_mode if path.exists() else new_mode, durable)

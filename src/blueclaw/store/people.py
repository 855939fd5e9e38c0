"""Who is at this machine, and which machine it is."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from blueclaw.store.database import LONGEST_NAME, make_private_folder


def this_user() -> str:
    """Owns the runs that are recorded or imported here."""
    name = os.environ.get("BLUECLAW_OWNER", "").strip() or _login_name(os.environ.get("USER"))
    return name.encode(errors="replace").decode()[:LONGEST_NAME]


@cache
def _login_name(_user_variable: str | None) -> str:
    """Remembered, since without that variable each call asks the system's list of users."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def kept_random(path: Path) -> str:
    """A private random value that is made once, even when several processes ask at the same moment."""
    if not path.exists():
        make_private_folder(path.parent)
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(os.urandom(24).hex())
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    return path.read_text().strip()

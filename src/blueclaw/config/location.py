"""Which project a folder belongs to, and which store it uses. Most folders need no file parsed for that."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.config.paths import config_files, env_files
from blueclaw.config.store_address import LOCAL, STORE_VARIABLE, check_store
from blueclaw.errors import UsageError

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings

SEARCHED_BYTES = 1_000_000


def has_config(folder: Path | None = None) -> bool:
    """Say whether the user or the folder's project has a blueclaw.yaml."""
    return bool(config_files(folder))


def store_url(folder: Path, settings: Settings | None = None) -> str | None:
    """Return the address of the folder's store, or None for SQLite.

    The environment comes first, then .env, then the config.
    """
    chosen = os.environ.get(STORE_VARIABLE)
    if not chosen and (settings or _may_name_a_store(folder)):
        from blueclaw.config.settings import load_settings

        settings = settings or load_settings(folder)
        settings.insist_on(STORE_VARIABLE, "store")
        chosen = settings.dotenv.get(STORE_VARIABLE) or settings.config.store
    try:
        url = check_store(chosen or LOCAL)
    except ValueError as error:
        raise UsageError(f"{STORE_VARIABLE}: {error}.") from None
    return None if url == LOCAL else url


def _may_name_a_store(folder: Path) -> bool:
    for paths, word in ((config_files(folder), "store"), (env_files(folder), STORE_VARIABLE)):
        for path in paths:
            with suppress(OSError), path.open("rb") as file:
                if word.encode() in file.read(SEARCHED_BYTES).replace(b"\0", b""):  # UTF-16 too
                    return True
    return False

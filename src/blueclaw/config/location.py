"""Which store a folder uses."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.config.paths import CONFIG_FILE, ENV_FILE
from blueclaw.errors import UsageError

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings

STORE_VARIABLE = "BLUECLAW_STORE"
LOCAL = "sqlite"
SEARCHED_BYTES = 1_000_000


def check_store(text: str) -> str:
    scheme, separator, rest = text.strip().partition("://")
    if scheme.lower() in ("postgres", "postgresql") and separator:
        # Otherwise part of the password would be taken for the host, and printed in errors.
        if "@" in re.sub(r"^[^@/]*@", "", rest).partition("?")[0] or re.match(r"[^@/]*:[^@]*[/?#][^@=]*@", rest):
            raise ValueError("in a password, write @ as %40, / as %2F and ? as %3F")
        return f"postgresql://{rest}"
    if text.strip().lower() != LOCAL:
        raise ValueError(f"expected postgresql://user@host:port/database, or {LOCAL}")  # it may hold a password
    return LOCAL


def without_password(url: str) -> str:
    return re.sub(r"(?<=password=)[^&]*", "…", re.sub(r"(://[^:/@]*:).*@", r"\1…@", url))


def store_url(project: Path, settings: Settings | None = None) -> str | None:
    """None for SQLite. The environment comes first, then .env, then the config."""
    chosen = os.environ.get(STORE_VARIABLE)
    # Most folders name no store, and their files need not be parsed to know it.
    if not chosen and (
        settings or _mentions(project / CONFIG_FILE, "store") or _mentions(project / ENV_FILE, STORE_VARIABLE)
    ):
        from blueclaw.config.settings import load_settings

        settings = settings or load_settings(project)
        settings.insist_on(STORE_VARIABLE, "store")
        chosen = settings.dotenv.get(STORE_VARIABLE) or settings.config.store
    try:
        url = check_store(chosen or LOCAL)
    except ValueError as error:
        raise UsageError(f"{STORE_VARIABLE}: {error}.") from None
    return None if url == LOCAL else url


def _mentions(path: Path, word: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return word.encode() in file.read(SEARCHED_BYTES)

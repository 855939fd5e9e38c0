"""Where blueclaw keeps things."""

import os
from pathlib import Path

CONFIG_FILE = "blueclaw.yaml"
ENV_FILE = ".env"


def data_home() -> Path:
    if chosen := os.environ.get("BLUECLAW_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_data_path("blueclaw", appauthor=False).resolve()


def resolved(path: str, base: Path) -> Path:
    """A path from a config file, with `~` and links followed."""
    return Path(os.path.realpath(base / os.path.expanduser(path)))

"""The folder in which blueclaw keeps its data."""

import os
from pathlib import Path


def data_home() -> Path:
    """`BLUECLAW_HOME`, or else the platform's folder for a user's data."""
    if chosen := os.environ.get("BLUECLAW_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_data_path("blueclaw", appauthor=False).resolve()

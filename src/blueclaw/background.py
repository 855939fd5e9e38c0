"""Starts another blueclaw, which may outlive this one."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen


def in_background(*arguments: str, stdin: int | None = None, home: Path | None = None) -> Popen[bytes]:
    from subprocess import DEVNULL, Popen

    return Popen(
        [sys.executable, "-P", "-m", "blueclaw", *arguments],  # -P: import nothing from this folder
        env={**os.environ, "BLUECLAW_HOME": str(home)} if home else None,
        stdin=stdin or DEVNULL,
        stdout=DEVNULL,
        stderr=DEVNULL,
        bufsize=0,
        start_new_session=True,
    )

"""Reads a .env file."""

import io
import json
from pathlib import Path

from blueclaw.config.store_address import STORE_VARIABLE
from blueclaw.errors import UsageError

MAX_BYTES = 1_000_000


def read_env_file(path: Path) -> tuple[dict[str, str], str | None]:
    """Return the variables that can be read, and what is wrong if a key may be among those that cannot."""
    from dotenv.parser import parse_stream

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        return {}, f"Cannot read {path}: {error.strerror}."
    if len(data) > MAX_BYTES:
        return {}, f"{path} is larger than the limit of {MAX_BYTES:,} bytes."
    text = data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16
    variables, problem = {}, None
    for line in parse_stream(io.StringIO(text, newline=None)):
        written = line.original.string
        if not (line.error or "\0" in written):
            if line.key and line.value:
                variables[line.key] = line.value.strip()
            continue
        blank_lines = written[: -len(written.lstrip())].count("\n")
        complaint = f"{path}:{line.original.line + blank_lines}: expected NAME=value, in UTF-8 text."
        if STORE_VARIABLE in written:  # every command needs the store
            raise UsageError(complaint)
        if "API_KEY" in written.replace("\0", ""):  # other programs' lines are their business
            problem = problem or complaint
    return variables, problem

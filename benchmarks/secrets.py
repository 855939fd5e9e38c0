"""How much code redaction alters, and how fast it reads: on the source of every installed package."""

import sysconfig
import time
from pathlib import Path

from benchmarks.harness import report
from blueclaw.record.redaction import Redactor

SOURCE = (".py", ".pyi", ".js", ".mjs", ".ts", ".c", ".h")


def main() -> None:
    redactor, lines, altered, size, seconds = Redactor(), 0, 0, 0, 0.0
    for path in Path(sysconfig.get_path("purelib")).rglob("*"):
        if path.suffix in SOURCE and path.is_file():
            source, started = path.read_text("utf-8", "replace"), time.perf_counter()
            redacted = redactor.text(source)
            seconds += time.perf_counter() - started
            kept = set(redacted.split("\n"))
            altered += sum(line not in kept for line in source.split("\n"))
            lines, size = lines + source.count("\n"), size + len(source)
    report(f"Altered, of {lines:,} lines", altered, unit="lines")
    report("Redacted in a second", size / seconds / 1e6, unit="MB")

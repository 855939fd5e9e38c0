"""Scratch folders, the programs under test, and a table of results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.model_server import ModelServer
from tests.support.terminal import Terminal

PEERS = Path(__file__).parents[1] / ".bench"
OURS = str(Path(sys.executable).with_name("blueclaw"))


def peer(requirement: str, program: str = "blueclaw") -> str:
    """Installs a package from PyPI in an environment of its own."""
    folder = PEERS / "".join(character if character.isalnum() else "-" for character in requirement)
    if not (folder / "bin" / program).exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirement.split()], check=True)
    return str(folder / "bin" / program)


@dataclass
class Bench:
    """One program, with a new home and its own scripted model."""

    program: str
    home: Path
    server: ModelServer
    printed: str = ""
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        return {
            "PATH": os.pathsep.join([os.path.dirname(shutil.which("node") or "/usr/local/bin/"), os.defpath]),
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "BLUECLAW_HOME": str(self.home / "data"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "AGENTSVIEW_NO_DAEMON": "1",
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": self.server.url,
            **self.variables,
        }

    def configure(self, **config: object) -> None:
        """Only ours: the peer has no such settings."""
        if self.program == OURS:
            (self.home / "blueclaw.yaml").write_text(json.dumps(config))

    def run(self, *arguments: object) -> float:
        """Returns the seconds that the whole process took."""
        started = time.perf_counter()
        done = subprocess.run(
            [self.program, *map(str, arguments)], cwd=self.home, env=self.environment, input=b"", capture_output=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()[-2000:]
        self.printed = done.stdout.decode()
        assert not self.server.refused, self.server.refused
        return time.perf_counter() - started

    def median(self, *arguments: object, times: int = 7) -> float:
        return median_of(times, lambda: self.run(*arguments))

    def terminal(self) -> Terminal:
        return Terminal([self.program], self.home, self.environment)


@contextmanager
def bench(program: str) -> Iterator[Bench]:
    server = ModelServer()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        if program != OURS:  # its default PDF tool needs a server that it does not install
            Path(home, "blueclaw.yaml").write_text("tools: [web, shell]")
        try:
            yield Bench(program, Path(home).resolve(), server)
        finally:
            server.close()


def median_of(times: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(times))


def side_by_side(times: int, measure: Callable[[str], float], other: str) -> tuple[float, float]:
    """Medians for ours and the peer, taking turns so that both meet the same machine."""
    pairs = [(measure(OURS), measure(other)) for _ in range(times)]
    return statistics.median(ours for ours, _ in pairs), statistics.median(theirs for _, theirs in pairs)


def report(what: str, ours: float, theirs: float | None = None, unit: str = "s") -> None:
    def shown(value: float) -> str:
        if unit == "s":
            return (
                f"{value:.2f} s"
                if value >= 1
                else f"{value * 1000:.{2 if value < 0.001 else 1 if value < 0.1 else 0}f} ms"
            )
        return f"${value:.4f}" if unit == "$" else f"{value:,.0f} {unit}"

    beside = f"{shown(theirs)} | {max(theirs, 1e-9) / ours:.1f}x" if theirs else " |"
    print(f"| {what} | {shown(ours)} | {beside} |", flush=True)

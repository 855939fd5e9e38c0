"""Opt-in tests against programs that other people wrote. A variable gives the path of each."""

import shlex
from dataclasses import dataclass

import psutil
import pytest


@dataclass
class Printed:
    """The environment lines of a running `blueclaw serve`, by their heading."""

    any_sdk: dict
    claude_code: dict
    content: dict


@pytest.fixture
def loopback_only():
    """For programs that may call home, or listen on every address."""
    if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        pytest.skip("opt-in, with loopback only: unshare -rn sh -c 'ip link set lo up; pytest tests/real_senders'")


@pytest.fixture
def printed(world):
    serve, lines = world.spawn("serve", "--port", "0"), Printed({}, {}, {})
    section = lines.any_sdk
    for line in serve.stdout:
        if line.startswith("# For blueclaw"):
            return lines
        if line.startswith("# For Claude Code"):
            section = lines.claude_code
        elif line.startswith("# For the audit"):
            section = lines.content
        elif line.startswith("export "):
            section.update(word.split("=", 1) for word in shlex.split(line.removeprefix("export ")))
    pytest.fail(serve.stderr.read())

"""Importing a Claude Code history, and its cost by day.

The history is the transcripts in $BLUECLAW_BENCH_TRANSCRIPTS as they are. Where those are too few, it is copies of them
with fresh ids, or of made-up ones. $BLUECLAW_BENCH_MB sets its size.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path
from statistics import median

import psutil

from benchmarks.harness import OURS, PEERS, Bench, bench, peer, report, side_by_side
from benchmarks.queries import WORDS
from tests.support.helpers import PEAK_MEMORY
from tests.support.transcripts import Claude, lines, use

FILE_BYTES, SMALL_MB = 1_230_000, 20
IDS = re.compile(rb'((?:[uU]uid|promptId|agentId)": ?"|"(?:msg|req|toolu)_)')
SESSION = re.compile(rb'"sessionId": ?"[^"]*"')


def real_transcripts() -> list[Path]:
    folder = os.environ.get("BLUECLAW_BENCH_TRANSCRIPTS")
    paths = sorted(Path(folder).rglob("*.jsonl")) if folder else []
    return [path for path in paths if b'"parentUuid"' in path.read_bytes()]


def samples() -> list[bytes]:
    if real := real_transcripts():
        return [path.read_bytes().rstrip() + b"\n" for path in real]
    chance, talk = random.Random(1), Claude()
    for turn in range(20):
        talk.user(" ".join(chance.choices(WORDS, k=20)))
        for step in (f"toolu_{turn}_{n}" for n in range(12)):
            output = " ".join(chance.choices(WORDS, k=int(chance.expovariate(1 / 250))))
            talk.reply(step, "Looking.", use(step, command="ls")).result(step, output, toolUseResult={"stdout": output})
        talk.reply(f"end{turn}", "Done.", stop="end_turn")
    # As Claude Code writes them, which ccusage relies on.
    return [lines(talk.rows).replace(b'": ', b'":').replace(b', "', b',"').replace(b".000000Z", b".000Z")]


def copies() -> Iterator[bytes]:
    for number, sample in zip(count(), cycle(samples())):
        yield IDS.sub(rb"\g<1>%x-" % number, sample)


def write_history(folder: Path, total_bytes: int) -> None:
    real = real_transcripts()
    if sum(path.stat().st_size for path in real) < total_bytes:
        write_copies(folder, total_bytes, FILE_BYTES)
        return
    for path in real:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.parent.name)
        total_bytes -= path.stat().st_size
        if total_bytes <= 0:
            return


def write_copies(folder: Path, total_bytes: int, file_bytes: int) -> None:
    supply = copies()
    for number in range(max(1, total_bytes // file_bytes)):
        path = folder / f"project-{number % 12}" / f"{number:08}-0000-4000-8000-000000000000.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while file.tell() < file_bytes:
                file.write(SESSION.sub(b'"sessionId":"%s"' % path.stem.encode(), next(supply)))


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def ccusage() -> str:
    program = PEERS / "ccusage/node_modules/.bin/ccusage"
    if not program.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS / "ccusage", "ccusage@20.0.24"], check=True)
    return str(program)


def finishing(ours: Bench) -> float:
    """Wait for the background process that audits and indexes a large import, and return the seconds."""
    started = time.perf_counter()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            while process.cmdline()[-2:] == ["import", "--finish"] and Path(process.cwd()).samefile(ours.home):
                time.sleep(0.02)
    return time.perf_counter() - started


def import_memory(ours: Bench) -> float:
    """The most megabytes that a first import's processes hold together, counting shared pages once."""
    shutil.rmtree(ours.home / "data")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    most, process = 0, psutil.Popen([OURS, "import"], cwd=ours.home, env=ours.environment, **quiet)
    while process.poll() is None:
        with suppress(psutil.Error):
            most = max(most, sum(one.memory_full_info().pss for one in (process, *process.children())))
        time.sleep(0.5)
    finishing(ours)
    return most / 1e6


def compare_first_imports(ours: Bench, size: int) -> None:
    """Write a history of this many megabytes, and report its first import beside agentsview's."""
    write_history(ours.home / ".claude/projects", size * 10**6)
    agentsview = Bench(peer("agentsview==0.46.1", "agentsview"), ours.home, ours.server)
    wholes: list[float] = []

    def first_import(program: str) -> float:
        if program != OURS:
            shutil.rmtree(ours.home / ".agentsview", ignore_errors=True)
            return agentsview.run("sync")
        shutil.rmtree(ours.home / "data", ignore_errors=True)
        seconds = ours.run("import")
        wholes.append(seconds + finishing(ours))
        return seconds

    report(f"First import of {size} MB", *side_by_side(3, first_import, agentsview.program))
    report("Until it is audited and indexed too", median(wholes))


def main() -> None:
    size = int(os.environ.get("BLUECLAW_BENCH_MB", 336))
    with bench(OURS) as ours:
        compare_first_imports(ours, SMALL_MB)
    with bench(OURS) as ours:
        compare_first_imports(ours, size)
        usage = Bench(ccusage(), ours.home, ours.server)
        report("On disk", megabytes(ours.home / "data"), megabytes(ours.home / ".agentsview"), "MB")
        report("Its processes together", import_memory(ours), unit="MB")
        report("Import with nothing new", ours.median("import"))
        by_day, daily = ("trace", "stats", "--by", "day", "--json"), ("claude", "daily", "--offline", "--json")
        report("Cost by day", ours.median(*by_day), usage.median(*daily))
        tokens = json.loads(ours.printed)["total_tokens"]
        report("Tokens counted", tokens, json.loads(usage.printed)["totals"]["totalTokens"], "")
    with bench(OURS) as ours:
        write_copies(ours.home / ".claude/projects", size * 3 * 10**6, size * 3 * 10**6)
        measured = Bench(sys.executable, ours.home, ours.server)
        report(f"First import of one {size * 3:,} MB file", measured.run("-c", PEAK_MEMORY, OURS, "import"))
        report("Its largest process", int(measured.printed.split()[-1]) / 1024, unit="MB")
        finishing(ours)

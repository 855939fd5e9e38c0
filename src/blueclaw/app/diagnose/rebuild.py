"""`doctor --rebuild`, with the work on a large store shared between processes."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress

from blueclaw.app.opening import opened_store
from blueclaw.errors import BlueclawError
from blueclaw.store.store import Store

RUNS_A_PROCESS = 2500
MOST_PROCESSES = 4


def rebuild(store: Store, note: Callable[[str], None]) -> None:
    """Replace the caches of the present folder's store, and fill them from its events."""
    store.caches.clear()
    runs = store.db.value("SELECT count(*) FROM runs")
    shares = min(runs // RUNS_A_PROCESS, os.cpu_count() or 1, MOST_PROCESSES)
    if shares > 1:
        note(f"Summarising {runs:,} runs…")
        # A forked process would share SQLite's record of the locks that this one holds.
        spawning = multiprocessing.get_context("spawn")
        with ExitStack() as stack:
            helpers = [spawning.Process(target=_help, args=(share, shares)) for share in range(1, shares)]
            for helper in helpers:
                helper.start()
                stack.callback(helper.kill)
            store.caches.summarise_share(0, shares)
            for helper in helpers:
                helper.join()
    store.refresh(index=True)


def _help(share: int, shares: int) -> None:
    """Summarise one share of the runs. The main process does what this leaves undone, and reports failures."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000, 20, 20)
    with suppress(BlueclawError), opened_store() as store:
        store.caches.summarise_share(share, shares)

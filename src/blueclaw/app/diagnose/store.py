"""Checks the store, and the log of internal errors."""

import os
import shutil
from collections.abc import Iterator

from blueclaw import error_log
from blueclaw.app.diagnose.diagnosis import Diagnosis
from blueclaw.checks.judge import judge
from blueclaw.config.location import store_url
from blueclaw.config.settings import Settings
from blueclaw.errors import BlueclawError
from blueclaw.store.database import DAMAGE_ADVICE
from blueclaw.store.store import Store
from blueclaw.views import text

NAMED_RUNS = 20
LOW_DISK_BYTES = 100_000_000


def check_store(settings: Settings, read_events: bool) -> Iterator[Diagnosis]:
    """Check that the store opens, is whole and private, and has room."""
    home = settings.home
    try:
        with Store(home, url=store_url(settings.project, settings), judge=judge) as store:
            if damage := store.db.damage():
                fix = f"{DAMAGE_ADVICE} If not, restore a copy, or use `sqlite3 FILE .recover`."
                yield Diagnosis("store", False, f"It is damaged: {damage}", fix)
                return
            unreadable, runs, db = store.unreadable(verify=read_events), text.count(store.count(), "run"), store.db
    except BlueclawError as error:
        problem, _, fix = str(error).partition(". ")
        yield Diagnosis("store", False, f"{problem}.", fix)
        return
    if unreadable:
        detail = f"{text.count(len(unreadable), 'run')} cannot be read: {', '.join(unreadable[:NAMED_RUNS])}"
        fix = "Restore a copy of the store, or run `blueclaw trace purge --unreadable`. Other runs are not affected."
        yield Diagnosis("store", False, detail, fix)
    if db.is_shared:
        yield Diagnosis("store", True, f"{runs} in {db.name}")
    elif not (os.access(home, os.W_OK) and os.access(db.name, os.W_OK)):
        yield Diagnosis("store", False, f"{db.name} is read-only.", "Fix its permissions, or set BLUECLAW_HOME.")
    elif shutil.disk_usage(home).free < LOW_DISK_BYTES:
        yield Diagnosis("store", False, f"The disk that holds {home} is nearly full.", "Free some space.")
    elif home.stat().st_mode & 0o077:
        yield Diagnosis("store", False, f"Other users can look into {home}.", f"Run: chmod 700 '{home}'")
    else:
        yield Diagnosis("store", True, f"{runs} in {home}")


def check_error_log(_: Settings) -> Iterator[Diagnosis]:
    """Name the log of internal errors. What is in it is past, so it fails no check."""
    if headings := error_log.headings():
        detail = f"{text.count(len(headings), 'internal error')} in {error_log.log_path()}. The latest: {headings[-1]}"
        yield Diagnosis("errors", True, detail, "These are faults in blueclaw. Send that file with a bug report.")
    else:
        yield Diagnosis("errors", True, f"no internal errors in {error_log.log_path()}")

"""Keeps the store current with the agents' histories, once the user has asked for that."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from blueclaw.ingest import jobs
from blueclaw.store import cursors
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.ingest.importer import Report


def pending(store: Store) -> jobs.Plan:
    """Plan to read what the histories have gained, if they are followed, and what a better reader should read again."""
    stamps = cursors.stamps(store.db)
    files = jobs.history_files()[0] if cursors.following(store.db) == "on" else {}
    files |= {path: source for path, source in jobs.outdated_files(stamps).items() if path not in files}
    return jobs.plan(store.db, files, stamps)


def catch_up(store: Store) -> Report | None:
    """Import all that is pending, in this process, so that a server's thread can call it. None if nothing was."""
    plan = pending(store)
    if not plan.jobs:
        return None
    from blueclaw.ingest.importer import Importer

    return Importer(store, may_fork=False).carry_out(plan)


def offer(store: Store) -> str | None:
    """Say which histories are not in the record, unless the user has chosen whether to follow them."""
    if cursors.following(store.db) != "unasked" or not (files := jobs.history_files()[0]):
        return None
    missing = Counter(
        job.source.title for job in jobs.plan(store.db, files, cursors.stamps(store.db)).jobs if job.source
    )
    if not missing:
        return None
    found = ", ".join(f"{title} ({count:,} {'file' if count == 1 else 'files'})" for title, count in missing.items())
    return f"Not in the record yet: the history of {found}. `blueclaw import` brings it in and keeps it current."

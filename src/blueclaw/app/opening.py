"""Opens the store that a folder uses, for any front end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.app.spooled import take_spooled_runs
from blueclaw.background import in_background
from blueclaw.checkouts import checkout_of
from blueclaw.checks.judge import judge
from blueclaw.config.location import has_config, store_url
from blueclaw.config.paths import CONFIG_FILE, find_project
from blueclaw.errors import BlueclawError
from blueclaw.home import data_home
from blueclaw.store import cursors, prices, rules
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings
    from blueclaw.ingest.importer import Report

Say = Callable[[str], None]
NOTICEABLE_BYTES = 50_000_000


def _stay_silent(message: str) -> None:
    pass


@contextmanager
def opened_store(
    settings: Settings | None = None,
    *,
    forwarding: bool = True,
    local: bool = False,
    current: bool = False,
    warn: Say = _stay_silent,
    note: Say = _stay_silent,
) -> Iterator[Store]:
    """Open the store with the folder's prices and audit rules, and close it at the end.

    A caller that writes passes its settings, so that the keys in .env are known for secrets. Its runs are then
    forwarded at the end, unless `forwarding` is off. `local` ignores a team's store. With `current`, other agents'
    histories are caught up with first.
    """
    here = settings or _settings_if_configured(warn)
    project = here.project if here else find_project()
    url = None if local else store_url(Path.cwd(), here)
    with Store(data_home(), settings.redactor() if settings else None, url=url, judge=judge) as store:
        store.warn, store.present_project = warn, _present_project
        store.caches.announce = lambda runs: note(f"Bringing {runs:,} runs up to date, this once…")
        prices.save(store.db, str(project), here.config.prices if here else {})
        rules.save(store.db, str(project), here.config.audit if here else None)
        take_spooled_runs(store)
        if current:
            try:
                _catch_up(store, here, warn, note)
            except BlueclawError as error:  # a full or read-only store can still be read
                warn(f"{error} The newest runs of other agents may be missing.")
        try:
            yield store
        finally:
            if settings and settings.config.forward.endpoint and forwarding:
                forward_in_background()


def _settings_if_configured(warn: Say) -> Settings | None:
    """Load settings only where there is a config file, since most reading commands start faster without."""
    if not has_config():
        return None
    from blueclaw.config.settings import load_settings

    settings = load_settings()
    if any(setting.name == "audit" for setting in settings.pending):
        warn(f"The `audit` section of {CONFIG_FILE} is not in effect until you run `blueclaw trust`.")
    return settings


def _present_project() -> str:
    folder = str(Path.cwd())
    return checkout.repository if (checkout := checkout_of(folder)) else folder


def _catch_up(store: Store, settings: Settings | None, warn: Say, note: Say) -> None:
    from blueclaw.ingest import current

    plan = current.pending(store)
    if plan.jobs:
        from blueclaw.config.settings import load_settings
        from blueclaw.ingest.importer import Importer

        settings = settings or load_settings()
        store.redactor = settings.redactor()
        if (size := sum(job.size for job in plan.jobs if not job.cursor)) > NOTICEABLE_BYTES:
            note(f"Reading {size / 1e6:,.0f} MB of other agents' histories…")
        after_import(store, settings, Importer(store).carry_out(plan))
    elif cursors.following(store.db) == "on":  # a process that is killed writes nothing
        _add_observations(store)
    for path, problem in plan.skipped.items():
        warn(f"Skipped {path.encode(errors='replace').decode()}: {problem}.")
    if offer := current.offer(store):
        note(offer)


def after_import(store: Store, settings: Settings, report: Report) -> None:
    """Add what was seen of the runs from outside, have a large import finished, and pass on what has changed."""
    _add_observations(store)
    if report.left_work:
        in_background("import", "--finish")
    if report.changed and settings.config.forward.endpoint:
        forward_in_background()


def _add_observations(store: Store) -> None:
    from blueclaw.glance.collecting import add_observations

    add_observations(store, data_home())


def forward_in_background() -> None:
    """Start a process that sends finished runs to the configured endpoint."""
    in_background("forward")

"""Opens the store that a folder uses, for any front end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from blueclaw.background import in_background
from blueclaw.checks.judge import judge
from blueclaw.config.location import store_url
from blueclaw.config.paths import CONFIG_FILE, data_home
from blueclaw.record.redaction import Redactor, secret_values
from blueclaw.store import prices, rules
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings

Say = Callable[[str], None]


def _stay_silent(message: str) -> None:
    pass


@contextmanager
def opened_store(
    settings: Settings | None = None,
    *,
    forwarding: bool = True,
    local: bool = False,
    warn: Say = _stay_silent,
    note: Say = _stay_silent,
) -> Iterator[Store]:
    """Open the store with the folder's prices and audit rules, and close it at the end.

    A caller that writes passes its settings, so that the keys in .env are known for secrets. Its runs are then
    forwarded at the end, unless `forwarding` is off. `local` ignores a team's store. `note` hears of long waits.
    """
    project = settings.project if settings else Path.cwd().resolve()
    here = settings or _settings_if_configured(project, warn)
    url = None if local else store_url(project, here)
    with Store(data_home(), redactor_for(settings) if settings else None, url=url, judge=judge) as store:
        store.caches.announce = lambda runs: note(f"Bringing {runs:,} runs up to date, this once…")
        prices.save(store.db, str(project), here.config.prices if here else {})
        rules.save(store.db, str(project), here.config.audit if here else None)
        try:
            yield store
        finally:
            if settings and settings.config.forward.endpoint and forwarding:
                forward_in_background()


def _settings_if_configured(project: Path, warn: Say) -> Settings | None:
    """Load settings only where there is a config file, since most reading commands start faster without."""
    if not (project / CONFIG_FILE).exists():
        return None
    from blueclaw.config.settings import load_settings

    settings = load_settings(project)
    if any(setting.name == "audit" for setting in settings.pending):
        warn(f"The `audit` section of {CONFIG_FILE} is not in effect until you run `blueclaw trust`.")
    return settings


def forward_in_background() -> None:
    """Start a process that sends finished runs to the configured endpoint."""
    in_background("forward")


def redactor_for(settings: Settings) -> Redactor:
    """Return a redactor that also knows the values in .env and the model's key."""
    variable = settings.config.model.api_key_env or ""
    named = {"NAMED_API_KEY": settings.variable(variable)}
    return Redactor(secret_values({**settings.dotenv, **named}))

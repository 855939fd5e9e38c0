"""Opens the store for a command, and closes it when the command ends."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from blueclaw.background import in_background
from blueclaw.checks.judge import judge
from blueclaw.config.location import store_url
from blueclaw.config.paths import CONFIG_FILE, data_home
from blueclaw.record.redaction import Redactor, secret_values
from blueclaw.store import prices, rules
from blueclaw.store.store import Store
from blueclaw.views.output import note, warn

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings


def open_store(settings: Settings | None = None, forwarding: bool = True, local: bool = False) -> Store:
    """A command that writes passes its settings, so that the keys in .env are known for secrets."""
    project = Path.cwd().resolve()
    here = settings
    if here is None and (project / CONFIG_FILE).exists():
        from blueclaw.config.settings import load_settings

        here = load_settings(project)
    if here and not settings and any(setting.name == "audit" for setting in here.pending):
        warn(f"The `audit` section of {CONFIG_FILE} is not in effect until you run `blueclaw trust`.")
    config = here.config if here else None
    url = None if local else store_url(project, here)
    store = Store(data_home(), redactor_for(settings) if settings else None, url=url, judge=judge)
    store.caches.announce = lambda runs: note(f"Bringing {runs:,} runs up to date, this once…", "dim")
    click.get_current_context().with_resource(store)
    if settings and settings.config.forward.endpoint and forwarding:
        click.get_current_context().call_on_close(forward_in_background)
    prices.save(store.db, str(project), config.prices if config else {})
    rules.save(store.db, str(project), config.audit if config else None)
    return store


def forward_in_background() -> None:
    in_background("forward")


def redactor_for(settings: Settings) -> Redactor:
    variable = settings.config.model.api_key_env or ""
    named = {"NAMED_API_KEY": settings.variable(variable)}
    return Redactor(secret_values({**settings.dotenv, **named}))

"""Opens the store for a command, and closes it when the command ends."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blueclaw.config.paths import CONFIG_FILE, data_home
from blueclaw.record.redaction import Redactor, secret_values
from blueclaw.store import prices
from blueclaw.store.store import Store

if TYPE_CHECKING:
    from subprocess import Popen

    from blueclaw.config.settings import Settings


def open_store(settings: Settings | None = None, forwarding: bool = True) -> Store:
    """A command that writes passes its settings, so that the keys in .env are known for secrets."""
    project = Path.cwd().resolve()
    config = settings.config if settings else None
    if config is None and (project / CONFIG_FILE).exists():
        from blueclaw.config.settings import read_config

        config = read_config(project)
    store = Store(data_home(), redactor_for(settings) if settings else None)
    click.get_current_context().with_resource(store)
    if settings and settings.config.forward.endpoint and forwarding:
        click.get_current_context().call_on_close(forward_in_background)
    prices.save(store.db, str(project), config.prices if config else {})
    return store


def in_background(*arguments: str, stdin: int | None = None) -> Popen[bytes]:
    """Another blueclaw, which may outlive this one."""
    from subprocess import DEVNULL, Popen

    command = [sys.executable, "-P", "-m", "blueclaw", *arguments]  # -P: import nothing from this folder
    return Popen(command, stdin=stdin or DEVNULL, stdout=DEVNULL, stderr=DEVNULL, bufsize=0, start_new_session=True)


def forward_in_background() -> None:
    in_background("forward")


def redactor_for(settings: Settings) -> Redactor:
    variable = settings.config.model.api_key_env or ""
    named = {"NAMED_API_KEY": os.environ.get(variable) or settings.dotenv.get(variable)}
    return Redactor(secret_values({**settings.dotenv, **named}))

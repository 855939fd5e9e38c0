"""Opens the store for a command, and closes it when the command ends."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from blueclaw.app.opening import opened_store
from blueclaw.store.store import Store
from blueclaw.views.output import note, warn

if TYPE_CHECKING:
    from blueclaw.config.settings import Settings


def open_store(
    settings: Settings | None = None, forwarding: bool = True, local: bool = False, current: bool | None = None
) -> Store:
    """Open the store as `opened_store` does, until the present command ends.

    A command that passes no settings only reads, and so by default catches up with other agents first.
    """
    current = settings is None if current is None else current
    opening = opened_store(
        settings, forwarding=forwarding, local=local, current=current, warn=warn, note=lambda text: note(text, "dim")
    )
    return click.get_current_context().with_resource(opening)

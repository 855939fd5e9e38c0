"""`blueclaw watch`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from blueclaw.cli.sessions import glance_config, store_for_glance
from blueclaw.errors import UsageError

if TYPE_CHECKING:
    from blueclaw.tui.watch_feed import Feed

quiet_option = click.option("-q", "--quiet", is_flag=True, help="No sounds and no notifications.")


def open_feed(quiet: bool) -> Feed:
    """Open the changing list that `watch` and `tray` show."""
    from blueclaw.tui.watch_feed import Feed

    return Feed(store_for_glance(), glance_config(), quiet)


@click.command()
@quiet_option
def watch(quiet: bool) -> None:
    """Follow the running conversations. Enter jumps to one, and t opens its trace.

    \b
    Example:
      blueclaw watch
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("`watch` needs a terminal. For a script, there is `blueclaw sessions --json`.")
    from blueclaw.tui.watch import WatchApp
    from blueclaw.views.output import leave

    app = WatchApp(open_feed(quiet))
    app.run()
    leave(app.return_code or 0)

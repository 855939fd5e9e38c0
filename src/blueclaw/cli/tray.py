"""`blueclaw tray`."""

import os
import sys

import click

from blueclaw.cli.watch import open_feed, quiet_option
from blueclaw.errors import BlueclawError, require_extra


@click.command()
@quiet_option
def tray(quiet: bool) -> None:
    """Show an indicator for each conversation in the menu bar or the tray. A click jumps to it.

    \b
    Example:
      blueclaw tray &
    """
    require_extra("tray", "pystray", "PIL")
    try:
        import pystray  # noqa: F401
    except Exception as error:  # each backend has errors of its own
        cause = "DISPLAY is not set" if sys.platform == "linux" and not os.environ.get("DISPLAY") else error
        raise BlueclawError(f"There is no desktop to show a tray on ({cause}). Try `blueclaw watch`.") from None
    from blueclaw.tui.tray import Tray

    Tray(open_feed(quiet)).run()

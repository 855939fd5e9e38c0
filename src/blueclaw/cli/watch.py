"""`blueclaw watch`."""

import sys

import click

from blueclaw.errors import UsageError

quiet_option = click.option("-q", "--quiet", is_flag=True, help="No sounds and no notifications.")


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
    from blueclaw.cli.lookout import Lookout
    from blueclaw.cli.watch_app import WatchApp
    from blueclaw.views.output import leave

    app = WatchApp(Lookout(quiet))
    app.run()
    leave(app.return_code or 0)

"""`blueclaw sessions`."""

import os
import sys

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.glance import GlanceConfig
from blueclaw.config.location import has_config
from blueclaw.config.paths import data_home
from blueclaw.errors import UsageError
from blueclaw.glance.conversations import Glance
from blueclaw.record import clock
from blueclaw.store.database import StoreError
from blueclaw.store.store import Store
from blueclaw.views.output import note, show_json, show_lines, warn
from blueclaw.views.sessions import indicator_line, session_lines, session_shape

DIALECTS = ("tmux", "ansi", "bash", "zsh", "plain")


def glance_config() -> GlanceConfig:
    """Return the `glance` section, without loading the config's parser where there is no file."""
    if not has_config():
        return GlanceConfig()
    from blueclaw.config.settings import read_config

    return read_config().glance


def open_glance() -> Glance:
    """Open the glance for the present command."""
    return Glance(store_for_glance(), glance_config(), data_home())


def store_for_glance() -> Store:
    """Open the store, or an empty one if it is down: most conversations need nothing from it."""
    try:
        return open_store(current=False)
    except StoreError as error:
        warn(f"{error} What only the store knows is left out.")
        return Store(None)


@click.command()
@click.option(
    "--line",
    "dialect",
    type=click.Choice(["auto", *DIALECTS], case_sensitive=False),
    is_flag=False,
    flag_value="auto",
    help="One indicator each, for a status bar or a prompt.",
)
@click.option("--wait", is_flag=True, help="Read long transcripts now, not in the background, to have every cost.")
@click.option("--dismiss", is_flag=True, help="First take dead and ended conversations off the list.")
@json_option
def sessions(dialect: str | None, wait: bool, dismiss: bool, as_json: bool) -> None:
    """List the running conversations, those that need you first.

    \b
    Examples:
      blueclaw sessions
      tmux set -g status-right '#(blueclaw sessions --line tmux)'
    """
    if dialect and as_json:
        raise UsageError("Choose one of --line and --json.")
    glance = open_glance()
    if wait:
        glance.catch_up()
    if dismiss:
        glance.dismiss(session.key for session in glance.local_sessions())
    found = glance.sessions()
    if glance.problem:
        warn(glance.problem)
    if as_json:
        show_json([session_shape(session) for session in found])
    elif dialect:
        click.echo(indicator_line(found, _likely_dialect() if dialect == "auto" else dialect), color=True)
    elif found:
        show_lines(session_lines(found, clock.now()))
    else:
        note("No conversation is running.", "dim")


def _likely_dialect() -> str:
    """Guess where the line will show. tmux runs its status bar's commands outside any pane."""
    return "tmux" if os.environ.get("TMUX") and not (sys.stdout.isatty() or os.environ.get("TMUX_PANE")) else "ansi"

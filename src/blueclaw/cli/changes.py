"""`blueclaw trace changes`."""

import click

from blueclaw.app.turns import readable_runs
from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, run_argument
from blueclaw.views.changes import changes_lines, changes_shape, gaps_in_changes
from blueclaw.views.output import note, show, warn


@click.command()
@run_argument
@click.option("--stat", is_flag=True, help="List the files without their diffs.")
@json_option
def changes(reference: str, stat: bool, as_json: bool) -> None:
    """Show each file that a run or a conversation changed, with its diff and the steps that made it.

    \b
    Example:
      blueclaw trace changes last
    """
    from blueclaw.config.settings import load_settings

    store, redactor = open_store(), load_settings().redactor()
    runs = readable_runs(store.turns_of(reference), store.run, warn)
    show(redactor(changes_shape(runs)), as_json, lambda files: changes_lines(files, diffs=not stat))
    for gap in gaps_in_changes(runs):
        note(gap, "yellow")

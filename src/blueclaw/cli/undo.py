"""`blueclaw undo`."""

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option, optional_run_argument
from blueclaw.errors import UsageError
from blueclaw.views.changes import undo_lines
from blueclaw.views.output import show


@click.command()
@optional_run_argument
@click.option("--to", "to_step", type=int, metavar="STEP", help="Keep the changes of this step and those before it.")
@click.option("--all", "uncertain_too", is_flag=True, help="Also take back changes that may be another process's.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
def undo(reference: str | None, to_step: int | None, uncertain_too: bool, yes: bool, as_json: bool) -> None:
    """Put back the files that a run changed.

    Without ID, it takes back the latest change in this project. That may be an undo, so a second `undo` reverses the
    first. A file that was changed since is left alone and named.

    \b
    Examples:
      blueclaw undo
      blueclaw undo last --to 3
    """
    from blueclaw.app.undo import apply_undo, plan_undo
    from blueclaw.config.settings import load_settings

    settings = load_settings()
    store = open_store(settings)
    plan = plan_undo(store, settings, reference, to_step, uncertain_too=uncertain_too)
    if plan.paths and not yes:
        click.echo("\n".join(undo_lines(plan.shape())), err=True)
        try:
            agreed = click.confirm("Go ahead?", err=True)
        except click.Abort:
            raise UsageError("No answer came, so nothing was changed. To go ahead without asking, add -y.") from None
        if not agreed:
            raise click.Abort
    show(apply_undo(store, settings, plan), as_json, undo_lines)

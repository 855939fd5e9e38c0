"""`blueclaw trace waste`."""

from typing import Any

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import filter_options, json_option
from blueclaw.cli.trace_query import why_no_runs
from blueclaw.record.query import Filter
from blueclaw.views.output import note, show
from blueclaw.views.waste import waste_lines, waste_shape


@click.command()
@filter_options
@json_option
def waste(as_json: bool, **filters: Any) -> None:
    """Rank the cost that could have been avoided, by cause.

    \b
    Example:
      blueclaw trace waste --since 30
    """
    store, where = open_store(), Filter(**filters)
    causes = waste_shape(store.conversation_runs(where))
    if causes or as_json:
        show(causes, as_json, waste_lines)
    else:
        note("No avoidable cost was found in these runs." if store.count(where) else why_no_runs(store, where))

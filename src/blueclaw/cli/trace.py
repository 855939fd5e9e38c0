"""`blueclaw trace`."""

import click

from blueclaw.cli.lazy import LazyGroup

COMMANDS = {
    "Across runs": {
        "list": "trace_query:list_",
        "search": "trace_query:search",
        "stats": "trace_query:stats",
        "waste": "trace_waste:waste",
        "tail": "trace_query:tail",
        "ui": "trace_ui:ui",
    },
    "One run or conversation": {
        "show": "trace_run:show_",
        "changes": "changes:changes",
        "graph": "trace_run:graph",
        "timeline": "trace_run:timeline",
        "diff": "trace_run:diff",
        "explain": "trace_replay:explain",
    },
    "Run it again": {"replay": "trace_replay:replay", "fork": "trace_replay:fork"},
    "Take it out": {"export": "transfer:export", "purge": "transfer:purge"},
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def trace() -> None:
    """Inspect, compare and replay recorded runs.

    An ID is a run's id, a unique prefix of it, or `last`. Some commands also take a conversation's id.

    \b
    Example:
      blueclaw trace show last
    """

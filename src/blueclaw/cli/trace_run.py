"""The commands that look at one run, or two."""

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import complete_run, json_option, run_argument
from blueclaw.config.contract import contract_here
from blueclaw.errors import UsageError
from blueclaw.record.run import ConversationKey, Run
from blueclaw.store.store import Store
from blueclaw.views.output import show, warn
from blueclaw.views.shapes import messages_shape, run_shape, step_shapes
from blueclaw.views.show import message_lines, run_lines, step_lines


@click.command("show")
@run_argument
@click.option("--step", type=int, metavar="N", help="Print this step whole.")
@click.option("--messages", is_flag=True, help="With --step: print what the model was sent instead.")
@click.option("--conversation", "whole", is_flag=True, help="Show the whole conversation that the run is in.")
@json_option
def show_(reference: str, step: int | None, messages: bool, whole: bool, as_json: bool) -> None:
    """Show a run's model calls and steps, or read a conversation.

    An ID may also be a conversation's, as `sessions` and `trace list --by session` print it.

    \b
    Examples:
      blueclaw trace show last --step 2
      blueclaw trace show last --conversation
    """
    if messages and step is None:
        raise UsageError("--messages goes with --step N.")
    store = open_store()
    found = store.find(reference)
    if whole and isinstance(found, str):
        found = store.run(found).summary.conversation or found
    if isinstance(found, ConversationKey):
        if step is not None:
            raise UsageError("--step goes with a run's id. A conversation shows one above each turn.")
        _show_conversation(store, found, as_json)
        return
    run = store.run(found, messages)
    if step is None:
        show(run_shape(run, contract_here()), as_json, run_lines)
    elif messages:
        show(messages_shape(run, run.steps[checked_step(run, step) - 1]), as_json, message_lines)
    else:
        show(step_shapes(run)[checked_step(run, step) - 1], as_json, step_lines)


def _show_conversation(store: Store, key: ConversationKey, as_json: bool) -> None:
    from blueclaw.app.turns import readable_runs
    from blueclaw.views.conversation import conversation_lines, conversation_shape

    runs = readable_runs(store.turns(key), store.run, warn)
    show(conversation_shape(runs, contract_here()), as_json, conversation_lines)


def checked_step(run: Run, number: int, lowest: int = 1) -> int:
    """Return the number of a step, or raise UsageError if the run has no such step."""
    if not lowest <= number <= len(run.steps):
        steps = f"steps 1 to {len(run.steps)}" if run.steps else "no steps"
        raise UsageError(f"There is no step {number}: run {run.summary.run_id} has {steps}.")
    return number


@click.command()
@run_argument
@json_option
def graph(reference: str, as_json: bool) -> None:
    """Draw a run's steps as a tree, with subagents nested.

    \b
    Example:
      blueclaw trace graph last
    """
    from blueclaw.views.graph import graph_lines, graph_shape

    show(graph_shape(open_store().run(reference)), as_json, graph_lines)


@click.command()
@run_argument
@json_option
def timeline(reference: str, as_json: bool) -> None:
    """Draw a run as a waterfall, and say where the time went.

    \b
    Example:
      blueclaw trace timeline last
    """
    from blueclaw.views.timeline import timeline_lines, timeline_shape

    show(timeline_shape(open_store().run(reference)), as_json, timeline_lines)


@click.command()
@click.argument("a", shell_complete=complete_run)
@click.argument("b", shell_complete=complete_run)
@click.option("--full", is_flag=True, help="Show every changed line, whole.")
@json_option
def diff(a: str, b: str, full: bool, as_json: bool) -> None:
    """Compare two runs step by step.

    \b
    Example:
      blueclaw trace diff 20270102-0954 last
    """
    from blueclaw.views.diff import diff_lines, diff_shape

    store = open_store()
    shape = diff_shape(store.run(a, messages=True), store.run(b, messages=True), full)
    show(shape, as_json, lambda shape: diff_lines(shape, full))

"""`blueclaw completion`, and the run ids that it offers."""

from contextlib import suppress

import click
from click.shell_completion import CompletionItem, get_completion_class

from blueclaw.errors import BlueclawError

VARIABLE = "_BLUECLAW_COMPLETE"
OFFERED_RUNS = 30


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, options and run ids.

    \b
    Examples:
      eval "$(blueclaw completion bash)"    # in ~/.bashrc; for zsh, in ~/.zshrc after compinit
      blueclaw completion fish > ~/.config/fish/completions/blueclaw.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "blueclaw", VARIABLE).source())


def recent_runs(context: click.Context, typed: str) -> list[CompletionItem]:
    """The newest runs whose id begins as typed."""
    from blueclaw.cli.opening import open_store
    from blueclaw.views import text

    offered = [CompletionItem("last", help="The newest run")]
    with suppress(BlueclawError, OSError), context:
        for run in open_store(current=False).summaries(limit=OFFERED_RUNS):
            offered.append(CompletionItem(run.run_id, help=text.fit(run.goal, 60) or run.source))
    return [item for item in offered if item.value.startswith(typed)]

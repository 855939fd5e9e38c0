"""`blueclaw run`."""

import select
import sys
from typing import Any

import click

from blueclaw.cli.options import agent_options, json_option
from blueclaw.errors import UsageError

PATIENCE_SECONDS = 3


@click.command()
@click.argument("words", metavar="PROMPT", nargs=-1)
@agent_options
@json_option
@click.option("--stream", is_flag=True, help="Print each event as a line of JSON, as it happens.")
def run(words: tuple[str, ...], as_json: bool, stream: bool, **given: Any) -> None:
    """Do one task and print only the answer, for scripts.

    Piped input is added to the prompt. What needs approval is denied, unless --allow or the config grants it.

    \b
    Example:
      git diff | blueclaw run "Write a commit message for this"
    """
    from blueclaw.agent.memory import WORTH_REMEMBERING
    from blueclaw.agent.stop import stoppable
    from blueclaw.app.memory import update_memory
    from blueclaw.cli import turns
    from blueclaw.cli.run_events import EventPrinter
    from blueclaw.views.output import note, warn

    if as_json and stream:
        raise UsageError("Choose one of --json and --stream.")
    asked = " ".join(word for word in words if word != "-").encode(errors="surrogateescape").decode(errors="replace")
    settings, piped = turns.trusted_settings(), ""
    if sys.stdin and not sys.stdin.isatty():
        if not select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0]:
            note("Waiting for standard input to end. If there is none, add </dev/null.", "dim")
        piped = turns.read_limited(sys.stdin.buffer, "The piped input")
    prompt = "\n\n".join(part for part in (asked, piped) if part.strip())
    if not prompt:
        raise UsageError('Give a prompt, as in: blueclaw run "List the files here"')
    events = EventPrinter(settings)
    listener = events.print if stream else turns.report_progress
    conversation = turns.open_conversation(settings, **given, warn=warn, listener=listener)
    note(f"Working in {conversation.assembly.workspace.root}", "dim")
    with stoppable(events.stop) as stop:
        outcome = conversation.send(prompt, stop, conversation.mentioned_paths(asked))
        if not (as_json or stream):
            turns.print_answer(outcome)
        if outcome.ended.status == "success" and not conversation.plan and WORTH_REMEMBERING.search(asked or piped):
            update_memory(settings, conversation.store, outcome.run_id, stop, warn)
    if stream:
        events.print_summary(conversation.store.run(outcome.run_id))
    turns.finish(conversation.assembly, outcome, as_json, answered=True)

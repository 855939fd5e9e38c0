"""`blueclaw demo`."""

import tempfile
from pathlib import Path

import click

NEXT = """
Try next:
  blueclaw trace show last --step 2      one step, whole
  blueclaw trace timeline last           where the time went
  blueclaw trace replay last             step through it
  blueclaw trace replay last --exact     run it again from the record alone
  blueclaw audit                         hold the last day's answers against the record
  blueclaw trace ui                      see it in a browser
  blueclaw test --from-trace last        turn it into a regression test
  blueclaw import                        bring in your other agents' runs
  blueclaw watch                         see which of your running agents need you
  blueclaw init && blueclaw              chat with a real model"""


@click.command()
def demo() -> None:
    """Watch the agent fix a bug, with no key and no network.

    A script plays the model. The loop, the sandboxed tools and the record are real.

    \b
    Example:
      blueclaw demo
    """
    from blueclaw.agent import demo as script
    from blueclaw.agent.assemble import Assembly, Options
    from blueclaw.agent.stop import stoppable
    from blueclaw.cli.opening import open_store
    from blueclaw.cli.turns import exit_status, report_progress
    from blueclaw.config.paths import data_home
    from blueclaw.config.schema import Config
    from blueclaw.config.settings import Settings
    from blueclaw.views.output import leave, note, show_lines
    from blueclaw.views.shapes import run_shape
    from blueclaw.views.show import run_lines

    note("A script plays the model in this demo, so it needs no key and costs nothing.", "bold")
    note("The loop, the sandboxed tools and the record are real.\n", "bold")
    store = open_store()
    with tempfile.TemporaryDirectory(prefix="blueclaw-demo-") as folder:
        workspace = script.prepare(Path(folder).resolve())
        # As a fork's, these files are not the project's, so a bare `undo` passes over them.
        settings = Settings(Path.cwd().resolve(), data_home(), Config(), copy_of=workspace)
        options = Options(
            model=script.MODEL,
            workspace=workspace,
            kind="demo",
            allow=("unsandboxed",),  # the script's commands are harmless, and the trace says how they ran
            listener=report_progress,
            playback=script.ScriptedModel(),
            live_model=False,
        )
        with Assembly(settings, store, options) as assembly, stoppable() as stop:
            outcome = assembly.agent.turn(script.GOAL, stop)
    show_lines(["", "$ blueclaw trace show last", *run_lines(run_shape(store.run(outcome.run_id))), NEXT])
    leave(exit_status(outcome.ended.status))

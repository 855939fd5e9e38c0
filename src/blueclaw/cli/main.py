"""The `blueclaw` command."""

import gc
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from blueclaw import __version__
from blueclaw.cli.lazy import LazyGroup
from blueclaw.cli.options import agent_options
from blueclaw.errors import BlueclawError

COMMANDS = {
    "See what your agents did": {"import": "importing:import_", "trace": "trace:trace", "audit": "audit:audit"},
    "Watch them now": {
        "sessions": "sessions:sessions",
        "watch": "watch:watch",
        "jump": "jump:jump",
        "tray": "tray:tray",
        "hooks": "hooks:hooks",
    },
    "Work with blueclaw's agent": {
        "run": "run:run",
        "undo": "undo:undo",
        "history": "trace_query:history",
        "memory": "memory:memory",
        "model": "model:model",
        "acp": "acp:acp",
    },
    "Test an agent": {"test": "test:test"},
    "Production and teams": {
        "serve": "serve:serve",
        "forward": "serve:forward",
        "push": "push:push",
        "token": "team:token",
        "audit-log": "team:audit_log",
    },
    "Set up": {
        "demo": "demo:demo",
        "init": "setup:init",
        "doctor": "doctor:doctor",
        "trust": "setup:trust",
        "completion": "completion:completion",
    },
}
INTERRUPTED = 130


@click.group(
    cls=LazyGroup,
    lazy=COMMANDS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@agent_options
@click.version_option(__version__, "-V", "--version", message="blueclaw %(version)s")
@click.pass_context
def blueclaw(context: click.Context, /, **given: Any) -> None:
    """A terminal AI agent that records everything it does, and one tool to inspect, replay, test, audit and
    watch any agent. With no command, it opens a chat.

    \b
    Examples:
      blueclaw import && blueclaw trace stats --by day
      blueclaw -m ollama/qwen3
      blueclaw trace show last
    """
    if context.invoked_subcommand is None:
        from blueclaw.cli.chat import chat

        chat(**given)
    elif chosen := {name: value for name, value in given.items() if value}:
        if context.invoked_subcommand != "run":
            raise click.UsageError(f"Put options after the command: blueclaw {context.invoked_subcommand} --help")
        context.default_map = {"run": chosen}


def main() -> NoReturn:
    """Runs the command line, and exits."""
    gc.set_threshold(50_000, 20, 20)  # a record is many small objects and no cycles
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _status_of_command()
        sys.stdout.flush()
    except OSError as error:  # on standard output
        status = 0 if isinstance(error, BrokenPipeError) else 1
    with suppress(OSError):
        sys.stderr.flush()
    # All is committed and closed by now. Tearing an SDK's modules down would take another quarter second.
    os._exit(status)


def _status_of_command() -> int:
    try:
        if "_BLUECLAW_COMPLETE" in os.environ:
            blueclaw.main(prog_name="blueclaw")
        with blueclaw.make_context("blueclaw", sys.argv[1:]) as context:
            blueclaw.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        raise
    except (BlueclawError, OSError) as error:
        from blueclaw.views.output import note

        plain = isinstance(error, OSError) and error.strerror and f"{error.strerror}: {error.filename or 'here'}"
        note(f"Error: {plain or error}", "red")
        return getattr(error, "exit_status", 1)
    except Exception as error:
        from blueclaw.error_log import log_internal_error
        from blueclaw.views.output import note

        log = log_internal_error(f"running `blueclaw {' '.join(sys.argv[1:2])}`", error)
        note(f"Internal error: {error!r:.300}", "red")
        if log:
            note(f"This is a fault in blueclaw. Its traceback is in {log}")
        return 1
    return 0

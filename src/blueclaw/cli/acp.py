"""`blueclaw acp`."""

from typing import Any

import click

from blueclaw.cli.options import allow_option, model_option


@click.command()
@model_option
@allow_option
def acp(**given: Any) -> None:
    """Serve the agent to an editor, such as Zed, over the Agent Client Protocol.

    The editor starts this command, and talks to it on standard input and output.

    \b
    Example:
      blueclaw acp -m anthropic/claude-sonnet-4-6
    """
    import asyncio

    from blueclaw.acp.server import serve

    asyncio.run(serve(given))

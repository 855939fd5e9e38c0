"""Records an agent whose loop is your own. Nothing here raises into your program."""

from typing import TypeVar

from blueclaw.sdk.calls import ModelCall
from blueclaw.sdk.client import Client
from blueclaw.sdk.run import Run, current_run
from blueclaw.sdk.safety import harmless
from blueclaw.sdk.tools import tool

__all__ = ["Client", "ModelCall", "Run", "current_run", "tool", "wrap"]

_T = TypeVar("_T")


def wrap(client: _T, recorder: Client | None = None) -> _T:
    """Record each call of an Anthropic or OpenAI client, with its request, reply and effort. Return the client.

    A call belongs to the run that the code is in. Outside any run, each prompt becomes a run of `recorder`.
    """
    with harmless:
        from blueclaw.sdk.wrapping import watch

        watch(client, recorder)
    return client

"""Records an agent whose loop is your own. Nothing here raises into your program."""

from blueclaw.sdk.client import Client
from blueclaw.sdk.run import ModelCall, Run, current_run, tool

__all__ = ["Client", "ModelCall", "Run", "current_run", "tool"]

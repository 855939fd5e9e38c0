"""Records an agent whose loop is your own. Nothing here raises into your program."""

from blueclaw.sdk.calls import ModelCall
from blueclaw.sdk.client import Client
from blueclaw.sdk.run import Run, current_run
from blueclaw.sdk.tools import tool
from blueclaw.sdk.wrapping import wrap

__all__ = ["Client", "ModelCall", "Run", "current_run", "tool", "wrap"]

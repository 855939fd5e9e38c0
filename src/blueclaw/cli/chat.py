"""`blueclaw` with no command."""

import sys
from functools import partial
from typing import Any

from blueclaw.cli.turns import open_conversation, trusted_settings
from blueclaw.tui.chat.chat import Chat


def chat(**given: Any) -> None:
    """Open a chat, with the options of `agent_options`."""
    at_keyboard = sys.stdin.isatty()
    Chat(partial(open_conversation, trusted_settings(may_ask=at_keyboard), **given), at_keyboard).converse()

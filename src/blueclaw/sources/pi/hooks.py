"""pi has extensions in place of hooks. This one runs the guard's commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from blueclaw.sources.base import folder_from
from blueclaw.sources.hooks import Hooks, Moment, plugin


class PiHooks(Hooks):
    """A file in the folder `extensions`."""

    program = "pi"
    guarded: ClassVar[Mapping[str, Moment]] = {"input": "prompt", "tool_call": "tool", "agent_before_settle": "answer"}

    def settings_file(self, project: bool) -> Path:
        folder = Path.cwd() / ".pi" if project else folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")
        return folder / "extensions/blueclaw.js"

    def own_file(self, commands: Mapping[str, str]) -> str:
        return plugin(commands, Path(__file__).with_name("hooks.js"))


HOOKS = PiHooks

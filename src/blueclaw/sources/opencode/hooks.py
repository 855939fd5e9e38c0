"""OpenCode has plugins in place of hooks. This one runs the guard's commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from blueclaw.record.messages import Json
from blueclaw.sources.base import folder_from
from blueclaw.sources.hooks import GuardRequest, Hooks, Moment, plugin
from blueclaw.sources.live import stamp
from blueclaw.sources.opencode.source import OpenCode


class OpenCodeHooks(Hooks):
    """A file in the folder `plugins`."""

    program = "opencode"
    guarded: ClassVar[Mapping[str, Moment]] = {
        "chat.message": "prompt",
        "tool.execute.before": "tool",
        "session.idle": "answer",
    }

    def settings_file(self, project: bool) -> Path:
        folder = Path.cwd() / ".opencode" if project else folder_from("XDG_CONFIG_HOME", "~/.config") / "opencode"
        return folder / "plugins/blueclaw.js"

    def own_file(self, commands: Mapping[str, str]) -> str:
        return plugin(commands, Path(__file__).with_name("hooks.js"))

    def read_request(self, payload: Json) -> GuardRequest:
        # A plugin is not told its database, and each release channel has its own.
        in_use = max(OpenCode().files(), key=lambda path: stamp(f"{path}-wal").written, default=None)
        return replace(super().read_request(payload), path=in_use)


HOOKS = OpenCodeHooks

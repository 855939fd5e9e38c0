"""Runs a tool call for real, and turns however it ends into an honest outcome."""

import msgspec
from msgspec.structs import replace

from blueclaw.agent.approval import Approvals, Denied
from blueclaw.agent.changes import ChangeWatcher
from blueclaw.agent.routing import Turn
from blueclaw.agent.sandbox.process import CannotStart
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import Scope, Tool, ToolError
from blueclaw.agent.workspace import OutOfBounds
from blueclaw.errors import BlueclawError
from blueclaw.record.events import ErrorClass, StepEnded, kept_output
from blueclaw.record.messages import ToolCall, ToolSpec
from blueclaw.record.redaction import PLACEHOLDER

ERROR_CLASSES: dict[type[Exception], ErrorClass] = {
    OutOfBounds: "sandbox",
    CannotStart: "sandbox",
    TimeoutError: "timeout",
    FileNotFoundError: "not_found",
    NotADirectoryError: "not_found",
    PermissionError: "auth",
}


class Toolbox:
    def __init__(self, tools: list[Tool], approvals: Approvals, watcher: ChangeWatcher | None) -> None:
        self.tools = {tool.spec.name: tool for tool in tools}
        self.approvals, self.watcher = approvals, watcher

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools.values()]

    def is_read_only(self, call: ToolCall) -> bool:
        return call.name in self.tools and self.tools[call.name].read_only

    def run(self, turn: Turn, call: ToolCall) -> StepEnded:
        if self.is_read_only(call) or not self.watcher:
            return self._outcome(turn, call)
        self.watcher.look()
        outcome = self._outcome(turn, call)
        changes, partial = self.watcher.changes()
        return replace(outcome, changes=changes, changes_partial=partial)

    def _outcome(self, turn: Turn, call: ToolCall) -> StepEnded:
        try:
            result = self._checked(call).run(call.input, Scope(turn, call.id, self.approvals))
        except Denied as denial:
            return StepEnded(at=0, status="denied", error=str(denial))
        except Stopped as stopped:
            return StepEnded(at=0, status="interrupted", error=stopped.reason)
        except ToolError as error:
            failed = StepEnded(at=0, status="error", error=str(error), error_class=error.error_class)
            return _within_limit(failed, error.output) if error.output else failed
        except BlueclawError:
            raise  # the record cannot be written, so the run must not go on
        except Exception as error:
            error_class: ErrorClass = next(
                (name for kind, name in ERROR_CLASSES.items() if isinstance(error, kind)), "unknown"
            )
            message = getattr(error, "strerror", None) or str(error) or type(error).__name__
            return StepEnded(at=0, status="error", error=message, error_class=error_class)
        return result if isinstance(result, StepEnded) else _within_limit(StepEnded(at=0, status="success"), result)

    def _checked(self, call: ToolCall) -> Tool:
        tool = self.tools.get(call.name)
        if tool is None:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools)}.", "schema")
        if call.malformed is not None:
            raise ToolError(f"The arguments are not a valid JSON object: {call.malformed[:200]}", "schema")
        placeholder = PLACEHOLDER.search(msgspec.json.encode(call.input).decode())
        if placeholder and not (tool.read_only or tool.guards_secrets):
            raise ToolError(
                f"{placeholder[0]} stands for a secret that you were not shown, and using it could "
                "overwrite the real value. Leave that text as it is.",
                "sandbox",
            )
        return tool


def _within_limit(outcome: StepEnded, output: str) -> StepEnded:
    kept, dropped = kept_output(output.encode(errors="replace").decode())
    return replace(outcome, output=kept, dropped_bytes=dropped)

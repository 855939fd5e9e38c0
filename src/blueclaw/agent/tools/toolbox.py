"""Runs a tool call for real, and turns however it ends into an honest outcome."""

from __future__ import annotations

import copy
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from blueclaw.agent.approval import Approvals, Denied
from blueclaw.agent.sandbox.process import CannotStart
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.base import OutputListener, Scope, Tool, ToolError
from blueclaw.agent.turn import Turn
from blueclaw.agent.workspace import OutOfBounds
from blueclaw.errors import BlueclawError
from blueclaw.record.events import ErrorClass, StepEnded, StepStarted, kept_output
from blueclaw.record.messages import ToolCall, ToolSpec
from blueclaw.record.redaction import PLACEHOLDER, encodable

AroundStep = Callable[[Turn, ToolCall, Callable[[], StepEnded]], StepEnded]
ERROR_CLASSES: dict[type[Exception], ErrorClass] = {
    OutOfBounds: "sandbox",
    CannotStart: "sandbox",
    TimeoutError: "timeout",
    FileNotFoundError: "not_found",
    NotADirectoryError: "not_found",
    PermissionError: "auth",
}


class Toolbox:
    """The tools of one agent."""

    def __init__(
        self, tools: list[Tool], approvals: Approvals, around_step: AroundStep, on_output: OutputListener | None = None
    ) -> None:
        self.tools = {tool.spec.name: tool for tool in tools}
        self.approvals, self._around_step, self._on_output = approvals, around_step, on_output

    @property
    def specs(self) -> list[ToolSpec]:
        """The tools as the model is offered them."""
        return [tool.spec for tool in self.tools.values()]

    def only(self, wanted: Callable[[Tool], bool]) -> Toolbox:
        """A toolbox with some of these tools."""
        fewer = copy.copy(self)
        fewer.tools = {name: tool for name, tool in self.tools.items() if wanted(tool)}
        return fewer

    def is_read_only(self, call: ToolCall) -> bool:
        """Whether a call changes nothing, and so may run beside others."""
        tool = self.tools.get(call.name)
        if tool and tool.kind == "subagent":
            return call.input.get("read_only") is True
        return bool(tool and tool.read_only)

    def started(self, call: ToolCall) -> StepStarted:
        """The event that begins a call's step, with what it sets out to do in the record's common terms."""
        kind = self.tools[call.name].kind if call.name in self.tools else None
        given = {name: value for name, value in call.input.items() if isinstance(value, str)}
        return StepStarted(
            at=0,
            id=call.id,
            tool_name=call.name,
            input=call.input,
            kind=kind,
            command=given.get("command") if kind == "command" else None,
            paths=(given["path"],) if kind in ("read", "edit") and "path" in given else (),
            task=given.get("task") if kind == "task_output" else None,
        )

    def run(self, turn: Turn, call: ToolCall) -> StepEnded:
        """Run a call, and note the files that it changed. A subagent's changes belong to its own steps."""
        tool = self.tools.get(call.name)
        if not tool or tool.read_only or tool.kind == "subagent":
            return self._outcome(turn, call)
        return self._around_step(turn, call, lambda: self._outcome(turn, call))

    def _outcome(self, turn: Turn, call: ToolCall) -> StepEnded:
        try:
            tool = self._checked(turn, call)
            result = tool.run(call.input, Scope(turn, call.id, self.approvals, self._on_output))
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
        if isinstance(result, str):
            return _within_limit(StepEnded(at=0, status="success"), result)
        return _within_limit(result, result.output) if tool.remote and result.output else result

    def _checked(self, turn: Turn, call: ToolCall) -> Tool:
        tool = self.tools.get(call.name)
        if tool is None:
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(self.tools)}.", "schema")
        if turn.read_only and not tool.is_safe_when_read_only:
            raise Denied(f"Denied: the workspace is read-only for now, and {call.name} can change things.")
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
    kept, dropped = kept_output(encodable(output))
    return replace(outcome, output=kept, dropped_bytes=dropped)

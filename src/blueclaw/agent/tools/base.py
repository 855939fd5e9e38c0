"""What a tool is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from blueclaw.agent.approval import Approvals
from blueclaw.agent.routing import Turn
from blueclaw.config.schema import Need
from blueclaw.record.events import ErrorClass, StepEnded
from blueclaw.record.messages import Json, ToolSpec


class ToolError(Exception):
    def __init__(self, message: str, error_class: ErrorClass, output: str | None = None) -> None:
        super().__init__(message)
        self.error_class, self.output = error_class, output


class Scope:
    """What a tool may use while it serves one step."""

    def __init__(self, turn: Turn, step: str, approvals: Approvals) -> None:
        self.turn, self.stop = turn, turn.stop
        self._step, self._approvals = step, approvals

    def require(self, need: Need, subject: str) -> None:
        self._approvals.require(self.turn, self._step, need, subject)


class Tool(Struct, frozen=True):
    spec: ToolSpec
    run: Callable[[Json, Scope], str | StepEnded]
    read_only: bool = False  # so it may run beside others, and needs no look at the workspace
    remote: bool = False  # so an offline test answers it from the recording
    guards_secrets: bool = False  # it sees to it itself that no placeholder replaces a secret


def tool(name: str, arguments: type[Struct], run: Callable[[Any, Scope], str | StepEnded], **traits: bool) -> Tool:
    """The struct of arguments gives the schema, and its docstring the description."""
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    description = " ".join(schema["description"].split())
    properties = {key: {"type": value["type"]} for key, value in schema["properties"].items()}
    spec = ToolSpec(name, description, {"type": "object", "properties": properties, "required": schema["required"]})

    def checked(given: Json, scope: Scope) -> str | StepEnded:
        try:
            parsed = msgspec.convert(dict(_tidied(given, properties)), arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Bad arguments for {name}: {error}.", "schema") from None
        return run(parsed, scope)

    return Tool(spec, checked, **traits)


def _tidied(given: Json, properties: Json) -> Iterator[tuple[str, Any]]:
    """Models send null for an argument that they mean to leave out, and 3 for "3"."""
    for key, value in given.items():
        if value is not None:
            yield (key, str(value) if type(value) is int and properties.get(key) == {"type": "string"} else value)

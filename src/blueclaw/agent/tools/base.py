"""What a tool is, and how one is made from a struct of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from blueclaw.agent.approval import Approvals
from blueclaw.agent.turn import Turn
from blueclaw.config.schema import Need
from blueclaw.record.events import ErrorClass, StepEnded, StepKind
from blueclaw.record.messages import Json, ToolSpec

OutputListener = Callable[[str, str], None]  # takes a step's id, and more of its output


class ToolError(Exception):
    """A tool call failed, and the model is told why."""

    def __init__(self, message: str, error_class: ErrorClass, output: str | None = None) -> None:
        super().__init__(message)
        self.error_class, self.output = error_class, output


class Scope:
    """What a tool may use while it serves one step."""

    def __init__(self, turn: Turn, step: str, approvals: Approvals, on_output: OutputListener | None = None) -> None:
        self.turn, self.stop, self.step = turn, turn.stop, step
        self.read_only = turn.read_only  # in plan mode and for read-only subagents: the workspace must not change
        self._approvals, self._on_output = approvals, on_output

    def require(self, need: Need, subject: str) -> None:
        """Get approval, or raise `Denied`."""
        self._approvals.require(self.turn, self.step, need, subject)

    def show_output(self, chunk: str) -> None:
        """Show more of a running step's output to whoever watches. The record gets only the step's outcome."""
        if self._on_output:
            self._on_output(self.step, chunk)


class Tool(Struct, frozen=True):
    """A function that the model may call, and what the loop must know about it."""

    spec: ToolSpec
    run: Callable[[Json, Scope], str | StepEnded]
    read_only: bool = False  # so it may run beside others, and needs no look at the workspace
    remote: bool = False  # so an offline test answers it from the recording
    guards_secrets: bool = False  # it sees to it itself that no placeholder replaces a secret
    kind: StepKind = "other"  # with this, the record takes the arguments named `command`, `path` and `task`

    @property
    def is_safe_when_read_only(self) -> bool:
        """Whether it may run while `Scope.read_only` is set. Commands and subagents then hold to that themselves."""
        return self.read_only or self.kind in ("command", "task_output", "subagent")


def tool(name: str, arguments: type[Struct], run: Callable[[Any, Scope], str | StepEnded], **traits: Any) -> Tool:
    """Make a tool. The struct of arguments gives the schema, and its docstring the description."""
    (top,), definitions = msgspec.json.schema_components([arguments], ref_template="{name}")
    schema = _plain(top, definitions, ())
    description = " ".join(schema.pop("description", name).split())
    properties = schema["properties"]

    def checked(given: Json, scope: Scope) -> str | StepEnded:
        try:
            parsed = msgspec.convert(dict(_tidied(given, properties)), arguments, strict=False)
        except msgspec.ValidationError as error:
            raise ToolError(f"Bad arguments for {name}: {error}.", "schema") from None
        return run(parsed, scope)

    return Tool(ToolSpec(name, description, schema), checked, **traits)


def _plain(schema: Json, definitions: Json, within: tuple[str, ...]) -> Json:
    """A schema in the short form that every API takes: no references, titles or defaults, and null left out."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "title", "default")}
    if name := schema.get("$ref"):
        if name in within:  # a type that contains itself
            return {"type": "object"}
        return _plain(definitions[name] | rest, definitions, (*within, name))
    choices = [_plain(each, definitions, within) for each in rest.pop("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        return choices[0] | rest
    if choices:
        rest["anyOf"] = choices
    if "enum" in rest:
        values = [value for value in rest["enum"] if value is not None]
        rest |= {"enum": values, "type": "string" if isinstance(values[0], str) else "integer"}
    if "properties" in rest:
        rest["properties"] = {key: _plain(each, definitions, within) for key, each in rest["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(rest.get(key), dict):
            rest[key] = _plain(rest[key], definitions, within)
    return rest


def _tidied(given: Json, properties: Json) -> Iterator[tuple[str, Any]]:
    """The arguments as the model meant them: it sends null for one that it leaves out, and 3 for "3"."""
    for key, value in given.items():
        if type(value) is int and properties.get(key, {}).get("type") == "string":
            yield key, str(value)
        elif value is not None:
            yield key, value

"""Makes a tool of an ordinary Python function."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from blueclaw.agent.models.base import LONGEST_NAME, NOT_IN_NAMES
from blueclaw.agent.tools.base import Scope, Tool, tool
from blueclaw.errors import UsageError


def function_tool(function: Callable[..., Any], read_only: bool = False) -> Tool:
    """The function's name, docstring and annotations describe the tool. What it returns is sent as text or JSON."""
    name = getattr(function, "__name__", "")
    if not name or NOT_IN_NAMES.search(name) or len(name) > LONGEST_NAME:
        raise UsageError(f"{function!r} cannot be a tool, since it lacks a plain name. Define it with `def`.")

    def run(arguments: Struct, scope: Scope) -> str:
        result = scope.stop.call(lambda: _finished(function(**asdict(arguments))))
        return result if isinstance(result, str) else msgspec.json.encode(result, enc_hook=str).decode()

    try:
        return tool(name, _arguments_of(function, name), run, read_only=read_only, remote=True)
    except (TypeError, NameError) as error:
        raise UsageError(f"{name} cannot be a tool, since its arguments cannot be given as JSON: {error}") from None


def _arguments_of(function: Callable[..., Any], name: str) -> type[Struct]:
    hints = get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{parameter.name} is positional only")
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        hint = _described(hints.get(parameter.name, Any))
        has_default = parameter.default is not parameter.empty
        default = msgspec.field(default_factory=lambda value=parameter.default: value)  # type: ignore[misc]
        fields.append((parameter.name, hint, default) if has_default else (parameter.name, hint))
    return msgspec.defstruct(name, fields, kw_only=True, namespace={"__doc__": inspect.getdoc(function) or name})


def _described(hint: Any) -> Any:
    """Take the text in `Annotated[int, "text"]` as the argument's description."""
    if get_origin(hint) is not Annotated:
        return hint
    kind, *notes = get_args(hint)
    return Annotated[kind, *(Meta(description=note) if isinstance(note, str) else note for note in notes)]


def _finished(result: Any) -> Any:
    return asyncio.run(result) if inspect.iscoroutine(result) else result

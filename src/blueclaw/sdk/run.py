"""A run, its model calls and its tools."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar, cast, get_args

import msgspec

from blueclaw.record.events import (
    CallEnded,
    CallStarted,
    ErrorClass,
    Event,
    Noted,
    Route,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    class_of_http_status,
    kept_output,
)
from blueclaw.record.messages import MAX_INPUT_DEPTH, nests_too_deep, text_of
from blueclaw.record.responses import described
from blueclaw.record.usage import Usage
from blueclaw.record.writer import EventWriter, new_id, short_id
from blueclaw.sdk.safety import harmless

P = ParamSpec("P")
T = TypeVar("T")
_current: ContextVar[tuple[Run, str | None] | None] = ContextVar("blueclaw_run", default=None)  # with its open step


def current_run() -> Run | None:
    current = _current.get()
    return current[0] if current else None


class _Block:
    """A `with` block that also serves as an `async with` block: nothing in it waits."""

    def __enter__(self) -> Self:
        raise NotImplementedError

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)


class Run(_Block):
    """One prompt through to its stop. Its answer is the last reply's text, unless you set `answer`."""

    def __init__(
        self, deliver: Callable[[str, Event], None], source: str, goal: str, session: str | None, phase: str | None
    ) -> None:
        self.id = new_id()
        self.answer: str | None = None
        self.last_reply: CallEnded | None = None
        self.writer = EventWriter(functools.partial(deliver, f"sdk:{os.urandom(12).hex()}"))
        self._source, self._goal, self._session, self._phase = source, goal, session, phase

    def __enter__(self) -> Self:
        self._outer = _current.get()
        _current.set((self, None))
        with harmless:
            session = str(self._session or self.id)
            self.writer.write(
                RunStarted(
                    at=self.writer.now(),
                    source=self._source,
                    goal=str(self._goal),
                    session_id=session,
                    run_id=self.id,
                    project=os.getcwd(),
                    attributes={"phase": str(self._phase)} if self._phase else {},
                )
            )
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        _current.set(self._outer)
        with harmless:
            reply = self.last_reply
            answer = str(self.answer) if self.answer is not None else text_of(reply.reply) if reply else None
            problem = (
                _said(error)
                if error
                else "The reply was cut off (max_tokens)."
                if reply and reply.stop_reason == "max_tokens"
                else None
            )
            status: Any = (
                "interrupted" if error and not isinstance(error, Exception) else "error" if problem else "success"
            )
            self.writer.write(RunEnded(at=self.writer.now(), status=status, answer=answer, error=problem))

    def model_call(
        self,
        model: str | None = None,
        *,
        route: Route = "primary",
        reason: str | None = None,
        effort: str | None = None,
        purpose: str = "agent",
    ) -> ModelCall:
        """Times the block, and records an exception in it as a failed attempt."""
        with harmless:
            names = {"model_id": model, "route_reason": reason, "effort": effort, "purpose": purpose}
            given: dict[str, Any] = {name: str(value) for name, value in names.items() if value is not None}
            return ModelCall(self, {**given, "route": route if route in get_args(Route) else None})
        return ModelCall(self, {})

    def escalate(self, reason: str, **details: object) -> None:
        """Notes that the agent has handed something to a person."""
        with harmless:
            self.writer.write(
                Noted(
                    at=self.writer.now(),
                    id=short_id(),
                    name="escalation",
                    message=str(reason),
                    attributes=_plain(details),
                )
            )


class ModelCall(_Block):
    def __init__(self, run: Run, given: dict[str, Any]) -> None:
        self._run, self._given, self._id = run, given, short_id()
        self._outcome: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with harmless:
            current, writer = _current.get(), self._run.writer
            step = current[1] if current and current[0] is self._run else None
            writer.write(CallStarted(at=writer.now(), id=self._id, parent=step, **self._given))
        return self

    def record(self, response: T) -> T:
        """Takes an Anthropic message, or an OpenAI chat completion or response, and gives it back."""
        with harmless:
            self._outcome = described(response)
        return response

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        with harmless:
            outcome = dict(self._outcome)
            served = outcome.pop("model_id", None)
            if error and not self._outcome:
                refused = isinstance(getattr(error, "status_code", None), int) and cast(Any, error).status_code >= 400
                outcome = {
                    "error": _said(error),
                    "error_class": _class_of(error),
                    "usage": Usage() if refused else None,
                }
            model = self._given.get("model_id") or served
            ended = self._run.writer.write(
                CallEnded(at=self._run.writer.now(), id=self._id, model_id=model, served_model=served, **outcome)
            )
            if self._outcome and self._given.get("purpose") == "agent":
                self._run.last_reply = ended


def tool(function: Callable[P, T]) -> Callable[P, T]:
    """Records each call made inside a run as a step. Outside a run, it only calls the function."""
    names: list[str] = []
    with harmless:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def recorded(*arguments: P.args, **named: P.kwargs) -> T:
        with _Step(name, names, arguments, named) as step:
            step.result = result = function(*arguments, **named)
        return result

    @functools.wraps(function)
    async def recorded_async(*arguments: P.args, **named: P.kwargs) -> Any:
        with _Step(name, names, arguments, named) as step:
            step.result = await cast(Any, function(*arguments, **named))
        return step.result

    return cast(Callable[P, T], recorded_async) if inspect.iscoroutinefunction(function) else recorded


class _Step:
    def __init__(self, name: str, names: list[str], arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.result: Any = None
        self._outer, self._id = _current.get(), short_id()
        if self._outer is None:
            return
        run, parent = self._outer
        given = {"arguments": arguments, **named}
        with harmless:
            if len(arguments) <= len(names):
                given = {**dict(zip(names, arguments, strict=False)), **named}
            given.pop("self", None)
            run.writer.write(
                StepStarted(at=run.writer.now(), id=self._id, tool_name=name, input=_plain(given), parent=parent)
            )
        _current.set((run, self._id))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._outer is None:
            return
        _current.set(self._outer)
        with harmless:
            writer = self._outer[0].writer
            if error:
                failed = isinstance(error, Exception)
                writer.write(
                    StepEnded(
                        at=writer.now(),
                        id=self._id,
                        status="error" if failed else "interrupted",
                        error=_said(error),
                        error_class=_class_of(error) if failed else None,
                    )
                )
                return
            result = "" if self.result is None else _plain({"": self.result})[""]
            output, dropped = kept_output(result if isinstance(result, str) else msgspec.json.encode(result).decode())
            writer.write(
                StepEnded(at=writer.now(), id=self._id, status="success", output=output, dropped_bytes=dropped)
            )


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """A copy as JSON would have it, taken now, as the program may change the originals."""
    plain = {}
    for name, value in values.items():
        try:
            plain[name] = (
                value if type(value) is str else msgspec.json.decode(msgspec.json.encode(value, enc_hook=_described))
            )
            if nests_too_deep(plain[name], MAX_INPUT_DEPTH - 1):
                raise RecursionError
        except Exception:
            plain[name] = f"<{type(value).__name__}>"
    return plain


def _described(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else repr(value)


def _said(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _class_of(error: BaseException) -> ErrorClass:
    if isinstance(status := getattr(error, "status_code", None), int):
        return class_of_http_status(status)
    name = type(error).__name__
    clues: dict[str, ErrorClass] = {
        "Timeout": "timeout",
        "Connect": "network",
        "NotFound": "not_found",
        "Permission": "auth",
        "Validation": "schema",
    }
    return next((error_class for clue, error_class in clues.items() if clue in name), "unknown")

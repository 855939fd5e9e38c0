"""Records calls of the program's tools as steps."""

import functools
import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, cast

import msgspec

from blueclaw.record.events import StepEnded, StepStarted, kept_output
from blueclaw.record.writer import short_id
from blueclaw.sdk.failures import class_of, message_of
from blueclaw.sdk.plain import as_plain_data, as_plain_value
from blueclaw.sdk.run import Place, place
from blueclaw.sdk.safety import harmless

P = ParamSpec("P")
T = TypeVar("T")


def tool(function: Callable[P, T]) -> Callable[P, T]:
    """Record each call made inside a run as a step. It may be sync or async, and may be a generator."""
    names: list[str] = []
    with harmless:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    name = getattr(function, "__name__", type(function).__name__)

    def begin(*arguments: Any, **named: Any) -> tuple["_Step", Any]:
        positional = dict(zip(names, arguments, strict=False))
        step = _Step(name, (positional if len(arguments) <= len(names) else {"arguments": arguments}) | named)
        with step.running():
            return step, function(*arguments, **named)

    def follow_call(*arguments: Any, **named: Any) -> Any:
        return _followed(*begin(*arguments, **named))

    # The wrapper is of the same kind as the function, since frameworks look at that.
    wrapper: Callable[..., Any] = follow_call
    if inspect.iscoroutinefunction(function):
        wrapper = _follow_coroutine(begin)
    elif inspect.isgeneratorfunction(function):
        wrapper = _follow_generator(begin)
    elif inspect.isasyncgenfunction(function):
        wrapper = _follow_async_generator(begin)
    return cast(Callable[P, T], functools.wraps(function)(wrapper))


class _Step:
    """One call of a tool. Outside a run it records nothing."""

    def __init__(self, name: str, given: dict[str, Any]) -> None:
        self.outer, self._id = place.get(), short_id()
        self._yielded: list[Any] = []
        if self.outer:
            with harmless:
                given.pop("self", None)
                writer, parent, given = self.outer.run.writer, self.outer.step, as_plain_data(given)
                writer.write(StepStarted(at=writer.now(), id=self._id, tool_name=name, input=given, parent=parent))

    @contextmanager
    def running(self, ends_well: type[BaseException] | None = None) -> Iterator[None]:
        """Nest what the block does under this step. An exception ends the step."""
        before = place.get()
        if self.outer:
            place.set(Place(self.outer.run, self._id))
        try:
            yield
        except BaseException as error:
            are_words = all(isinstance(item, str) for item in self._yielded)
            so_far = "".join(self._yielded) or None if are_words else self._yielded
            self.end(so_far, None if type(error) is ends_well else error)
            raise
        finally:
            place.set(before)

    def keep(self, item: Any) -> None:
        """Add what a generator has yielded to the step's output."""
        if self.outer:
            self._yielded.append(as_plain_value(item))

    def end(self, result: Any, error: BaseException | None = None) -> None:
        """Record the outcome."""
        if self.outer is None:
            return
        run = self.outer.run
        with harmless:
            plain = "" if result is None else as_plain_value(result)
            output, dropped = kept_output(plain if isinstance(plain, str) else msgspec.json.encode(plain).decode())
            outcome: dict[str, Any] = {"status": "success", "output": output}
            if error is not None:
                outcome = {"status": "interrupted", "output": output or None, "error": message_of(error)}
            if isinstance(error, Exception):
                outcome |= {"status": "error", "error_class": class_of(error)}
            run.writer.write(StepEnded(at=run.writer.now(), id=self._id, dropped_bytes=dropped, **outcome))
        if run.pid != os.getpid():  # a forked worker, in which the run's block will never end
            run.save()


Begin = Callable[..., tuple[_Step, Any]]


def _follow_coroutine(begin: Begin) -> Callable[..., Any]:
    async def follow(*arguments: Any, **named: Any) -> Any:
        step, coroutine = begin(*arguments, **named)
        with step.running():
            result = await coroutine
        step.end(result)
        return result

    return follow


def _follow_generator(begin: Begin) -> Callable[..., Any]:
    def follow(*arguments: Any, **named: Any) -> Generator[Any, Any, Any]:
        step, generator = begin(*arguments, **named)
        resume, given = generator.send, None
        while True:
            try:
                with step.running(ends_well=StopIteration):
                    item = resume(given)
            except StopIteration as stop:
                return stop.value
            step.keep(item)
            try:
                resume, given = generator.send, (yield item)
            except BaseException as thrown:
                resume, given = generator.throw, thrown

    return follow


def _follow_async_generator(begin: Begin) -> Callable[..., Any]:
    async def follow(*arguments: Any, **named: Any) -> AsyncGenerator[Any, Any]:
        step, generator = begin(*arguments, **named)
        resume, given = generator.asend, None
        while True:
            try:
                with step.running(ends_well=StopAsyncIteration):
                    item = await resume(given)
            except StopAsyncIteration:
                return
            step.keep(item)
            try:
                resume, given = generator.asend, (yield item)
            except BaseException as thrown:
                resume, given = generator.athrow, thrown

    return follow


def _followed(step: _Step, result: Any) -> Any:
    """A plain function may return a generator or a coroutine, which then does the tool's work."""
    if step.outer and inspect.iscoroutine(result):
        return _follow_coroutine(lambda: (step, result))()
    if step.outer and inspect.isgenerator(result):
        return _follow_generator(lambda: (step, result))()
    if step.outer and inspect.isasyncgen(result):
        return _follow_async_generator(lambda: (step, result))()
    step.end(result)
    return result

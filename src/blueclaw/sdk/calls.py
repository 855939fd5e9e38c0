"""One request to a model, within a run."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from blueclaw.record.events import MAIN_PURPOSE, CallEnded, CallStarted
from blueclaw.record.usage import Usage
from blueclaw.record.writer import short_id
from blueclaw.sdk.failures import class_of, http_status_of, message_of
from blueclaw.sdk.safety import harmless

if TYPE_CHECKING:
    from blueclaw.sdk.run import Run

T = TypeVar("T")
open_call: ContextVar[ModelCall | None] = ContextVar("blueclaw_call", default=None)


class ModelCall:
    """Times a `with` or `async with` block, and records an exception in it as a failed attempt."""

    def __init__(self, run: Run, given: dict[str, Any], parent: str | None) -> None:
        """`given` holds fields of `CallStarted`, and `parent` is the step that makes the call."""
        self.run, self.given, self.parent = run, given, parent
        self.after_end: Callable[[CallEnded], bool] = lambda _: False  # returns whether the run is to be saved now
        self.provider: str | None = None
        self.terms: dict[str, str] = {}  # those of its price that the reply does not state
        self._id, self._response = short_id(), None
        self._is_over = self._is_handed_on = self._must_save = False
        self._end_stream: Callable[[], None] | None = None

    def __enter__(self) -> Self:
        self._outer = open_call.get()
        open_call.set(self)
        self.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        open_call.set(self._outer)
        if not (self._is_handed_on or self._end_stream):  # a stream may be read after the block
            self.end(self._response, None if self._response is not None else error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)

    def record(self, response: T) -> T:
        """Take an Anthropic or OpenAI reply, or a stream that has not been read yet, and give it back."""
        with harmless:
            http = getattr(response, "response", None)
            if self._is_handed_on:
                return response
            if hasattr(http, "iter_bytes"):
                from blueclaw.sdk.streams import WatchedBody

                WatchedBody(http, self)
            else:
                self._response = response  # type: ignore[assignment]
        return response

    def begin(self, part: str = "") -> None:
        """Record the start."""
        with harmless:
            writer = self.run.writer
            writer.write(CallStarted(at=writer.now(), id=self._id, part=part, parent=self.parent, **self.given))

    def hand_on(self, given: dict[str, Any]) -> ModelCall:
        """Return the call for a request that a wrapped client makes in this block. The first is this same call."""
        call = ModelCall(self.run, given | self.given, self.parent)
        if not self._is_handed_on:
            call._id, self._is_handed_on = self._id, True
        return call

    def await_stream(self, end_stream: Callable[[], None]) -> None:
        """Leave the end to a stream. If the run ends first, it calls `end_stream`."""
        self._end_stream = self.run.open_streams[self._id] = end_stream

    def end(self, response: Any, error: BaseException | str | None = None, is_whole: bool = True) -> None:
        """Record the end, once."""
        if self._is_over:
            return
        self._is_over = True
        self.run.open_streams.pop(self._id, None)
        outcome: dict[str, Any] = {}
        with harmless:
            from blueclaw.sdk.replies import described

            outcome = described(response) if response is not None else {}
        with harmless:
            if isinstance(error, Exception | str):
                outcome |= {"error": message_of(error), "error_class": class_of(error)}
            elif error or not is_whole:
                outcome |= {"error": "The reply was not read to its end.", "stop_reason": "interrupted"}
            if http_status_of(error):
                outcome["usage"] = Usage()
            elif not is_whole and outcome.get("usage"):
                outcome["usage_partial"] = True
            outcome |= {"provider": self.provider, "variant": outcome.get("variant", {}) | self.terms}
            model, writer = self.given.get("model_id") or outcome.get("served_model"), self.run.writer
            ended = writer.write(CallEnded(at=writer.now(), id=self._id, model_id=model, **outcome))
            if response is not None and self.given.get("purpose") == MAIN_PURPOSE and not self.parent:
                self.run.last_reply = ended
            self._must_save = self.after_end(ended)

    def save_if_due(self) -> None:
        """Save the run, if this call has ended one that no `with` block will save."""
        if self._must_save:
            self._must_save = False
            self.run.save()

    async def save_if_due_async(self) -> None:
        """Do as `save_if_due`, without holding up the event loop."""
        if self._must_save:
            self._must_save = False
            await self.run.save_async()

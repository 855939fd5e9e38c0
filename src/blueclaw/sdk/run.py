"""One prompt through to its stop."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_args

from blueclaw.record.events import MAIN_PURPOSE, CallEnded, Noted, Route, RunEnded, RunStarted, RunStatus
from blueclaw.record.messages import text_of
from blueclaw.record.writer import EventWriter, new_id, short_id
from blueclaw.sdk.calls import ModelCall
from blueclaw.sdk.failures import message_of
from blueclaw.sdk.plain import as_plain_data
from blueclaw.sdk.safety import harmless

if TYPE_CHECKING:
    from blueclaw.sdk.client import Client


class Place(NamedTuple):
    """Where code is running: in which run, and in which of its steps, if any."""

    run: Run
    step: str | None


place: ContextVar[Place | None] = ContextVar("blueclaw_run", default=None)


def current_run() -> Run | None:
    """Return the run that this code is in."""
    here = place.get()
    return here.run if here else None


class Run:
    """A run, for `with` or `async with`. Its answer is the last reply's text, unless you set `answer`."""

    def __init__(self, client: Client, goal: str, session: str | None, phase: str | None) -> None:
        self.id, self.pid = new_id(), os.getpid()
        self.session = self.id
        self.answer: str | None = None
        self.last_reply: CallEnded | None = None
        self.open_streams: dict[str, Callable[[], None]] = {}  # by call, how to end each
        self.writer = EventWriter(functools.partial(client.add, f"sdk:{os.urandom(12).hex()}"))
        self.save = client.save
        self._source, self._goal, self._session, self._phase = client.source, goal, session, phase

    def __enter__(self) -> Self:
        self._outer = place.get()
        place.set(Place(self, None))
        self.begin()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._leave(error)
        self.save()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._leave(error)
        if error is None or isinstance(error, Exception):
            await self.save_async()
        else:  # a task that is being cancelled or closed may not wait
            self.save()

    def model_call(
        self,
        model: str | None = None,
        *,
        route: Route = "primary",
        reason: str | None = None,
        effort: str | None = None,
        purpose: str = MAIN_PURPOSE,
    ) -> ModelCall:
        """Return a call to time in a `with` block. A wrapped client needs one only to state a route or a purpose."""
        given: dict[str, Any] = {}
        with harmless:
            names = {"model_id": model, "route_reason": reason, "effort": effort, "purpose": purpose}
            given = {name: str(value) for name, value in names.items() if value is not None}
            given["route"] = route if route in get_args(Route) else None
        here = place.get()
        return ModelCall(self, given, here.step if here and here.run is self else None)

    def escalate(self, reason: str, **details: object) -> None:
        """Note that the agent has handed something to a person."""
        with harmless:
            at, attributes = self.writer.now(), as_plain_data(details)
            self.writer.write(
                Noted(at=at, id=short_id(), name="escalation", message=str(reason), attributes=attributes)
            )

    def begin(self) -> None:
        """Record the start."""
        with harmless:
            self.session = str(self._session or self.id)
            self.writer.write(
                RunStarted(
                    at=self.writer.now(),
                    source=self._source,
                    goal=str(self._goal),
                    session_id=self.session,
                    run_id=self.id,
                    project=os.getcwd(),
                    attributes={"phase": str(self._phase)} if self._phase else {},
                )
            )

    def end(self, status: RunStatus, problem: str | None = None) -> None:
        """Record an end, in place of any earlier one."""
        with harmless:
            reply = self.last_reply
            answer = text_of(reply.reply) if reply else None
            if self.answer is not None:
                answer = str(self.answer)
            if status == "success" and reply and reply.stop_reason == "max_tokens":
                status, problem = "error", "The reply was cut off (max_tokens)."
            at = self.writer.now()
            self.writer.write(RunEnded(at=at, part=str(at), status=status, answer=answer, error=problem))

    async def save_async(self) -> None:
        """Save what has been recorded, without holding up asyncio's loop."""
        with harmless:
            asyncio = sys.modules.get("asyncio")
            if asyncio and asyncio._get_running_loop():
                await asyncio.to_thread(self.save)
                return
        self.save()

    def _leave(self, error: BaseException | None) -> None:
        place.set(self._outer)
        for end_stream in [*self.open_streams.values()]:
            end_stream()
        problem = None
        with harmless:
            problem = None if error is None else message_of(error)
        if error is None:
            self.end("success")
        else:
            self.end("error" if isinstance(error, Exception) else "interrupted", problem)

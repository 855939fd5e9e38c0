"""Gets one reply: retries, fallbacks and the kill switch, with every attempt on the record."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from blueclaw.agent.models.base import Draft, Model, Request
from blueclaw.agent.models.failures import CUT_SHORT, Failure, classify
from blueclaw.agent.playback import Playback
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.record.clock import to_datetime
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, CallStarted, Noted, Route
from blueclaw.record.messages import Block, ToolCall, system, text_of, user
from blueclaw.record.usage import Usage
from blueclaw.record.writer import short_id
from blueclaw.store import switches
from blueclaw.store.recorder import Recorder

OVERFLOW = "context_overflow"
FIRST_DELAY, LONGEST_DELAY = 0.5, 8.0
BRIEF_RETRY_SECONDS = 2.0
REST_SECONDS = 60.0  # how long a model that failed is passed over, so that each step need not wait on it


class Turn:
    """What every effect of one turn shares."""

    def __init__(self, recorder: Recorder, session_id: str, stop: Stop) -> None:
        self.recorder, self.session_id, self.stop = recorder, session_id, stop

    def note(self, name: str, message: str) -> None:
        self.recorder.write(Noted(at=self.recorder.now(), id=short_id(), name=name, message=message))


class Throttle:
    """Lets agents that run side by side all wait when one of them is told to."""

    until = 0.0


class Router:
    def __init__(
        self,
        models: list[Model],
        retry_seconds: float,
        playback: Playback | None = None,
        on_text: Callable[[str], None] | None = None,
        throttle: Throttle | None = None,
    ) -> None:
        self.models = models
        self.playback = playback or Playback()
        self._retry_seconds = retry_seconds
        self._on_text = on_text or _ignore
        self._throttle = throttle or Throttle()
        self._resting: dict[Model, tuple[float, str]] = {}

    def call(self, turn: Turn, request: Request) -> CallEnded:
        """Returns the last attempt, which has an `error` if no model gave a reply."""
        turn.stop.check()
        started = CallStarted(
            at=0,
            purpose=request.purpose,
            context=turn.recorder.context(turn.session_id, request.messages, request.purpose != MAIN_PURPOSE),
            masked_tokens=request.masked_tokens,
        )
        if played := self.playback.reply(request):
            return self._play(turn, started, played)
        passed_over: list[str] = []
        ended = None
        for model in self.models:
            switched = switches.current(turn.recorder.store)
            usable = [other for other in self.models if not _disabled(switched, other)]
            has_fallback = model in usable[:-1]
            until, failure = self._resting.get(model, (0, ""))
            if reason := _disabled(switched, model) or (failure if has_fallback and time.monotonic() < until else None):
                passed_over.append(reason)
                continue
            route: Route = "fallback" if passed_over else "primary"
            routed = replace(started, route=route, route_reason=" ".join(passed_over) or None)
            if passed_over and ended:
                turn.note("fallback", f"Falling back to {_name(model)}. {passed_over[-1]}")
            ended, try_next = self._persist(turn, model, request, routed, has_fallback)
            if not try_next:
                return ended
            passed_over.append(f"{_name(model)} failed: {(ended.error or '').rstrip('.')}.")
            self._resting[model] = (time.monotonic() + REST_SECONDS, passed_over[-1])
        if ended and len(passed_over) == 1:
            return ended
        raise Stopped("error", f"No model is left to use. {' '.join(passed_over)}")

    def side_call(self, turn: Turn, purpose: str, instructions: str, material: Callable[[int], str], size: int) -> str:
        """One answer, without tools. `material` is asked for at most `size` characters, and less on overflow."""
        while True:
            ended = self.call(turn, Request([system(instructions), user(material(size))], purpose))
            turn.stop.check()
            if ended.stop_reason != OVERFLOW or size < 1000:
                break
            size = min(size, len(material(size))) // 2
        if ended.error or ended.stop_reason != "end_turn":
            raise Stopped("error", f"The {purpose} call failed: {ended.error or ended.stop_reason}")
        return text_of(ended.reply).strip()

    def _persist(
        self, turn: Turn, model: Model, request: Request, started: CallStarted, has_fallback: bool
    ) -> tuple[CallEnded, bool]:
        """Tries one model until it answers or the time for retries is up. Says whether another might help."""
        give_up_at = None
        for attempt in count():
            if (pause := self._throttle.until - time.monotonic()) > 0 and not has_fallback:
                turn.stop.sleep(pause + random.uniform(0, 0.25))
            ended, failure = self._attempt(turn, model, request, started)
            if failure is None or failure.remedy in ("none", "compact"):
                return ended, False
            brief = has_fallback or failure.remedy == "retry_briefly"
            allowed = min(self._retry_seconds, BRIEF_RETRY_SECONDS) if brief else self._retry_seconds
            give_up_at = give_up_at or time.monotonic() + allowed
            delay = max(failure.retry_after or 0, min(FIRST_DELAY * 2**attempt, LONGEST_DELAY) * random.uniform(0.8, 1))
            if failure.remedy == "other_model" or time.monotonic() + delay > give_up_at:
                asked = f" The provider asks for a wait of {failure.retry_after:.0f} s." if failure.retry_after else ""
                return replace(ended, error=f"{failure.message}{asked}"), True
            if failure.error_class == "rate_limit":
                self._throttle.until = max(self._throttle.until, time.monotonic() + delay)
            turn.note("retry", f"{failure.message.rstrip('.')}. Retrying in {delay:.1f} s.")
            turn.stop.sleep(delay)
            if reason := _disabled(switches.current(turn.recorder.store), model):
                return replace(ended, error=reason), True
        raise AssertionError

    def _attempt(
        self, turn: Turn, model: Model, request: Request, started: CallStarted
    ) -> tuple[CallEnded, Failure | None]:
        recorder, endpoint = turn.recorder, model.endpoint
        turn.stop.call(model.load)  # before the clock starts: loading an SDK is not the model's time
        started = recorder.write(
            replace(
                started,
                at=recorder.now(),
                id=short_id(),
                model_id=endpoint.model_id,
                provider=endpoint.provider,
                effort=model.effort,
            )
        )
        draft = Draft(self._on_text if request.purpose == MAIN_PURPOSE else _ignore)
        failure = None
        try:
            turn.stop.call(lambda: model.complete(request, draft))
            failure = None if draft.stop_reason else CUT_SHORT
        except Stopped as stopped:
            draft.abandon()
            draft.stop_reason, failure = "interrupted", Failure(stopped.reason, "unknown", "none")
        except Exception as error:
            failure = classify(error)
            if failure.error_class == "auth":
                failure = replace(failure, message=f"{failure.message.rstrip('.')}. Check {endpoint.key_variable}.")
            draft.stop_reason = OVERFLOW if failure.remedy == "compact" else None
        unbilled = failure and (failure.refused or not draft.sent)
        ended = CallEnded(
            at=recorder.now(),
            id=started.id,
            model_id=endpoint.model_id,
            provider=endpoint.provider,
            served_model=None if draft.served_model == endpoint.model_id else draft.served_model,
            reply=_with_unique_ids(draft.reply, request),
            stop_reason=draft.stop_reason,
            error=failure.message if failure else None,
            error_class=failure.error_class if failure and draft.stop_reason != "interrupted" else None,
            usage=draft.usage or (Usage() if unbilled else None),
            cache_write_1h_tokens=draft.cache_write_1h_tokens,
            web_searches=draft.web_searches,
            variant=dict(draft.variant),
        )
        return recorder.write(ended), failure

    def _play(self, turn: Turn, started: CallStarted, played: CallEnded) -> CallEnded:
        recorder, call_id = turn.recorder, short_id()
        recorder.write(replace(started, at=recorder.now(), id=call_id, model_id=played.model_id, route="primary"))
        if started.purpose == MAIN_PURPOSE:
            self._on_text(text_of(played.reply))
        return recorder.write(replace(played, at=recorder.now(), id=call_id, recorded=True))


def _with_unique_ids(reply: tuple[Block, ...], request: Request) -> tuple[Block, ...]:
    """Some servers leave out the ids of tool calls, or reuse them; each step needs its own."""
    taken = {"", *(b.id for message in request.messages for b in message.blocks if isinstance(b, ToolCall))}
    blocks = []
    for block in reply:
        if isinstance(block, ToolCall):
            # A short id is probably a counter, which may come round again once the history is compacted.
            if block.id in taken or len(block.id or "") < 8:
                block = replace(block, id=f"call_{os.urandom(12).hex()}")
            taken.add(block.id)
        blocks.append(block)
    return tuple(blocks)


def _disabled(switched: dict[str, switches.Switch], model: Model) -> str | None:
    switch = switches.governing(switched, _name(model))
    if not switch or not switch.disabled:
        return None
    why = f": {switch.why.rstrip('.')}" if switch.why else ""
    return f"{switch.model} was disabled by {switch.who} at {to_datetime(switch.at):%Y-%m-%d %H:%M} UTC{why}."


def _name(model: Model) -> str:
    return f"{model.endpoint.provider}/{model.endpoint.model_id}"


def _ignore(_: str) -> None:
    pass

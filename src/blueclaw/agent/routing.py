"""Gets one reply: retries, fallbacks and the kill switch, with every attempt on the record."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from blueclaw.agent.masking import BYTES_A_TOKEN, tokens_of
from blueclaw.agent.models.base import Draft, Model, ModelRequest
from blueclaw.agent.models.failures import CUT_SHORT, Failure, classify
from blueclaw.agent.stop import Stopped
from blueclaw.agent.turn import Turn
from blueclaw.error_log import log_internal_error
from blueclaw.record.clock import to_datetime
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, CallStarted, Route
from blueclaw.record.messages import Block, Message, Text, ToolCall, system, text_of
from blueclaw.record.usage import Usage
from blueclaw.store import switches

OVERFLOW = "context_overflow"
FIRST_DELAY, LONGEST_DELAY = 0.5, 8.0
BRIEF_RETRY_SECONDS = 2.0
REST_SECONDS = 60.0  # how long a model that failed is passed over, so that each step need not wait on it


class Throttle:
    """Lets agents that run side by side all wait when one of them is told to."""

    until = 0.0


class Router:
    """Sends each request to the first of its models that can answer."""

    def __init__(
        self,
        models: list[Model],
        retry_seconds: float,
        on_text: Callable[[str], None] | None = None,
        throttle: Throttle | None = None,
    ) -> None:
        self.models = models
        self._retry_seconds = retry_seconds
        self._on_text = on_text or _ignore
        self._throttle = throttle or Throttle()
        self._resting: dict[Model, tuple[float, str]] = {}
        self._loaded: set[Model] = set()

    def call(self, turn: Turn, request: ModelRequest) -> CallEnded:
        """Get a reply. Returns the last attempt, which has an `error` if no model gave one."""
        turn.stop.check()
        turn.check_cost()
        started = CallStarted(at=0, purpose=request.purpose, masked_tokens=request.masked_tokens, parent=turn.parent)
        if played := turn.playback.reply(request):
            return self._play(turn, request, started, played)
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
                turn.note("fallback", f"Falling back to {model.endpoint.name}. {passed_over[-1]}")
            ended, try_next = self._persist(turn, model, request, routed, has_fallback)
            if not try_next:
                return ended
            passed_over.append(f"{model.endpoint.name} failed: {(ended.error or '').rstrip('.')}.")
            self._resting[model] = (time.monotonic() + REST_SECONDS, passed_over[-1])
        if ended and len(passed_over) == 1:
            return ended
        raise Stopped("error", f"No model is left to use. {' '.join(passed_over)}")

    def side_call(
        self, turn: Turn, purpose: str, instructions: str, material: Callable[[int], str | Text], size: int
    ) -> str:
        """Get one answer, without tools. `material` is asked for at most `size` characters, and less on overflow."""
        while True:
            given = material(size)
            asked = Message("user", (Text(given) if isinstance(given, str) else given,))
            ended = self.call(turn, ModelRequest([system(instructions), asked], purpose))
            turn.stop.check()
            if ended.stop_reason != OVERFLOW or size < 1000:
                break
            size = min(size, len(asked.text)) // 2
        if ended.error or ended.stop_reason != "end_turn":
            raise Stopped("error", f"The {purpose} call failed: {ended.error or ended.stop_reason}")
        return text_of(ended.reply).strip()

    def _persist(
        self, turn: Turn, model: Model, request: ModelRequest, started: CallStarted, has_fallback: bool
    ) -> tuple[CallEnded, bool]:
        """Try one model until it answers or the time for retries is up. Also says whether another might help."""
        give_up_at = None
        for attempt in count():
            if (pause := self._throttle.until - time.monotonic()) > 0 and not has_fallback:
                turn.stop.sleep(pause + random.uniform(0, 0.25))
            ended, failure = self._attempt(turn, model, request, started)
            if failure is None or failure.remedy in ("none", "compact", "drop_turn"):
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
            turn.check_cost()
            turn.note("retry", f"{failure.message.rstrip('.')}. Retrying in {delay:.1f} s.")
            turn.stop.sleep(delay)
            if reason := _disabled(switches.current(turn.recorder.store), model):
                return replace(ended, error=reason), True
        raise AssertionError

    def _attempt(
        self, turn: Turn, model: Model, request: ModelRequest, started: CallStarted
    ) -> tuple[CallEnded, Failure | None]:
        recorder, endpoint = turn.recorder, model.endpoint
        if model not in self._loaded:  # before the clock starts: loading an SDK is not the model's time
            turn.stop.call(model.load)
        started = replace(started, model_id=endpoint.model_id, provider=endpoint.provider, effort=model.effort)
        started = recorder.start_call(turn.session_id, request.messages, started)
        draft = Draft(self._text_listener(started))
        failure = None
        try:
            turn.stop.call(lambda: model.complete(request, draft), endpoint.timeout, lambda: draft.progressed_at)
            failure = None if draft.stop_reason else CUT_SHORT
            self._loaded.add(model)
        except Stopped as stopped:
            draft.abandon()
            draft.stop_reason, failure = "interrupted", Failure(stopped.reason, "unknown", "none")
        except Exception as error:
            draft.abandon()
            failure = classify(error)
            if failure.is_internal:
                log_internal_error("calling a model", error)
            if failure.error_class == "auth":
                failure = replace(failure, message=f"{failure.message.rstrip('.')}. Check {endpoint.key_variable}.")
            draft.stop_reason = {"compact": OVERFLOW, "drop_turn": "refusal"}.get(failure.remedy)
        unbilled = failure and (failure.is_unbilled or not draft.sent)
        is_counted = bool(unbilled) or draft.usage_is_whole
        ended = CallEnded(
            at=recorder.now(),
            id=started.id,
            model_id=endpoint.model_id,
            provider=endpoint.provider,
            served_model=None if draft.served_model == endpoint.model_id else draft.served_model,
            reply=_with_unique_ids(draft.reply, turn.calls),
            stop_reason=draft.stop_reason,
            error=failure.message if failure else None,
            error_class=failure.error_class if failure and draft.stop_reason != "interrupted" else None,
            usage=draft.usage or (Usage() if unbilled else None),
            usage_partial=draft.usage is not None and not is_counted,
            cache_write_1h_tokens=draft.cache_write_1h_tokens,
            web_searches=draft.web_searches,
            variant=dict(draft.variant),
        )
        recorder.write(ended)
        if not is_counted:
            recorder.count_estimate(ended, _estimated_usage(request, draft))
        return ended, failure

    def _text_listener(self, started: CallStarted) -> Callable[[str], None]:
        """Return what to call with a reply's text as it comes. Only the main agent's is shown."""
        return self._on_text if started.purpose == MAIN_PURPOSE and not started.parent else _ignore

    def _play(self, turn: Turn, request: ModelRequest, started: CallStarted, played: CallEnded) -> CallEnded:
        recorder, started = turn.recorder, replace(started, model_id=played.model_id, route="primary")
        started = recorder.start_call(turn.session_id, request.messages, started)
        self._text_listener(started)(text_of(played.reply))
        turn.calls |= {block.id: block for block in played.reply if isinstance(block, ToolCall)}
        return recorder.write(replace(played, at=recorder.now(), id=started.id, recorded=True))


def _estimated_usage(request: ModelRequest, draft: Draft) -> Usage:
    """What a call probably used, where the provider did not say all of it."""
    known = draft.usage or Usage()
    output = max(known.output_tokens, draft.characters // BYTES_A_TOKEN)
    return replace(known, output_tokens=output) if known.prompt else Usage(tokens_of(request.messages), 0, 0, output)


def _with_unique_ids(reply: tuple[Block, ...], calls: dict[str, ToolCall]) -> tuple[Block, ...]:
    """The reply with an id of its own for each tool call. Some servers leave the ids out, or reuse them."""
    blocks = []
    for block in reply:
        if isinstance(block, ToolCall):
            # A short id is probably a counter, which may come round again once the history is compacted.
            if block.id in calls or len(block.id) < 8:
                block = replace(block, id=f"call_{os.urandom(12).hex()}")
            calls[block.id] = block
        blocks.append(block)
    return tuple(blocks)


def _disabled(switched: dict[str, switches.Switch], model: Model) -> str | None:
    switch = switches.governing(switched, model.endpoint.name)
    if not switch or not switch.disabled:
        return None
    why = f": {switch.why.rstrip('.')}" if switch.why else ""
    return f"{switch.model} was disabled by {switch.who} at {to_datetime(switch.at):%Y-%m-%d %H:%M} UTC{why}."


def _ignore(_: str) -> None:
    pass

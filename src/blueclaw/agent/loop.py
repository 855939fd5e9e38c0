"""The agent: ask the model, run the tools that it asks for, and record both, until it stops."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent import history as conversation
from blueclaw.agent.challenge import challenge_to
from blueclaw.agent.context import ContextKeeper
from blueclaw.agent.masking import tokens_of
from blueclaw.agent.prompt import system_prompt
from blueclaw.agent.routing import OVERFLOW, Router, Turn
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.config.agent import Limits
from blueclaw.errors import BlueclawError
from blueclaw.record.events import CallEnded, RunEnded, RunStarted, StepStarted
from blueclaw.record.messages import Message, ToolCall, ToolResult, system, text_of, user
from blueclaw.record.writer import new_id
from blueclaw.store.recorder import Listener, Recorder
from blueclaw.store.store import Store

FINISHED = ("end_turn", "tool_use", "stop_sequence")
COMPACTIONS_A_CALL = 4
PARALLEL_CALLS = 8


class Outcome(Struct):
    run_id: str
    ended: RunEnded  # as it happened: the record's copy is redacted


class Agent:
    """One conversation. `assemble` makes these."""

    def __init__(
        self,
        store: Store,
        router: Router,
        context: ContextKeeper,
        limits: Limits,
        describe_run: Callable[[], RunStarted],
        get_ready: Callable[[], tuple[Toolbox, list[str]]],
        listener: Listener | None,
    ) -> None:
        self.store, self.router, self.context, self.limits = store, router, context, limits
        self.describe_run, self.get_ready, self.listener = describe_run, get_ready, listener
        self.session_id = new_id()
        self.history: list[Message] = []

    def turn(self, prompt: str, stop: Stop) -> Outcome:
        started = replace(self.describe_run(), goal=prompt, session_id=self.session_id)
        turn = Turn(Recorder.start(self.store, started, self.listener), self.session_id, stop)
        self._task, self._steps, self._said = prompt, 0, ""
        self.context.measured([], 0)
        try:
            self._toolbox, warnings = stop.call(self.get_ready)
            for warning in warnings:
                turn.note("warning", warning)
            self.history = [system(system_prompt(started.inputs), self._toolbox.specs), *self.history[1:], user(prompt)]
            turn.recorder.context(self.session_id, self.history)
            seconds = self.limits.max_duration_s
            with stop.after(seconds, f"Stopped at the limit of {seconds or 0:g} s (limits.max_duration_s)."):
                self._work(turn)
                self._answer_for_claims(turn)
            ended = RunEnded(at=0, status="success", answer=self._said)
        except Stopped as stopped:
            ended = RunEnded(at=0, status=stopped.status, answer=self._said or None, error=stopped.reason)
        except Exception as error:
            reason = str(error) if isinstance(error, BlueclawError) else f"Internal error: {error!r}"
            ended = RunEnded(at=0, status="error", error=reason)
        if self.history:
            turn.recorder.context(self.session_id, self.history)
        return Outcome(turn.recorder.run_id, turn.recorder.write(replace(ended, at=turn.recorder.now())))

    def _work(self, turn: Turn) -> None:
        while True:
            self._said = ""
            reply = self._ask(turn)
            whole = not reply.error and reply.stop_reason in FINISHED
            said = conversation.spoken(reply.reply, whole)
            self.history += said
            if not (whole and said and said[0].calls):
                self._said = text_of(reply.reply)
                if not whole:
                    turn.stop.check()
                    raise Stopped("error", reply.error or f"The reply was cut off ({reply.stop_reason}).")
                if not self._said and not self._steps:
                    raise Stopped("error", "The model's reply was empty.")
                return
            results: dict[str, ToolResult] = {}
            try:
                for calls in self._batches(said[0].calls):
                    self._act(turn, calls, reply.id, results)
            finally:
                self.history += conversation.answers(said[0], results)

    def _answer_for_claims(self, turn: Turn) -> None:
        """Once only. If no second answer comes, the first stands."""
        first, recorder = self._said, turn.recorder
        challenge = self.router.playback.challenge(lambda: challenge_to(first, self.store, recorder.run_id))
        if challenge is None:
            return
        recorder.write(replace(challenge, at=recorder.now(), attributes={**challenge.attributes, "answer": first}))
        self.history.append(user(challenge.attributes["prompt"]))
        try:
            self._work(turn)
        finally:
            self._said = self._said or first

    def _ask(self, turn: Turn) -> CallEnded:
        if interjection := self.router.playback.interjection():
            self.history.append(user(interjection))
        self.history = self.context.tidied(turn, self.history, self._task)
        for _ in range(COMPACTIONS_A_CALL):
            self._check_cost(turn)
            reply = self.router.call(turn, self.context.request(self.history))
            if reply.stop_reason != OVERFLOW:
                break
            too_large, window = self.history, min(self.context.window, tokens_of(self.history))
            self.history = self.context.compacted(turn, too_large, self._task, "overflow", window)
            if self.history == too_large:
                break
        if reply.usage:
            self.context.measured(self.history, reply.usage.prompt)
        if reply.error_class == "schema" and self.history[-1] == user(self._task):
            self.history.pop()  # a prompt that the API refuses would fail every later turn too
        return reply

    def _batches(self, calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
        """Calls that only read run side by side. The others run alone, in the order asked for."""
        for read_only, group in groupby(calls, self._toolbox.is_read_only):
            batch = list(group)
            yield from [batch] if read_only else ([call] for call in batch)

    def _act(self, turn: Turn, calls: list[ToolCall], reply_id: str, results: dict[str, ToolResult]) -> None:
        turn.stop.check()
        self._check_cost(turn)
        most, recorder = self.limits.max_steps, turn.recorder
        allowed = calls if most is None else calls[: max(0, most - self._steps)]
        self._steps += len(allowed)
        # Taken in order, before anything runs: a playback may refuse a call, and that is then no step.
        played = {call.id: self.router.playback.outcome(call) for call in allowed}
        for call in allowed:
            recorder.write(
                StepStarted(at=recorder.now(), id=call.id, tool_name=call.name, input=call.input, call=reply_id)
            )

        def run(call: ToolCall) -> None:
            outcome = played[call.id] or self._toolbox.run(turn, call)
            results[call.id] = conversation.result_of(call.id, outcome, self.store.redactor)
            recorder.write(replace(outcome, at=recorder.now(), id=call.id, recorded=bool(played[call.id])))

        if len(allowed) == 1:
            run(allowed[0])
        elif allowed:
            with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
                list(pool.map(run, allowed))
        if len(allowed) < len(calls):
            raise Stopped("limit", f"Stopped at the limit of {most} steps (limits.max_steps).")

    def _check_cost(self, turn: Turn) -> None:
        most = self.limits.max_cost
        if most is not None and turn.recorder.cost > most:
            raise Stopped("limit", f"Stopped past the limit of ${most:g} (limits.max_cost).")

"""The loop: ask the model, run the tools that it asks for, and record both, until it answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.context import ContextKeeper
from blueclaw.agent.history import answers, result_of, spoken, without_images
from blueclaw.agent.masking import tokens_of
from blueclaw.agent.routing import OVERFLOW
from blueclaw.agent.stop import Stopped
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.turn import Turn
from blueclaw.record.events import USER_MESSAGE, CallEnded, RunEnded
from blueclaw.record.messages import Message, Text, ToolCall, ToolResult, text_of, user

FINISHED = ("end_turn", "tool_use", "stop_sequence")
TRIES_A_CALL = 4  # each but the first follows a change to the history, such as a compaction
PARALLEL_CALLS = 8


class TurnResult(Struct):
    """How a turn ended."""

    run_id: str
    ended: RunEnded  # as it happened: the record's copy is redacted


class NoAnswer(Stopped):
    """The model gave no whole answer."""

    def __init__(self, reason: str) -> None:
        super().__init__("error", reason)


class TurnRejected(NoAnswer):
    """The model or its API will not take this turn, and would not take a later one that followed it."""


class Loop:
    """One agent's work on one task. It holds all the state of that, so that a tool can run another."""

    def __init__(
        self,
        turn: Turn,
        context: ContextKeeper,
        toolbox: Toolbox,
        history: list[Message],
        interjections: deque[str] | None = None,
    ) -> None:
        """The last message of `history` is the task. Another thread may add to `interjections` at any time."""
        self.turn, self.history = turn, history
        self.answer = ""  # so far, if the loop is stopped
        self.steps = 0
        self._context, self._toolbox = context, toolbox
        self._task = history[-1].text
        self._interjections = deque() if interjections is None else interjections

    def run(self) -> None:
        """Work until the model answers. Raises `Stopped` for any other end, and leaves the history valid."""
        while True:
            self.answer = ""
            reply = self._ask()
            self._check_accepted(reply)
            whole = not reply.error and reply.stop_reason in FINISHED
            said = spoken(reply.reply, whole)
            self.history += said
            if not (whole and said and said[0].calls):
                break
            results: dict[str, ToolResult] = {}
            try:
                for calls in self._batches(said[0].calls):
                    self._act(calls, reply.id, results)
            finally:
                self.history += answers(said[0], results)
        self.answer = text_of(reply.reply)
        if not whole:
            self.turn.stop.check()
            raise NoAnswer(reply.error or f"The reply was cut off ({reply.stop_reason}).")
        if not self.answer and not self.steps:
            raise NoAnswer("The model's reply was empty.")

    def _ask(self) -> CallEnded:
        turn, context = self.turn, self._context
        while text := turn.playback.interjection() or self._next_interjection():
            turn.note(USER_MESSAGE, text)
            self.history.append(user(text))
        self.history = context.tidied(turn, self.history, self._task)
        for _ in range(TRIES_A_CALL):
            reply, sent = context.router.call(turn, context.request(self.history)), self.history
            if reply.stop_reason == OVERFLOW:
                window = min(context.window, tokens_of(sent))
                self.history = context.compacted(turn, sent, self._task, "overflow", window)
            elif reply.error_class == "schema":
                self.history = without_images(sent)
                if self.history != sent:
                    turn.note("retry", f"{reply.error} Trying again without the images.")
            if self.history is sent or self.history == sent:
                break
        if reply.usage:
            context.measured(self.history, reply.usage.prompt)
        return reply

    def _next_interjection(self) -> str | None:
        return self._interjections.popleft() if self._interjections else None

    def _check_accepted(self, reply: CallEnded) -> None:
        if reply.stop_reason == "refusal":
            texts = [reply.error] if reply.error else [block.text for block in reply.reply if isinstance(block, Text)]
            explanation = f": {texts[-1][-1000:].strip().rstrip('.')}" if texts else ""
            raise TurnRejected(f"The model refused{explanation}. The request was taken out of the conversation.")
        if reply.error and reply.error_class == "schema" and self.history[-1] == user(self._task):
            raise TurnRejected(reply.error)

    def _batches(self, calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
        """Group the calls in order: those that only read run side by side, and the others alone."""
        for read_only, group in groupby(calls, self._toolbox.is_read_only):
            if read_only:
                yield list(group)
            else:
                yield from ([call] for call in group)

    def _act(self, calls: list[ToolCall], reply_id: str, results: dict[str, ToolResult]) -> None:
        turn, recorder = self.turn, self.turn.recorder
        turn.stop.check()
        turn.check_cost()
        allowed = calls[: turn.steps.take(len(calls))]
        self.steps += len(allowed)
        # Taken in order, before anything runs: a playback may refuse a call, and that is then no step.
        played = {call.id: turn.playback.outcome(call) for call in allowed}
        for call in allowed:
            recorder.write(replace(self._toolbox.started(call), at=recorder.now(), call=reply_id, parent=turn.parent))

        def run(call: ToolCall) -> None:
            outcome = played[call.id] or self._toolbox.run(turn, call)
            redactor = recorder.store.redactor
            results[call.id] = result_of(call.id, call.name, outcome, redactor, turn.originals.get(call.id))
            if outcome.output and redactor.text(outcome.output) != outcome.output:
                turn.originals.setdefault(call.id, outcome.output)
            recorder.write(replace(outcome, at=recorder.now(), id=call.id, recorded=bool(played[call.id])))

        if len(allowed) == 1:
            run(allowed[0])
        elif allowed:
            with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
                list(pool.map(run, allowed))
        if len(allowed) < len(calls):
            raise Stopped("limit", f"Stopped at the limit of {turn.steps.most} steps (limits.max_steps).")

"""An agent in conversation: it keeps the history, and makes each prompt a recorded run of the loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from blueclaw.agent.context import ContextKeeper
from blueclaw.agent.loop import Loop, TurnRejected, TurnResult
from blueclaw.agent.playback import Playback
from blueclaw.agent.prompt import system_prompt
from blueclaw.agent.stop import Stop, Stopped
from blueclaw.agent.tools.toolbox import Toolbox
from blueclaw.agent.turn import StepAllowance, Turn
from blueclaw.config.agent import Limits
from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError
from blueclaw.record.events import Noted, RunEnded, RunStarted
from blueclaw.record.messages import Message, Text, system, user
from blueclaw.record.writer import new_id
from blueclaw.store.recorder import Listener, Recorder, StoredHistory
from blueclaw.store.store import Store

SUBAGENT_PROMPT = (
    "You are a subagent. Another agent gave you this task and will see only your last message, so put all "
    "that it needs there."
)
TURN_REMOVED = "[A request was refused and removed from this conversation. Its tool calls may have changed files.]"

Preface = Callable[[Turn, Toolbox], list[Message]]  # makes messages that go before the prompt


class Callbacks(Struct, frozen=True, kw_only=True):
    """What an agent asks of whoever assembled it."""

    describe_run: Callable[[], RunStarted]
    begin_run: Callable[[str, str], None]  # given the ids of a run that has just started and of its conversation
    get_ready: Callable[[], Toolbox]  # the slow part of starting
    take_notes: Callable[[], list[Noted]]  # such as warnings, for the record; each is given once
    challenge: Callable[[str, Turn], Noted | None]  # given an answer, why it should go back
    go_on: Callable[[int, Stop], bool] | None = None  # given the steps taken, whether to pass the step limit
    listener: Listener | None = None


class Agent:
    """One conversation. `assemble` makes these."""

    def __init__(
        self,
        store: Store,
        context: ContextKeeper,
        limits: Limits,
        callbacks: Callbacks,
        playback: Playback | None = None,
    ) -> None:
        self.store, self.context, self.limits, self.callbacks, self.playback = (
            store,
            context,
            limits,
            callbacks,
            playback,
        )
        self.read_only = False
        self.interjections: deque[str] = deque()  # the model gets these at its next step
        self.begin(new_id(), [])

    def begin(self, session_id: str, history: list[Message]) -> None:
        """Start a conversation, or take up an old one."""
        self.session_id, self.history = session_id, history
        self.notices: list[Message] = []  # these join the history before the next prompt
        self._originals: dict[str, str] = {}
        self._calls = {call.id: call for message in history for call in message.calls}
        self._stored = StoredHistory()

    def turn(
        self, prompt: str, stop: Stop, preface: Preface | None = None, playback: Playback | None = None
    ) -> TurnResult:
        """Work on a prompt, as one run. Any failure but that of the store is in the outcome, not raised."""
        started = replace(self.callbacks.describe_run(), goal=prompt, session_id=self.session_id)
        recorder = Recorder.start(self.store, started, self.callbacks.listener)
        go_on = self.callbacks.go_on
        steps = StepAllowance(self.limits.max_steps, (lambda taken: go_on(taken, stop)) if go_on else None)
        turn = Turn(recorder, self.session_id, stop, playback or self.playback, steps, self.limits.max_cost)
        turn.read_only, turn.originals, turn.calls = self.read_only, self._originals, self._calls
        loop, ended = None, RunEnded(at=0, status="success")
        try:
            self.callbacks.begin_run(recorder.run_id, self.session_id)
            loop = self._new_loop(turn, started, preface)
            self._run(loop)
        except Stopped as stopped:
            ended = RunEnded(at=0, status=stopped.status, error=stopped.reason)
        except BlueclawError as error:
            ended = RunEnded(at=0, status="error", error=str(error))
        except Exception as error:
            log = log_internal_error("running a turn", error)
            where = f" Its traceback is in {log}." if log else ""
            ended = RunEnded(at=0, status="error", error=f"Internal error: {error!r}.{where}")
        self._record_notes(turn)
        if loop:
            self.history = loop.history
            recorder.context(self.session_id, self.history)
            ended = replace(ended, answer=loop.answer if loop.answer or ended.status == "success" else None)
        return TurnResult(recorder.run_id, recorder.write(replace(ended, at=recorder.now())))

    def subagent(self, turn: Turn, toolbox: Toolbox, prompt: str) -> Loop:
        """A loop with a fresh context, for a tool to run during one of this agent's turns."""
        instructions = system(f"{self._system_prompt}\n\n{SUBAGENT_PROMPT}", toolbox.specs)
        return Loop(turn, self.context.fresh(), toolbox, [instructions, user(prompt)])

    def _record_notes(self, turn: Turn) -> None:
        for note in self.callbacks.take_notes():
            turn.note(note.name, note.message or "", **note.attributes)

    def _new_loop(self, turn: Turn, started: RunStarted, preface: Preface | None) -> Loop:
        toolbox = turn.stop.call(self.callbacks.get_ready)
        self._record_notes(turn)
        self._system_prompt = system_prompt(started.inputs)
        self.history = [system(self._system_prompt, toolbox.specs), *self.history[1:], *self.notices]
        self.notices = []
        history = [*self.history, *(preface(turn, toolbox) if preface else ()), user(started.goal)]
        turn.recorder.first_context(self.session_id, history, self._stored)
        self.context.measured([], 0)
        return Loop(turn, self.context, toolbox, history, self.interjections)

    def _run(self, loop: Loop) -> None:
        seconds = self.limits.max_duration_s
        try:
            with loop.turn.stop.after(seconds, f"Stopped at the limit of {seconds or 0:g} s (limits.max_duration_s)."):
                loop.run()
                self._send_back_if_challenged(loop)
        except TurnRejected:
            loop.history = [*self.history, user(TURN_REMOVED)] if loop.steps else self.history
            raise

    def _send_back_if_challenged(self, loop: Loop) -> None:
        """Give the model one more go at an answer that is challenged. If no second answer comes, the first stands."""
        first, turn, recorder = loop.answer, loop.turn, loop.turn.recorder
        challenge = turn.playback.challenge(lambda: self._challenge(first, turn))
        if challenge is None:
            return
        recorder.write(replace(challenge, at=recorder.now(), attributes={**challenge.attributes, "answer": first}))
        stored = challenge.attributes["prompt"]
        real = turn.originals.pop(challenge.id, None)
        loop.history.append(Message("user", (Text(real, redacted=stored),)) if real else user(stored))
        try:
            loop.run()
        finally:
            loop.answer = loop.answer or first

    def _challenge(self, answer: str, turn: Turn) -> Noted | None:
        try:
            return self.callbacks.challenge(answer, turn) if answer else None
        except Exception as error:  # a check may never fail a run
            log_internal_error("checking an answer", error)
            return None

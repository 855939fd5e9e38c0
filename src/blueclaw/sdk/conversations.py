"""Places a wrapped client's requests in runs, and records their messages and the tool calls that they tell of."""

import atexit
import functools
import os
import threading
import weakref

from blueclaw.providers.responses import get
from blueclaw.record.events import MAIN_PURPOSE, CallEnded, Context, StepStarted
from blueclaw.record.messages import Json, Message, ToolCall, shared_prefix
from blueclaw.record.writer import short_id
from blueclaw.sdk.calls import ModelCall, open_call
from blueclaw.sdk.client import Client
from blueclaw.sdk.replies import effort_in, messages_in
from blueclaw.sdk.run import Run, place
from blueclaw.sources.common import digest
from blueclaw.sources.messages import is_prompt, tool_ended, tool_started

MOST_OPEN_RUNS, MOST_SESSIONS = 1000, 10_000


class _Progress:
    """What has been recorded of a run's conversation."""

    def __init__(self) -> None:
        self.sent: list[Message] = []
        self.context: str | None = None
        self.steps: dict[str, StepStarted] = {}  # those that wait for a result, by the model's id for the tool call
        self.lock = threading.Lock()


_progress: weakref.WeakKeyDictionary[Run, _Progress] = weakref.WeakKeyDictionary()


@functools.cache
def conversations_of(client: Client | None) -> "Conversations":
    """Return the one set of conversations that all clients wrapped with this recorder share."""
    return Conversations(client or Client())


class Conversations:
    """Outside any `with` block, a run begins with a prompt and goes on while requests answer its tool calls.

    A prompt that follows all the messages of an earlier run goes on with that run's session.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._open: dict[str, Run] = {}  # by the tool call that each waits for
        self._failed: dict[str, Run] = {}  # by the request that the provider's SDK may try again
        self._sessions: dict[str, str | None] = {}  # by their history so far; None where several have the same
        atexit.register(self._give_up_all)

    def begin(self, request: Json, is_embedding: bool, is_retry: bool) -> ModelCall | None:
        """Record the start of a call. None for an embedding outside any run."""
        here, outer = place.get(), open_call.get()
        if is_embedding and not here:
            return None
        messages = [] if is_embedding else messages_in(request)
        run = here.run if here else self._run_for(request, messages, is_retry)
        progress = _progress.setdefault(run, _Progress())
        given = {"model_id": str(request.get("model") or "") or None, "route": "primary", "purpose": "embedding"}
        if messages:
            with progress.lock:
                _end_steps(run, progress, messages)
                context = _write_context(run, progress, messages)
            given |= {"purpose": MAIN_PURPOSE, "effort": effort_in(request), "context": context}
        step = here.step if here else None
        is_in_block = outer and outer.run is run and outer.parent == step
        call = outer.hand_on(given) if outer and is_in_block else ModelCall(run, given, step)

        def after_end(ended: CallEnded) -> bool:
            asked = _start_steps(run, progress, ended, step)
            if not here:
                self._end_or_keep_open(run, request, messages, ended, asked)
            return not here or run.pid != os.getpid()

        call.after_end = after_end
        call.begin(part="request")
        return call

    def _run_for(self, request: Json, messages: list[Message], is_retry: bool) -> Run:
        run = self._failed.pop(digest(request), None) if is_retry else None
        prompt = next((n for n in reversed(range(len(messages))) if is_prompt(messages[n])), 0)
        for result in (result for message in messages[prompt:] for result in message.results):
            run = self._open.pop(result.id, run)
        if run is None:
            session = self._sessions.pop(_history_key(messages[:prompt]), None)
            run = self._client.run(messages[prompt].text if prompt else "", session=session)
            run.begin()
        return run

    def _end_or_keep_open(
        self, run: Run, request: Json, messages: list[Message], ended: CallEnded, asked: list[ToolCall]
    ) -> None:
        is_structured_output = get(request, "tool_choice", "name") or get(request, "tool_choice", "function")
        if ended.error:
            run.end("interrupted" if ended.stop_reason == "interrupted" else "error", ended.error)
            self._failed[digest(request)] = run
        elif asked and not is_structured_output:
            self._open[asked[0].id] = run
        else:
            run.end("success")
            history = _history_key([*messages, Message("assistant", ended.reply)])
            self._sessions[history] = None if history in self._sessions else run.session
        if len(self._open) > MOST_OPEN_RUNS:
            self._open.pop(next(iter(self._open))).end("unfinished")
        if len(self._failed) > MOST_OPEN_RUNS:
            del self._failed[next(iter(self._failed))]
        if len(self._sessions) > MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]

    def _give_up_all(self) -> None:
        for run in [*self._open.values()]:
            if run.pid == os.getpid():
                run.end("unfinished")


def _history_key(messages: list[Message]) -> str:
    """Only the words count, since programs change the system prompt, and often drop thinking and tool calls."""
    return digest([message.text.strip() for message in messages if message.role != "system" and message.text])


def _write_context(run: Run, progress: _Progress, messages: list[Message]) -> str:
    """Record a request as its difference from the one before."""
    keep, id = shared_prefix(progress.sent, messages), short_id()
    base, added = progress.context if keep else None, tuple(messages[keep:])
    run.writer.write(Context(at=run.writer.now(), id=id, session_id=run.session, base=base, keep=keep, added=added))
    progress.sent, progress.context = messages, id
    return id


def _start_steps(run: Run, progress: _Progress, ended: CallEnded, parent: str | None) -> list[ToolCall]:
    """Such steps count only in a run that has none from `@tool`."""
    asked = [block for block in ended.reply if isinstance(block, ToolCall)]
    for each in asked:
        at, about = run.writer.now(), {"call": ended.id, "parent": parent, "inferred": True}
        progress.steps[each.id] = run.writer.write(tool_started(at, short_id(), each.name, each.input, **about))
    _end_steps(run, progress, [Message("assistant", ended.reply)])  # tools that the API ran itself
    return [each for each in asked if each.id in progress.steps]


def _end_steps(run: Run, progress: _Progress, messages: list[Message]) -> None:
    for result in (result for message in reversed(messages) for result in message.results):
        if started := progress.steps.pop(result.id, None):
            run.writer.write(tool_ended(run.writer.now(), started, result.text, result.is_error))

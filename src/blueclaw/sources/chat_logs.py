"""Conversations saved as lists of messages. They have no ids or times, and seldom tokens."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blueclaw.providers.responses import STOP_REASONS, counted
from blueclaw.record.events import (
    USER_MESSAGE,
    Alias,
    Batch,
    CallEnded,
    CallStarted,
    Event,
    Noted,
    RunEnded,
    RunStarted,
    RunStatus,
    StepStarted,
)
from blueclaw.record.messages import Json, Message, Text, Thinking
from blueclaw.sources.chat_logs_by_content import former_keys
from blueclaw.sources.common import as_text, digest
from blueclaw.sources.messages import first, is_item, is_prompt, message_of, role_of, tool_ended, tool_started

SOURCE = "chat-log"
VERSION = 2  # of this reader; its events replace those of a lower one
LISTS = ("messages", "items", "input")
OWN_IDS = ("conversation_id", "session_id", "thread_id")


class _Said(NamedTuple):
    """A message as it was written, and as it is understood, if it is."""

    written: Json
    message: Message | None


class _Memory(Struct):
    """What earlier readings found in a file. It holds only digests."""

    logs: dict[str, list[str]] = {}  # the conversations that had just these messages
    counts: dict[str, int] = {}  # how many conversations have begun with each message


def is_message(data: Any) -> bool:
    """Tell whether parsed JSON is one message, or one item of the Responses API."""
    has_role = isinstance(data, dict) and "role" in data
    return is_item(data) or (has_role and any(name in data for name in ("content", "tool_calls", "parts")))


def recognises(data: Any) -> bool:
    """Tell whether parsed JSON is one conversation."""
    messages = _listed_in(data) if isinstance(data, dict) else data
    return isinstance(messages, list) and bool(messages) and is_message(messages[0])


class Reader:
    """Reads the logs of one file.

    A log that begins with all the messages of one that the file held before is that conversation, grown. Any other is
    a new one, even if it has the same words as another log here or in another file.
    """

    def __init__(self, path: str, stored: bytes | None) -> None:
        about = os.stat(path)
        self._file = (about.st_ino, about.st_mtime_ns)  # stays when the file is moved
        self._earlier = _Memory()
        with suppress(msgspec.MsgspecError):
            self._earlier = msgspec.msgpack.decode(stored or b"", type=_Memory)
        self._is_first_reading = stored is None
        self._found: dict[str, list[str]] = {}
        self._with_own_id: dict[tuple[str, str], str] = {}

    def translate(self, data: Any, at: int) -> Batch:
        """Return the runs of the file's next log. `at` stands in for the time at which it began."""
        about: Json = data if isinstance(data, dict) else {}
        listed = _listed_in(about) if about else data
        said = [_Said(each, message_of(each)) for each in listed if isinstance(each, dict)]
        said = [each for each in said if not each.message or each.message.role != "system"]
        if not said:
            return {}
        conversation, model = self._identify(said, first(about, *OWN_IDS)), _model_of(about)
        facts = {name: v for name, v in about.items() if isinstance(v, int | float | str) and len(str(v)) < 200}
        former = former_keys(data) if self._is_first_reading else {}
        turns, batch = _turns(said), {}
        for number, turn in enumerate(turns):
            opening = turn[0].message
            goal = opening.text if opening and is_prompt(opening) else ""
            started = RunStarted(
                at=at, source=SOURCE, goal=goal, session_id=conversation, model_id=model, timed=False, attributes=facts
            )
            aliases = [Alias(at=at, id=key, replaces=True) for each in turn for key in former.get(id(each.written), ())]
            events = [started, *aliases, *_events(turn, at, model, is_last=turn is turns[-1])]
            batch[f"chat:{conversation}:{number}"] = [replace(event, reader=VERSION) for event in events]
            at = events[-1].at + 1
        return batch

    def state(self) -> bytes | None:
        """Return what the next reading of this file needs, or None if it has held no log."""
        earlier = self._earlier.logs
        logs = {key: self._found.get(key, []) + earlier.get(key, []) for key in earlier | self._found}
        memory = _Memory({key: names for key, names in logs.items() if names}, self._earlier.counts)
        return msgspec.msgpack.encode(memory) if memory.logs else None

    def _identify(self, said: list[_Said], own_id: Any) -> str:
        contents = (msgspec.to_builtins(each.message or each.written) for each in said)
        beginnings = list(accumulate(contents, digest, initial=""))[1:]
        # Some programs write the whole conversation again after each message, under one id.
        shorter = (self._with_own_id.get((str(own_id), key)) for key in reversed(beginnings[:-1]))
        earlier = (self._earlier.logs[key].pop(0) for key in reversed(beginnings) if self._earlier.logs.get(key))
        conversation = next(earlier, None) or next(filter(None, shorter), None)
        if conversation is None:
            self._earlier.counts[beginnings[0]] = count = self._earlier.counts.get(beginnings[0], 0) + 1
            conversation = digest(self._file, beginnings[0], count)
        self._found.setdefault(beginnings[-1], []).append(conversation)
        if own_id is not None:
            self._with_own_id[str(own_id), beginnings[-1]] = conversation
        return conversation


def _listed_in(about: Json) -> Any:
    """Return an object's messages. A request to the Responses API may be saved with its reply and usage."""
    listed, output = first(about, *LISTS), about.get("output")
    if not (listed and isinstance(output, list) and any(map(is_message, output))):
        return listed
    asked = listed if isinstance(listed, list) else [{"role": "user", "content": listed}]
    *earlier, last = (each for each in output if isinstance(each, dict))
    return [*asked, *earlier, {"usage": about.get("usage"), **last}]


def _model_of(data: Json) -> str | None:
    return data["model"] if isinstance(data.get("model"), str) else None


def _turns(said: list[_Said]) -> list[list[_Said]]:
    """Prompts with nothing between them are one turn, and the items of one reply are one message."""
    turns: list[list[_Said]] = []
    for each in said:
        last = turns[-1][-1] if turns else _Said({}, None)
        if not turns or (each.message and is_prompt(each.message) and not (last.message and is_prompt(last.message))):
            turns.append([each])
        elif last.message and each.message and _are_one_reply(last, each):
            turns[-1][-1] = _Said(each.written, Message("assistant", last.message.blocks + each.message.blocks))
        else:
            turns[-1].append(each)
    return turns


def _are_one_reply(*pair: _Said) -> bool:
    are_replies = all(each.message and each.message.role == "assistant" for each in pair)
    return are_replies and any(is_item(each.written) for each in pair)


def _events(turn: list[_Said], at: int, model: str | None, is_last: bool) -> Iterator[Event]:
    """Logs reuse the ids of calls, so each is known by its place. Stores hold these ids, which must not change."""
    waiting: dict[str, deque[StepStarted]] = {}
    answer, last_prompt, unanswered = None, 0, 0
    for place, (written, message) in enumerate(turn):
        if message and is_prompt(message):
            last_prompt = place
        at, number = at + 2, place - last_prompt
        if message is None:
            name, words = f"unknown role {role_of(written)[:40]!r}", as_text(written.get("content", written))
            yield Noted(at=at, id=f"message-{number}", name=name, message=words)
            continue
        call = f"call-{number}"
        if message.role == "assistant":
            yield CallStarted(at=at - 1, id=call)
            yield _call_ended(at, call, written, message, model)
        elif place and message.text:
            yield Noted(at=at, id=f"said-{place}", name=USER_MESSAGE, message=message.text)
        for asked in message.calls:
            started = tool_started(at + 1, f"step-{number}-{unanswered}", asked.name, asked.input, call=call)
            at, unanswered = at + 1, unanswered + 1
            waiting.setdefault(asked.id, deque()).append(started)
            yield started
        for result in message.results:
            if step := _take_step(waiting, result.id):
                unanswered -= 1
                yield tool_ended(at, step, result.text, result.is_error)
        is_done = message.role == "assistant" and len(message.results) == len(message.calls)
        answer = message.text if is_done else None
    # A turn that has grown has a later end, which takes the place of this one.
    size = sum(len(each.message.blocks) + 1 for each in turn if each.message)
    if answer is not None:
        yield RunEnded(at=at + 1, part=str(size), status="success", answer=answer)
    else:
        problem = "The log has no reply that ends this turn."
        status: RunStatus = "unfinished" if is_last else "interrupted"
        yield RunEnded(at=at + 1, part=f"{size}:{status}", status=status, error=problem)


def _take_step(waiting: dict[str, deque[StepStarted]], id: str) -> StepStarted | None:
    """A result that has no id, or only its tool's name, answers the oldest such call."""
    if id not in waiting:
        fitting = (key for key, steps in waiting.items() if id in ("", steps[0].tool_name))
        id = min(fitting, key=lambda key: waiting[key][0].at, default=id)
    step = waiting[id].popleft() if id in waiting else None
    if step and not waiting[id]:
        del waiting[id]
    return step


def _call_ended(at: int, id: str, written: Json, message: Message, model: str | None) -> CallEnded:
    stop = first(written, "stop_reason", "finish_reason")
    return CallEnded(
        at=at,
        id=id,
        model_id=_model_of(written) or model,
        reply=tuple(block for block in message.blocks if isinstance(block, Text | Thinking)),
        stop_reason=STOP_REASONS.get(stop, stop) if isinstance(stop, str) else None,
        **counted(written.get("usage")),
    )

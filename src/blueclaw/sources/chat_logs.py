"""Conversations as lists of OpenAI or Anthropic messages. They have no ids or times, and seldom tokens."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from blueclaw.providers.responses import STOP_REASONS, counted
from blueclaw.record.events import Batch, CallEnded, CallStarted, Event, Noted, RunEnded, RunStarted, StepStarted
from blueclaw.record.messages import Json, Text
from blueclaw.sources.common import as_input, as_text, digest
from blueclaw.sources.steps import step_ended

SOURCE = "chat-log"
RESULT_ROLES = ("tool", "function")


def is_message(data: Any) -> bool:
    return isinstance(data, dict) and "role" in data and ("content" in data or "tool_calls" in data)


def recognises(data: Any) -> bool:
    messages = data.get("messages") if isinstance(data, dict) else data
    return isinstance(messages, list) and bool(messages) and is_message(messages[0])


def translate(data: Any, at: int, complete: bool) -> Batch:
    """A log that may yet grow keeps the keys of its earlier turns. `complete` says that this one cannot."""
    about = {name: value for name, value in data.items() if name != "messages"} if isinstance(data, dict) else {}
    turns = list(_turns(data["messages"] if isinstance(data, dict) else data))
    chain = digest(about, turns if complete else None)
    session, batch = digest(chain, turns[:1]), {}
    model = about.get("model") if isinstance(about.get("model"), str) else None
    facts = {
        name: value for name, value in about.items() if isinstance(value, int | float | str) and len(str(value)) < 200
    }
    for turn in turns:
        chain = digest(chain, turn)
        goal = "\n".join(as_text(message.get("content")) for message in turn[:1] if _is_prompt(message))
        started = RunStarted(
            at=at, source=SOURCE, goal=goal, session_id=session, model_id=model, timed=False, attributes=facts
        )
        batch[f"chat:{chain}"] = events = [started, *_events(turn, at, model)]
        at = events[-1].at + 1
    return batch


def _turns(messages: list[Json]) -> Iterator[list[Json]]:
    turn: list[Json] = []
    for written in messages:
        message = written | {"role": str(written["role"]).strip().lower()}
        if _is_prompt(message) and turn:
            yield turn
            turn = []
        if message["role"] not in ("system", "developer"):
            turn.append(message)
    if turn:
        yield turn


def _is_prompt(message: Json) -> bool:
    return message["role"] == "user" and not _parts(message, "tool_result")


def _parts(message: Json, kind: str) -> list[Json]:
    content = message.get("content")
    return (
        [part for part in content if isinstance(part, dict) and part.get("type") == kind]
        if isinstance(content, list)
        else []
    )


def _events(turn: list[Json], at: int, model: str | None) -> Iterator[Event]:
    waiting: dict[Any, deque[str]] = {}  # logs reuse the ids of calls, so each step is known by its place
    answer = None
    for number, message in enumerate(turn):
        at += 2
        if message["role"] == "assistant":
            answer, call = as_text(message.get("content")), f"call-{number}"
            name = message["model"] if isinstance(message.get("model"), str) else model
            yield CallStarted(at=at - 1, id=call)
            stop = message.get("stop_reason") or message.get("finish_reason")
            yield CallEnded(
                at=at,
                id=call,
                model_id=name,
                reply=(Text(answer),) * bool(answer),
                stop_reason=STOP_REASONS.get(stop, stop) if isinstance(stop, str) else None,
                **counted(message.get("usage")),
            )
            functions = [{**made["function"], "id": made.get("id")} for made in message.get("tool_calls") or ()]
            for made in [*functions, *filter(None, [message.get("function_call")]), *_parts(message, "tool_use")]:
                at, answer = at + 1, None
                step = f"step-{number}-{sum(map(len, waiting.values()))}"
                waiting.setdefault(made.get("id"), deque()).append(step)
                yield StepStarted(
                    at=at,
                    id=step,
                    tool_name=str(made["name"]),
                    input=as_input(made.get("arguments", made.get("input"))),
                    call=call,
                )
        elif message["role"] not in ("user", *RESULT_ROLES):
            said = as_text(message.get("content"))
            yield Noted(at=at, id=f"message-{number}", name=f"unknown role {message['role'][:40]!r}", message=said)
        for result in [message] if message["role"] in RESULT_ROLES else _parts(message, "tool_result"):
            if steps := waiting.get(result.get("tool_call_id") or result.get("tool_use_id")):
                output = as_text(result.get("content"))
                failed = result.get("is_error") or output[:6].lower() == "error:"
                yield step_ended(at, steps.popleft(), "error" if failed else "success", output)
    if answer is None:
        yield RunEnded(at=at + 1, status="interrupted", error="The log has no reply that ends this turn.")
    else:
        yield RunEnded(at=at + 1, status="success", answer=answer)

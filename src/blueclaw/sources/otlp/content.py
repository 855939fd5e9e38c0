"""Finds the prompt, the reply and a tool's input and output in a span, wherever its instrumentation has put them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from blueclaw.providers.responses import get
from blueclaw.record.messages import Json, Message, ToolCall, ToolResult, text_of
from blueclaw.sources.common import as_text, parsed
from blueclaw.sources.messages import first, is_prompt, message_of, messages_of

DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# Attributes that hold a list of messages, and those that hold any value:
REQUESTS = ("gen_ai.input.messages", "pydantic_ai.all_messages", "ai.prompt.messages")
INPUTS = ("input.value", "traceloop.entity.input", "ai.prompt", "gen_ai.prompt", "gcp.vertex.agent.llm_request")
OUTPUTS = (
    "final_result",
    "output.value",
    "traceloop.entity.output",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
)
VERCELS_REPLIES = ("ai.response.text", "ai.response.object", "ai.result.text")
HOLD_CONTENT = {*REQUESTS, *INPUTS, *OUTPUTS, *VERCELS_REPLIES, "ai.response.toolCalls", "gen_ai.output.messages"}
TOOL_INPUTS = (
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "gen_ai.retrieval.query.text",
    *INPUTS[:4],
)
TOOL_OUTPUTS = (
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "gen_ai.retrieval.documents",
    *OUTPUTS[1:4],
)
# Where in such a value each side's words are, in order of preference. A chain's output may repeat its input.
WITHIN = {
    "user": "messages contents message input task query question prompt content text inputs kwargs args".split(),
    "assistant": "messages generations choices message output answer result content text outputs kwargs".split(),
}
FLATTENED_PREFIXES = ("llm.input_messages.", "llm.output_messages.", "gen_ai.prompt.", "gen_ai.completion.")
FLATTENED = re.compile(r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,6})\.(?:message\.)?(.+)")
FLATTENED_TEXT = re.compile(r"content(?:\.\d+)?|contents\.\d+\.message_content\.text")
FLATTENED_CALL = re.compile(r"tool_calls\.(\d+)\.(?:tool_call\.)?(?:function\.)?(id|name|arguments)")

Events = list[tuple[str, int, Json]]  # each has a name, a time and attributes


class Exchange(NamedTuple):
    """What a model, or an agent, was asked and what it said."""

    turn: list[Message]  # from the latest prompt on
    reply: Message | None
    stop_reason: Any = None

    @property
    def prompt(self) -> str | None:
        """The latest thing that the user said."""
        return self.turn[0].text or None if self.turn and is_prompt(self.turn[0]) else None

    @property
    def answer(self) -> str | None:
        """What was said after the last use of a tool."""
        if not self.reply:
            return None
        blocks = self.reply.blocks
        tools = [index for index, block in enumerate(blocks) if isinstance(block, ToolCall | ToolResult)]
        return text_of(blocks[tools[-1] + 1 :] if tools else blocks) or None


NOTHING_SAID = Exchange([], None)


def exchange_of(attributes: Json, events: Events, is_model: bool) -> Exchange:
    """Read the conversation in a span. For a model, lists of messages count before other inputs and outputs."""
    attributes = _with_details(attributes, events)
    flat_asked, flat_answered = _flattened(attributes)
    if not (events or flat_asked or flat_answered) and HOLD_CONTENT.isdisjoint(attributes):
        return NOTHING_SAID
    told_asked, told_answered = _in_events(events)
    asked = [parsed(first(attributes, *REQUESTS)) or flat_asked or told_asked, first(attributes, *INPUTS)]
    listed = parsed(attributes.get("gen_ai.output.messages")) or flat_answered or told_answered or _vercels(attributes)
    answered = [listed, first(attributes, *OUTPUTS)]
    if not is_model:
        asked, answered = asked[::-1], answered[::-1]
    turn = next(filter(None, (_latest_turn(_backwards(value, "user")) for value in asked)), [])
    replies = (message for value in answered for message in _backwards(value, "assistant"))
    reply = next((message for message in replies if message.role == "assistant" and message.blocks), None)
    stop_reason = _stop_reason(listed) or _stop_reason(parsed(first(attributes, *OUTPUTS))) if is_model else None
    return Exchange(turn, reply, stop_reason)


def _stop_reason(answered: Any) -> Any:
    match answered:
        case (
            [*_, {"finish_reason": reason}]
            | {"choices": [{"finish_reason": reason}, *_]}
            | {"generations": [[{"generation_info": {"finish_reason": reason}}]]}
            | {"stop_reason": reason}
        ):
            return reason
    return None


def _with_details(attributes: Json, events: Events) -> Json:
    for name, _, details in events:
        if name == DETAILS:
            attributes = attributes | details
    return attributes


def _latest_turn(backwards: Iterator[Message]) -> list[Message]:
    turn = []
    for message in backwards:
        if message.role != "system":
            turn.append(message)
        if is_prompt(message) and message.text:
            break
    return turn[::-1]


def _backwards(value: Any, role: str, depth: int = 0) -> Iterator[Message]:
    """Yield the messages in any value, latest first. Bare text counts as a message with this role."""
    value = _unquoted(parsed(value)) if depth == 0 else value
    if depth > 8:
        return
    if isinstance(value, str):
        if value:
            yield from messages_of({"role": role, "content": value})
    elif message := message_of(value):
        yield message
    elif isinstance(value, list):
        for item in reversed(value):
            if isinstance(item, dict | list):
                yield from _backwards(item, role, depth + 1)
    elif isinstance(value, dict):
        if "parts" in value or "toolCalls" in value:
            yield from messages_of(value, role)
        for inner in _likely_values(value, role):
            found = _backwards(inner, role, depth + 1)
            if message := next(found, None):
                yield message
                yield from found
                return


def _likely_values(data: Json, role: str) -> Iterator[Any]:
    for name in filter(data.get, WITHIN[role]):
        inner = data[name]
        if name == "args" and isinstance(inner, list):  # a function's arguments
            yield from inner
        elif name == "kwargs" and "args" in data and isinstance(inner, dict):
            yield from (inner, *inner.values())
        else:
            yield inner


def _flattened(attributes: Json) -> tuple[list[Json], list[Json]]:
    """Read attributes such as `gen_ai.prompt.0.role` as the request's messages and the reply's."""
    sides: dict[bool, dict[int, Json]] = {True: {}, False: {}}
    for name, value in attributes.items():
        if name.startswith(FLATTENED_PREFIXES) and (found := FLATTENED.fullmatch(name)):
            is_request, field = (found[1] or found[2]) in ("input", "prompt"), found[4]
            empty: Json = {"role": "user" if is_request else "assistant", "content": [], "tool_calls": {}}
            message = sides[is_request].setdefault(int(found[3]), empty)
            if call := FLATTENED_CALL.fullmatch(field):
                message["tool_calls"].setdefault(call[1], {})[call[2]] = value
            elif FLATTENED_TEXT.fullmatch(field):
                message["content"] += _parts(value)
            elif field in ("role", "tool_call_id", "name", "finish_reason"):
                message[field] = value
    if not (sides[True] or sides[False]):
        return [], []
    asked, answered = (
        [message | {"tool_calls": [*message["tool_calls"].values()]} for _, message in sorted(side.items())]
        for side in sides.values()
    )
    return asked, answered


def _parts(content: Any) -> list[Any]:
    """Content that may be a list of parts, as JSON in text."""
    parts = parsed(content)
    is_parts = isinstance(parts, list) and all(isinstance(part, dict) for part in parts)
    if is_parts and (message := message_of({"role": "user", "content": parts})) and message.blocks:
        return list(parts)
    return [{"type": "text", "text": as_text(content)}]


def _in_events(events: Events) -> tuple[list[Json], list[Json]]:
    """Read the older convention, in which each message is an event or a log record of its own."""
    asked, answered = [], []
    for name, _, details in events:
        if name in MESSAGE_EVENTS:
            calls = parsed(details.get("tool_calls"))
            asked.append(details | {"role": MESSAGE_EVENTS[name], "content": _parts(details.get("content"))})
            asked[-1]["tool_calls"] = calls
        elif name == CHOICE and not details.get("index"):
            said = details.get("message")
            message = said if isinstance(said, dict) else {"content": _parts(said)}
            answered.append(message | {"role": "assistant", "finish_reason": details.get("finish_reason")})
    return asked, answered


def _vercels(attributes: Json) -> list[Json]:
    words = first(attributes, *VERCELS_REPLIES)
    is_step = str(attributes.get("ai.operationId")).count(".") > 1  # the outer span lists every step's calls
    calls = parsed(attributes.get("ai.response.toolCalls")) if is_step else None
    return [{"role": "assistant", "content": words, "tool_calls": calls}] if words or calls else []


def tool_exchange(attributes: Json, events: Events) -> tuple[Any, str | None, bool]:
    """Return a tool's arguments, its result, and whether the result says that it failed."""
    given, result = first(attributes, *TOOL_INPUTS), first(attributes, *TOOL_OUTPUTS)
    attributes = _with_details(attributes, events)
    if given is None and (events or REQUESTS[0] in attributes):
        told = (details.get("content") for name, _, details in events if name == "gen_ai.tool.message")
        calls = (call for each in messages_of(parsed(attributes.get("gen_ai.input.messages"))) for call in each.calls)
        given = next((call.input for call in calls), None) or next(told, None)
    if result is None and (events or "gen_ai.output.messages" in attributes):
        for message in messages_of(parsed(attributes.get("gen_ai.output.messages"))):
            result = next((each.text for each in message.results), result)
        result = next((details.get("message") for name, _, details in events if name == CHOICE), result)
    return _arguments(given), *_result(result)


def _arguments(given: Any) -> Any:
    match parsed(given):
        case {"args": list(positional), "kwargs": dict(named)}:  # of a decorated function
            if len(positional) == 1 and not named:
                return positional[0]
            return {"args": positional, **named} if positional else named
        case {"input_str": words, **rest}:  # LangChain's, through OpenLLMetry
            return rest.get("inputs") or get(rest, "kwargs", "inputs") or words
    return given


def _result(result: Any) -> tuple[str | None, bool]:
    """Take off what frameworks wrap a result in. Any other JSON is the tool's own, and stays."""
    data = parsed(result)
    match data:
        case [{"text": str(words), **rest}] if not rest:  # Strands
            return words, False
        case {"output": output, "kwargs": dict(), **rest} if not rest:  # LangChain, through OpenLLMetry
            data = result = output
        case {"output": {"tool_call_id": _} as output}:  # LangSmith
            data = output
    if isinstance(data, dict) and (message := message_of(data)) and message.results:
        return message.results[0].text, message.results[0].is_error
    return None if result is None else as_text(_unquoted(result)), False


def _unquoted(value: Any) -> Any:
    """Some senders write every value as JSON, and so put text in quotes."""
    if isinstance(value, str) and value[:1] == value[-1:] == '"':
        with suppress(msgspec.MsgspecError, UnicodeError):
            return msgspec.json.decode(value)
    return value

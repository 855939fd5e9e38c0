"""Finds the prompt and the reply in a span, wherever its instrumentation has put them."""

import re
from typing import Any

from blueclaw.sources.common import as_text, parsed
from blueclaw.sources.otlp.attributes import first
from blueclaw.sources.otlp.decode import Signal

FLATTENED = re.compile(
    r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,6})\.(?:message\.)?"
    r"(role|content(?:\.\d+)?|contents\.\d+\.message_content\.text)"
)
USERS = ("user", "human")
PLAIN_KEYS = ("input", "task", "query", "question", "prompt", "output", "answer", "result", "content")


def conversation(span: Signal, is_model: bool) -> tuple[str | None, str | None]:
    """The latest thing that the user said, and what came back."""
    attributes = _with_details(span)
    prompt = reply = None
    for name, _, details in span.events:
        if name == "gen_ai.user.message":
            prompt = _words(parsed(details.get("content"))) or prompt
        elif name == "gen_ai.choice":
            reply = _words(parsed(details.get("message")))
    asked = parsed(first(attributes, "gen_ai.input.messages", "pydantic_ai.all_messages"))
    answered = parsed(first(attributes, "gen_ai.output.messages"))
    if asked is None and answered is None:
        asked, answered = _flattened(attributes)
    prompt = _last(asked, USERS) or prompt
    reply = _last(answered, ("assistant", "ai", "model", None)) or reply
    if is_model:
        return prompt, reply
    given, result = (parsed(first(attributes, *names)) for names in (["input.value"], ["final_result", "output.value"]))
    return _plain(given, USERS) or prompt, _plain(result, ("assistant", "ai")) or reply


def tool_exchange(span: Signal) -> tuple[Any, Any]:
    """A tool's arguments and result, from a sender that tells them as messages."""
    attributes = _with_details(span)
    given = _part(attributes.get("gen_ai.input.messages"), "tool_call", "arguments")
    result = _part(attributes.get("gen_ai.output.messages"), "tool_call_response", "response")
    for name, _, details in span.events:
        if name == "gen_ai.tool.message":
            given = given or details.get("content")
        elif name == "gen_ai.choice":
            result = result or parsed(details.get("message"))
    return given, result


def _with_details(span: Signal) -> dict[str, Any]:
    attributes = dict(span.attributes)
    for name, _, details in span.events:
        if name == "gen_ai.client.inference.operation.details":
            attributes |= details
    return attributes


def _part(messages: Any, kind: str, field: str) -> Any:
    match parsed(messages):
        case [{"parts": [{"type": found} as part, *_]}, *_] if found == kind:
            return part.get(field)
    return None


def _flattened(attributes: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    sides: dict[bool, dict[int, dict[str, Any]]] = {True: {}, False: {}}
    for name, value in attributes.items():
        if found := FLATTENED.fullmatch(name):
            message = sides[(found[1] or found[2]) in ("input", "prompt")].setdefault(int(found[3]), {"content": ""})
            if found[4] == "role":
                message["role"] = value
            else:
                message["content"] += _words(parsed(value))
    return [m for _, m in sorted(sides[True].items())], [m for _, m in sorted(sides[False].items())]


def _last(messages: Any, roles: tuple[str | None, ...]) -> str | None:
    for given in reversed(messages) if isinstance(messages, list) else ():
        message = given.get("kwargs", given) if isinstance(given, dict) else None
        if isinstance(message, dict) and (message.get("role") or message.get("type")) in roles:
            words = _words(message.get("parts") or message.get("content"))
            if words:
                return words
    return None


def _plain(value: Any, roles: tuple[str, ...]) -> str | None:
    if isinstance(value, dict):
        return _last(value.get("messages"), roles) or next(
            (v for k in PLAIN_KEYS if isinstance(v := value.get(k), str)), None
        )
    return value if isinstance(value, str) else _last(value, roles)


def _words(content: Any) -> str:
    if isinstance(content, list):  # leave out tool calls and their results
        content = [
            p
            for p in content
            if isinstance(p, dict) and p.get("type", "text" in p and "text") in ("text", "input_text", "output_text")
        ]
    return as_text(content)

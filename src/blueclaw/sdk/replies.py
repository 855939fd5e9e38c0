"""Reads the requests and replies of Anthropic's Messages API and of OpenAI's two APIs, whole or streamed."""

from typing import Any

from blueclaw.providers.responses import STOP_REASONS, billing_terms, counted, get
from blueclaw.record.messages import Json, Message, Text, ToolCall, ToolSpec, user
from blueclaw.sources.common import as_text
from blueclaw.sources.messages import first, messages_of

ENDS_A_RESPONSE = ("response.completed", "response.incomplete", "response.failed")


def messages_in(request: Json) -> list[Message]:
    """Return all that a request sends: the system prompt with the tools, then the conversation."""
    given = first(request, "messages", "input")
    messages = [user(given)] if isinstance(given, str) else messages_of(given)
    instructions = as_text(first(request, "system", "instructions"))
    if messages and messages[0].role == "system" and not instructions:
        instructions = messages.pop(0).text
    specs = [tool.get("function", tool) for tool in request.get("tools") or ()]
    tools = [
        ToolSpec(
            str(first(spec, "name", "type")),
            str(spec.get("description") or ""),
            dict(first(spec, "input_schema", "parameters") or {}),
        )
        for spec in specs
    ]
    return [Message("system", (Text(instructions), *tools)), *messages]


def effort_in(request: Json) -> str:
    """Return how hard a request asks the model to think."""
    paths = (("output_config", "effort"), ("reasoning", "effort"), ("reasoning_effort",))
    if stated := next(filter(None, (get(request, *path) for path in paths)), None):
        return str(stated)
    budget = get(request, "thinking", "budget_tokens")
    return f"{budget} tokens" if budget else "default"


def described(response: Any) -> dict[str, Any]:
    """Return the fields of `CallEnded` that a whole reply gives. It may be an SDK's object or plain data."""
    if hasattr(response, "model_dump"):
        response = response.model_dump(warnings=False)
    if choices := get(response, "choices"):
        said, stop = get(choices[0], "message"), get(choices[0], "finish_reason")
    elif (said := get(response, "output")) is not None:
        stop = get(response, "incomplete_details", "reason") or get(response, "status")
    else:
        said, stop = {"content": get(response, "content")}, get(response, "stop_reason")
    reply = tuple(block for message in messages_of(said, "assistant") for block in message.blocks)
    if stop == "completed" and reply and isinstance(reply[-1], ToolCall):
        stop = "tool_use"
    variant = billing_terms(get(response, "usage"), get(response, "stop_details"))
    if tier := get(response, "service_tier"):
        variant["service_tier"] = str(tier)
    return {
        "served_model": str(model) if (model := get(response, "model")) else None,
        "reply": reply,
        "stop_reason": STOP_REASONS.get(str(stop), str(stop)) if stop else None,
        "variant": variant,
        **counted(get(response, "usage")),
    }


class StreamedReply:
    """Puts the events of a stream together, as the whole reply would have been."""

    def __init__(self) -> None:
        self.is_whole = False
        self.error: str | None = None
        self._response: Json = {}
        self._blocks: dict[Any, Json] = {}
        self._pieces: dict[tuple[Any, str], list[str]] = {}  # of each block's fields

    def add(self, event: Json) -> None:
        """Take the stream's next event."""
        kind = str(event.get("type"))
        if problem := event.get("error") or get(event, "response", "error") or (event if kind == "error" else None):
            self.error = str(get(problem, "message") or problem)
        if "choices" in event:
            self._add_chat_chunk(event)
        elif kind.startswith("response."):
            self._add_responses_event(kind, event)
        else:
            self._add_anthropic_event(kind, event)

    def response(self) -> Json:
        """Return the reply as far as it has come."""
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = "".join(pieces)
        return self._response | {"content": [*self._blocks.values()]}

    def _extend(self, index: Any, kind: str, field: str, piece: Any) -> None:
        if piece and isinstance(piece, str):
            self._blocks.setdefault(index, {"type": kind})
            self._pieces.setdefault((index, field), []).append(piece)

    def _add_anthropic_event(self, kind: str, event: Json) -> None:
        delta, index = event.get("delta") or {}, event.get("index")
        if kind == "message_start":
            self._response = event["message"]
        elif kind == "content_block_start":
            self._blocks[index] = event["content_block"]
        elif kind == "content_block_delta":
            for name, field in (("text", "text"), ("thinking", "thinking"), ("partial_json", "input")):
                self._extend(index, "text", field, delta.get(name))
        elif kind == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            self._response |= delta | {"usage": (self._response.get("usage") or {}) | counts}
        elif kind == "message_stop":
            self.is_whole = True

    def _add_chat_chunk(self, chunk: Json) -> None:
        self._response |= {name: chunk[name] for name in ("model", "usage", "service_tier") if chunk.get(name)}
        for choice in (choice for choice in chunk["choices"] or () if not choice.get("index")):
            delta = choice.get("delta") or {}
            self._extend("thinking", "thinking", "thinking", first(delta, "reasoning_content", "reasoning"))
            self._extend("text", "text", "text", first(delta, "content", "refusal"))
            for call in delta.get("tool_calls") or ():
                index = call.get("index", call.get("id"))
                named = {"type": "tool_use", "id": call.get("id"), "name": get(call, "function", "name")}
                self._blocks.setdefault(index, named)
                self._extend(index, "tool_use", "input", get(call, "function", "arguments"))
            if choice.get("finish_reason"):
                self._response["stop_reason"] = choice["finish_reason"]

    def _add_responses_event(self, kind: str, event: Json) -> None:
        if kind == "response.output_text.delta":
            self._extend("text", "text", "text", event.get("delta"))
        elif kind == "response.output_item.done" and get(event, "item", "type") != "message":
            self._blocks[len(self._blocks)] = event["item"]
        elif "response" in event:
            self.is_whole = kind in ENDS_A_RESPONSE
            self._response = event["response"]
            if not self._response.get("output"):  # then the events are all there is
                self._response["output"] = None
                cut = get(event, "response", "incomplete_details", "reason") if kind == "response.incomplete" else None
                self._response["stop_reason"] = cut or (self._response.get("status") if self.is_whole else None)

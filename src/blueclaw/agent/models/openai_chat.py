"""The Chat Completions API, which Ollama, LiteLLM and most compatible servers speak."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint, Model, ModelRequest, list_at, text_at, tool_call
from blueclaw.agent.models.failures import StreamError
from blueclaw.agent.models.sdk import JSON, media_type, post_streaming, sdk_client
from blueclaw.providers.responses import STOP_REASONS, get
from blueclaw.record.messages import Json, Message, Thinking

WITHOUT_REASONING = re.compile(r"(ft:)?gpt-[34]|chatgpt-|gpt-5-chat")
NO_ADMIN_KEY = {"bearer_auth": True}
REASONING_FIELDS = ("reasoning_content", "reasoning")
DETAIL_FIELDS = ("reasoning_details", "thinking_blocks")  # signed reasoning, from OpenRouter and from LiteLLM
DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}  # by a detail's type
MISTRAL = re.compile(r"mistral|mixtral|magistral|devstral|codestral|ministral|pixtral", re.I)
MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
NATURAL_ENDS = ("", "stop", "eos", "eos_token")  # finish reasons
DONE = object()


class ChatModel(Model):
    """A model behind Chat Completions."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.effort = None if WITHOUT_REASONING.match(endpoint.model_id) else endpoint.effort
        self._detail_fields = {f"{endpoint.name}:{field}": field for field in DETAIL_FIELDS}  # by `Thinking.provider`

    def load(self) -> Any:
        """The SDK's client."""
        return sdk_client("openai", "OpenAI", self.endpoint)

    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft."""
        body, path = self._parameters(request), "/chat/completions"
        with post_streaming(self.load(), "openai", path, body, draft, takes_json=True, security=NO_ADMIN_KEY) as stream:
            self._read(_chunks(stream.response), draft)

    def _parameters(self, request: ModelRequest) -> Json:
        parameters: Json = {
            "model": self.endpoint.model_id,
            "messages": self._messages(request),
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if tools := request.messages[0].tools:
            parameters["tools"] = [
                {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
                for t in tools
            ]
        if self.effort:
            parameters["reasoning_effort"] = self.effort
        if self.endpoint.max_tokens:
            field = "max_completion_tokens" if self.endpoint.provider == "openai" else "max_tokens"
            parameters[field] = self.endpoint.max_tokens
        return parameters

    def _messages(self, request: ModelRequest) -> list[Json]:
        model_id = self.endpoint.model_id.lower()
        wires: list[Json] = []
        for index, message in enumerate(request.messages):
            wires += [{"role": "tool", "tool_call_id": each.id, "content": each.text} for each in message.results]
            if wire := self._wire(message):
                if wire["role"] == "assistant" and "deepseek" in model_id and message.calls:
                    wire.setdefault("reasoning_content", "")  # it refuses a call without one
                wires.append(wire)
            if index in request.cache_points and "claude" in model_id:  # other models cache unasked
                _mark_for_caching(wires)
        return _for_mistral(wires) if MISTRAL.search(model_id) else wires

    def _wire(self, message: Message) -> Json | None:
        """A message without its tool results. Their images come here, as a tool's message can hold only text."""
        wire: Json = {"role": message.role, "content": message.text}
        if images := [*message.images, *(image for result in message.results for image in result.images)]:
            wire["content"] = [{"type": "text", "text": message.text or "The images that those calls returned:"}]
            wire["content"] += [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
        if message.calls:
            wire["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": msgspec.json.encode(call.input).decode()},
                    **(call.extra or {}),
                }
                for call in message.calls
            ]
        for block in message.blocks:
            if isinstance(block, Thinking) and block.signature and block.provider == self.endpoint.name:
                wire[block.signature] = block.text
            elif isinstance(block, Thinking) and block.signature and block.provider in self._detail_fields:
                detail = msgspec.json.decode(block.signature)
                if field := DETAIL_TEXTS.get(text_at(detail, "type")):
                    detail[field] = block.text
                wire.setdefault(self._detail_fields[block.provider], []).append(detail)
        return wire if wire["content"] or message.calls else None

    def _read(self, chunks: Iterable[Any], draft: Draft) -> None:
        reader = _ChunkReader(draft)
        for chunk in chunks:
            draft.ensure_wanted()
            reader.take(chunk)
        # A signature holds what the server needs beside the text: the rest of a detail, or the name of a field.
        for detail, text in reader.details:
            provider = f"{self.endpoint.name}:{reader.detail_field}"
            draft.blocks.append(Thinking("".join(text), msgspec.json.encode(detail).decode(), provider))
        if not reader.details and (reader.thought_field or reader.thought):
            draft.blocks.append(Thinking("".join(reader.thought), reader.thought_field, self.endpoint.name))
        reader.finish()


def _chunks(response: Any) -> Iterator[Any]:
    """A reply's chunks, then DONE if the server said so. The SDK's own iterator hides whether it did."""
    import httpx2

    if media_type(response) == JSON:  # a server that does not stream
        yield from (msgspec.json.decode(response.read()), DONE)
        return
    response.headers["content-type"] = "text/event-stream"  # some servers call it plain text
    for event in httpx2.EventSource(response, max_event_size=None):
        if event.data.startswith("[DONE]"):
            yield DONE
            return
        if event.data.strip():
            yield event.json()


def _for_mistral(wires: list[Json]) -> list[Json]:
    """Adapt messages to Mistral, which wants a reply after a tool's result, and ids of nine letters or digits."""

    def accepted(call_id: str) -> str:
        return call_id if MISTRAL_ID.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:9]

    adapted: list[Json] = []
    for wire in wires:
        if wire["role"] == "user" and adapted[-1]["role"] == "tool":
            adapted.append({"role": "assistant", "content": "…"})
        elif wire["role"] == "tool":
            wire["tool_call_id"] = accepted(wire["tool_call_id"])
        for call in wire.get("tool_calls", ()):
            call["id"] = accepted(call["id"])
        adapted.append(wire)
    return adapted


def _mark_for_caching(wires: list[Json]) -> None:
    """Put a cache mark on the last message that has content, in the form that OpenRouter and LiteLLM pass on."""
    wire = next(wire for wire in reversed(wires) if wire["content"])
    if wire["role"] == "tool":  # Anthropic refuses a mark inside a tool's result
        wire["cache_control"] = {"type": "ephemeral"}
        return
    if isinstance(wire["content"], str):
        wire["content"] = [{"type": "text", "text": wire["content"]}]
    wire["content"][-1]["cache_control"] = {"type": "ephemeral"}


class _ChunkReader:
    """Puts a reply together from its chunks."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.thought: list[str] = []
        self.thought_field = ""
        self.details: list[tuple[Json, list[str]]] = []  # each without its text, and the text
        self.detail_field = ""
        self._calls: list[Json] = []
        self._finish_reason, self._is_done, self._refused = "", False, False

    def take(self, chunk: Any) -> None:
        draft = self.draft
        # The count of the whole reply comes in a last chunk of its own.
        self._is_done = chunk is DONE or bool(get(chunk, "usage") and not get(chunk, "choices") and draft.characters)
        if error := get(chunk, "error") or next((get(choice, "error") for choice in list_at(chunk, "choices")), None):
            raise StreamError(error)
        draft.served_model = text_at(chunk, "model") or draft.served_model
        if usage := get(chunk, "usage"):
            draft.count(usage)
        if tier := text_at(chunk, "service_tier"):
            draft.variant["service_tier"] = tier
        for choice in list_at(chunk, "choices"):
            self._finish_reason = text_at(choice, "finish_reason") or self._finish_reason
            delta = get(choice, "delta") or get(choice, "message")
            self._take_content(delta)
            self._take_reasoning(delta)
            for piece in list_at(delta, "tool_calls"):
                self._take_call(piece)

    def finish(self) -> None:
        draft, reason = self.draft, self._finish_reason.lower()
        draft.end_text()
        draft.blocks += [tool_call(c["id"], c["name"], "".join(c["arguments"]), c["extra"]) for c in self._calls]
        if not (reason or self._is_done):
            return
        if reason == "error":
            raise StreamError("The provider ended the reply with an error.")
        draft.has_final_count = True
        if self._refused:
            draft.stop_reason = "refusal"
        elif reason in NATURAL_ENDS:
            draft.stop_reason = "tool_use" if self._calls else "end_turn"
        else:
            draft.stop_reason = STOP_REASONS.get(reason, reason)

    def _take_content(self, delta: Any) -> None:
        self.draft.add_text(text_at(delta, "content"))
        for part in list_at(delta, "content"):  # Mistral's form
            self.draft.add_text(text_at(part, "text"))
            for thought in list_at(part, "thinking"):
                self.thought.append(self.draft.received(text_at(thought, "text")))
        if refusal := text_at(delta, "refusal"):
            self.draft.add_text(refusal)
            self._refused = True

    def _take_reasoning(self, delta: Any) -> None:
        if field := next((name for name in REASONING_FIELDS if text_at(delta, name)), None):
            self.thought_field = field
            self.thought.append(self.draft.received(text_at(delta, field)))
        elif get(delta, "reasoning_content") == "":  # DeepSeek wants even that back
            self.thought_field = self.thought_field or "reasoning_content"
        self.detail_field = self.detail_field or next((name for name in DETAIL_FIELDS if list_at(delta, name)), "")
        for piece in (each for each in list_at(delta, self.detail_field) if isinstance(each, dict)):
            text_field = DETAIL_TEXTS.get(text_at(piece, "type"), "")
            rest = {key: value for key, value in piece.items() if key != text_field and value not in (None, "")}
            last = self.details[-1][0] if self.details else {}
            if not text_field or any(last.get(key) != rest.get(key) for key in ("type", "index")):
                self.details.append(({}, []))
            self.details[-1][0].update(rest)
            self.details[-1][1].append(text_at(piece, text_field))
            if not field:
                self.draft.received(text_at(piece, text_field))

    def _take_call(self, piece: Any) -> None:
        """Add a piece to its tool call. Some servers give every call the index 0, so a new id starts a new call."""
        index, call_id, name = get(piece, "index"), text_at(piece, "id"), text_at(piece, "function", "name")
        call = next((call for call in reversed(self._calls) if call["index"] == index), None)
        if call is None or (call_id and name and call["id"] not in ("", call_id)):
            call = {"index": index, "id": "", "name": "", "arguments": [], "extra": None}
            self._calls.append(call)
        call["id"], call["name"] = call["id"] or call_id, call["name"] or name
        if extra := get(piece, "extra_content"):
            call["extra"] = {"extra_content": extra}
        arguments = get(piece, "function", "arguments") or ""
        text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        call["arguments"].append(self.draft.received(text))

"""Anthropic's Messages API."""

import json
from typing import Any

import msgspec

from blueclaw.agent.models.base import NOT_IN_NAMES, Draft, Endpoint, Model, ModelRequest, text_at, tool_call
from blueclaw.agent.models.failures import StreamError
from blueclaw.agent.models.sdk import post_streaming, sdk_client
from blueclaw.providers.models import claude_version
from blueclaw.providers.responses import billing_terms, get
from blueclaw.record.messages import Block, Image, Json, Message, Text, Thinking, ToolCall, ToolResult, shared_prefix

MAX_TOKENS = 32_000
FIRST_ADAPTIVE, FIRST_THINKING_UNASKED, FIRST_BOUND = (4, 6), (5, 0), (5, 1)
BINDING_BETA = "thinking-binding-controls-2026-08-01"
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_000, "max": 24_000}
CACHE = {"type": "ephemeral"}


class AnthropicModel(Model):
    """A model behind the Messages API."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._version = claude_version(endpoint.model_id)
        self._budgeted = self._version is not None and self._version < FIRST_ADAPTIVE
        self._bound = self._version is not None and self._version >= FIRST_BOUND
        self._max_tokens = endpoint.max_tokens or MAX_TOKENS
        self.effort = self._nearest(endpoint.effort)
        # The last request's messages, and the JSON of each: a long history changes only at its end.
        self._encoded: tuple[list[Message], list[msgspec.Raw | None]] = ([], [])

    def _nearest(self, effort: str | None) -> str | None:
        """The closest effort that this model takes."""
        if effort == "none":
            return "low" if self._version and self._version >= FIRST_THINKING_UNASKED else None
        if self._budgeted:
            return effort if self._max_tokens > BUDGETS["minimal"] else None
        if effort == "xhigh" and self._version == FIRST_ADAPTIVE:
            return "high"
        return "low" if effort == "minimal" else effort

    def load(self) -> Any:
        """The SDK's client."""
        return sdk_client("anthropic", "Anthropic", self.endpoint)

    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft."""
        body, headers = self._parameters(request), {"anthropic-beta": BINDING_BETA} if self._bound else {}
        with post_streaming(self.load(), "anthropic", "/v1/messages", body, draft, headers=headers) as stream:
            reader = _EventReader(draft)
            for event in stream:
                reader.take(event)

    def _parameters(self, request: ModelRequest) -> Json:
        system = request.messages[0]
        parameters: Json = {
            "model": self.endpoint.model_id,
            "max_tokens": self._max_tokens,
            "system": [{"type": "text", "text": system.text}],
            "messages": self._messages(request),
        }
        if system.tools:
            parameters["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in system.tools
            ]
        if 0 in request.cache_points:
            parameters["system"][0]["cache_control"] = CACHE
        return parameters | self._thinking()

    def _messages(self, request: ModelRequest) -> list[msgspec.Raw]:
        messages, (earlier, encoded) = request.messages[1:], self._encoded
        same = shared_prefix(earlier, messages)
        encoded = [*encoded[:same], *map(_encode, messages[same:])]
        self._encoded = (messages, list(encoded))
        for point in filter(None, request.cache_points):
            encoded[point - 1] = _encode(request.messages[point], mark=True)
        return list(filter(None, encoded))

    def _thinking(self) -> Json:
        if self.effort and self._budgeted:
            budget = max(BUDGETS["minimal"], min(BUDGETS[self.effort], self._max_tokens * 3 // 4))
            return {"thinking": {"type": "enabled", "budget_tokens": budget}}
        parameters: Json = {}
        if self.effort:
            parameters = {"thinking": {"type": "adaptive"}, "output_config": {"effort": self.effort}}
        if self._bound:
            # These refuse a request in which anything before a thinking block has changed, as it has after
            # masking, a summary or a resume, unless they may drop the block.
            parameters["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        return parameters


def _encode(message: Message, mark: bool = False) -> msgspec.Raw | None:
    """A message's JSON, with a cache mark if asked for. None if nothing in it can be sent."""
    content = [wire for block in message.blocks if (wire := _wire(block))]
    if content and mark and "thinking" not in content[-1]["type"]:
        content[-1]["cache_control"] = CACHE
    return msgspec.Raw(msgspec.json.encode({"role": message.role, "content": content})) if content else None


def _wire(block: Block) -> Json | None:
    if isinstance(block, ToolResult):
        result: Json = {"type": "tool_result", "tool_use_id": _wire_id(block.id), "content": block.text}
        if block.images and not block.is_error:  # a failed result may hold only text
            result["content"] = [{"type": "text", "text": block.text}, *map(_wire, block.images)]
        return {**result, "is_error": True} if block.is_error else result
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": _wire_id(block.id), "name": block.name, "input": block.input}
    if isinstance(block, Text) and block.text.strip():
        return {"type": "text", "text": block.text}
    if isinstance(block, Image):
        return {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": block.data}}
    if isinstance(block, Thinking) and block.signature and block.provider == "anthropic":
        if block.encrypted:
            return {"type": "redacted_thinking", "data": block.signature}
        return {"type": "thinking", "thinking": block.text, "signature": block.signature}
    return None


def _wire_id(call_id: str) -> str:
    return call_id if call_id.isascii() and call_id.isidentifier() else NOT_IN_NAMES.sub("_", call_id)


class _EventReader:
    """Puts a reply together from its events."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.open_blocks: dict[str, tuple[Any, list[str], list[str]]] = {}  # each with its body and signature
        self.stop_reason: str | None = None
        self.usage: Json = {}

    def take(self, event: Any) -> None:
        draft, index = self.draft, str(get(event, "index"))
        match get(event, "type"):
            case "message_start":
                draft.served_model = text_at(event, "message", "model") or None
                self._count(get(event, "message", "usage"))
            case "content_block_start":
                self.open_blocks[index] = (get(event, "content_block"), [], [])
                draft.add_text(text_at(event, "content_block", "text"))
            case "content_block_delta":
                _, body, signature = self.open_blocks.get(index, (None, [], []))
                delta = get(event, "delta")
                draft.add_text(text_at(delta, "text"))
                body.append(draft.received(text_at(delta, "partial_json") or text_at(delta, "thinking")))
                signature.append(text_at(delta, "signature"))
            case "content_block_stop" if index in self.open_blocks:
                self._close(*self.open_blocks.pop(index))
            case "message_delta":
                self.stop_reason = text_at(event, "delta", "stop_reason") or self.stop_reason
                stop_details = get(event, "delta", "stop_details")
                self._count(get(event, "usage"), stop_details)
                draft.has_final_count = get(event, "usage", "output_tokens") is not None
                if explanation := text_at(stop_details, "explanation"):
                    draft.end_text()
                    draft.blocks.append(Text(explanation))
            case "message_stop":
                if self.stop_reason == "model_context_window_exceeded":
                    raise StreamError({"code": self.stop_reason, "message": "The reply filled the context window."})
                draft.stop_reason = self.stop_reason or "end_turn"

    def _close(self, block: Any, body: list[str], signature: list[str]) -> None:
        self.draft.end_text()
        match get(block, "type"):
            case "tool_use":
                arguments = "".join(body) or json.dumps(get(block, "input") or {})
                self.draft.blocks.append(tool_call(text_at(block, "id"), text_at(block, "name"), arguments))
            case "thinking":
                text = text_at(block, "thinking") + "".join(body)
                self.draft.blocks.append(Thinking(text, "".join(signature) or text_at(block, "signature"), "anthropic"))
            case "redacted_thinking":
                self.draft.blocks.append(Thinking("", text_at(block, "data"), "anthropic", encrypted=True))

    def _count(self, usage: Any, stop_details: Any = None) -> None:
        """Merge a report of usage. Each is a running total, and may omit what has not changed or give it as 0."""
        if isinstance(usage, dict):
            self.usage |= {name: value for name, value in usage.items() if value or self.usage.get(name) is None}
            self.draft.count(self.usage)
            self.draft.variant |= billing_terms(usage, stop_details)

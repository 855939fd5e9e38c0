"""Anthropic's Messages API."""

import re
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint, Request, post_streaming, sdk_client, tool_call
from blueclaw.agent.models.failures import StreamError
from blueclaw.record.messages import Block, Json, Text, Thinking, ToolCall, ToolResult
from blueclaw.record.responses import billing_terms
from blueclaw.record.usage import Usage

MAX_TOKENS = 32_000
# Gateways add to either end of a name, and some write the version with a dot.
VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
FIRST_ADAPTIVE, FIRST_THINKING_UNASKED, FIRST_BOUND = (4, 6), (5, 0), (5, 1)
BINDING_BETA = "thinking-binding-controls-2026-08-01"
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_000, "max": 24_000}
NOT_IN_IDS = re.compile(r"[^\w-]", re.ASCII)
CACHE = {"type": "ephemeral"}


class AnthropicModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        named = VERSION.search(endpoint.model_id)
        self._version = (int(named[1]), int(named[2] or 0)) if named else None
        self._budgeted = self._version is not None and self._version < FIRST_ADAPTIVE
        self._bound = self._version is not None and self._version >= FIRST_BOUND
        self._max_tokens = endpoint.max_tokens or MAX_TOKENS
        self.effort = self._nearest(endpoint.effort)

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
        return sdk_client("anthropic", "Anthropic", self.endpoint)

    def complete(self, request: Request, draft: Draft) -> None:
        client, body = self.load(), self._parameters(request)
        from anthropic import Stream
        from anthropic.types import RawMessageStreamEvent

        events, headers = Stream[RawMessageStreamEvent], {"anthropic-beta": BINDING_BETA} if self._bound else {}
        with post_streaming(client, "/v1/messages", body, events, draft, headers=headers) as stream:
            reader = _Reader(draft)
            for event in stream:
                reader.take(event)

    def _parameters(self, request: Request) -> Json:
        system = request.messages[0]
        parameters: Json = {
            "model": self.endpoint.model_id,
            "max_tokens": self._max_tokens,
            "system": [{"type": "text", "text": system.text}],
            "messages": [],
        }
        if system.tools:
            parameters["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in system.tools
            ]
        for index, message in enumerate(request.messages):
            content = [wire for block in message.blocks if (wire := _wire(block))] if index else parameters["system"]
            if content and index in request.cache_points and "thinking" not in content[-1]["type"]:
                content[-1]["cache_control"] = CACHE
            if content and index:
                parameters["messages"].append({"role": message.role, "content": content})
        return parameters | self._thinking()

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


def _wire(block: Block) -> Json | None:
    if isinstance(block, ToolResult):
        result = {"type": "tool_result", "tool_use_id": _wire_id(block.id), "content": block.text}
        return {**result, "is_error": True} if block.is_error else result
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": _wire_id(block.id), "name": block.name, "input": block.input}
    if isinstance(block, Text) and block.text.strip():
        return {"type": "text", "text": block.text}
    if isinstance(block, Thinking) and block.signature and block.provider == "anthropic":
        if block.encrypted:
            return {"type": "redacted_thinking", "data": block.signature}
        return {"type": "thinking", "thinking": block.text, "signature": block.signature}
    return None


def _wire_id(call_id: str) -> str:
    return call_id if call_id.isascii() and call_id.isidentifier() else NOT_IN_IDS.sub("_", call_id)


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.open_blocks: dict[int, tuple[Any, list[str], list[str]]] = {}
        self.stop_reason: str | None = None

    def take(self, event: Any) -> None:
        match event.type:
            case "message_start":
                self.draft.served_model = event.message.model
                self._count(event.message.usage)
            case "content_block_start":
                self.open_blocks[event.index] = (event.content_block, [], [])
                if event.content_block.type == "text" and event.content_block.text:
                    self.draft.add_text(event.content_block.text)
            case "content_block_delta":
                self._extend(event.delta, *self.open_blocks[event.index][1:])
            case "content_block_stop":
                self._close(*self.open_blocks.pop(event.index))
            case "message_delta":
                self.stop_reason = event.delta.stop_reason or self.stop_reason
                self._count(event.usage, getattr(event.delta, "stop_details", None))
            case "message_stop":
                if self.stop_reason == "model_context_window_exceeded":
                    raise StreamError(self.stop_reason, "The reply filled the context window.")
                self.draft.stop_reason = self.stop_reason

    def _extend(self, delta: Any, body: list[str], signature: list[str]) -> None:
        match delta.type:
            case "text_delta":
                self.draft.add_text(delta.text)
            case "input_json_delta":
                body.append(delta.partial_json)
            case "thinking_delta":
                body.append(delta.thinking)
            case "signature_delta":
                signature.append(delta.signature)

    def _close(self, block: Any, body: list[str], signature: list[str]) -> None:
        self.draft.end_text()
        match block.type:
            case "tool_use":
                arguments = "".join(body) or msgspec.json.encode(block.input or {}).decode()
                self.draft.blocks.append(tool_call(block.id, block.name, arguments))
            case "thinking":
                text, signed = (block.thinking or "") + "".join(body), "".join(signature) or block.signature
                self.draft.blocks.append(Thinking(text, signed or "", "anthropic"))
            case "redacted_thinking":
                self.draft.blocks.append(Thinking("", block.data, "anthropic", encrypted=True))

    def _count(self, usage: Any, stop_details: Any = None) -> None:
        """Each report is a running total, and may leave out what has not changed."""
        if usage is None:
            return
        draft, old = self.draft, self.draft.usage or Usage()
        draft.usage = Usage(
            usage.input_tokens or old.input_tokens,
            usage.cache_read_input_tokens or old.cache_read_tokens,
            usage.cache_creation_input_tokens or old.cache_write_tokens,
            usage.output_tokens or old.output_tokens,
        )
        if split := getattr(usage, "cache_creation", None):
            draft.cache_write_1h_tokens = dict(split).get("ephemeral_1h_input_tokens") or 0
        if usage.server_tool_use:
            draft.web_searches = usage.server_tool_use.web_search_requests or 0
        draft.variant |= billing_terms(usage, stop_details)

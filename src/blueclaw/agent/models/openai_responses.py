"""OpenAI's Responses API, the only one of its two that carries reasoning from one call to the next."""

import time
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint, Model, ModelRequest, list_at, text_at, tool_call
from blueclaw.agent.models.failures import StreamError
from blueclaw.agent.models.openai_chat import NO_ADMIN_KEY, WITHOUT_REASONING
from blueclaw.agent.models.sdk import post_streaming, sdk_client
from blueclaw.providers.responses import STOP_REASONS, get
from blueclaw.record.messages import Block, Image, Json, Message, Text, Thinking, ToolCall, ToolResult


class ResponsesModel(Model):
    """A model behind the Responses API."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._reasons = not WITHOUT_REASONING.match(endpoint.model_id)
        self._reader_name = f"responses/{endpoint.model_id}"
        self.effort = endpoint.effort if self._reasons else None
        self._labels_phases = False

    def load(self) -> Any:
        """The SDK's client."""
        return sdk_client("openai", "OpenAI", self.endpoint)

    def complete(self, request: ModelRequest, draft: Draft) -> None:
        """Stream a reply into the draft."""
        body = self._parameters(request)
        with post_streaming(self.load(), "openai", "/responses", body, draft, security=NO_ADMIN_KEY) as stream:
            for event in stream:
                self._take(event, draft)

    def _parameters(self, request: ModelRequest) -> Json:
        system, *history = request.messages
        parameters: Json = {
            "model": self.endpoint.model_id,
            "instructions": system.text,
            "store": False,
            "input": [item for m in history for block in m.blocks if (item := self._wire(m, block))],
        }
        if system.tools:
            parameters["tools"] = [
                {
                    "type": "function",
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.schema,
                    "strict": False,
                }
                for t in system.tools
            ]
        if self._reasons:
            parameters["include"] = ["reasoning.encrypted_content"]
        if self.effort:
            parameters["reasoning"] = {"effort": self.effort}
        if self.endpoint.max_tokens:
            parameters["max_output_tokens"] = self.endpoint.max_tokens
        return parameters

    def _wire(self, message: Message, block: Block) -> Json | None:
        match block:
            case Text() if message.role == "assistant" and self._labels_phases:
                # A model that labels its remarks needs the labels back, or it takes them for final answers.
                phase = "commentary" if message.calls else "final_answer"
                return {"role": "assistant", "content": block.text, "phase": phase}
            case Text():
                return {"role": message.role, "content": block.text}
            case ToolCall():
                arguments = msgspec.json.encode(block.input).decode()
                return {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": arguments}
            case Image():
                return {"role": message.role, "content": [_image(block)]}
            case ToolResult() if block.images:
                output = [{"type": "input_text", "text": block.text}, *map(_image, block.images)]
                return {"type": "function_call_output", "call_id": block.id, "output": output}
            case ToolResult():
                return {"type": "function_call_output", "call_id": block.id, "output": block.text}
            case Thinking() if block.signature and block.provider == self._reader_name:
                return {"type": "reasoning", "summary": [], "encrypted_content": block.signature}
        return None

    def _take(self, event: Any, draft: Draft) -> None:
        match get(event, "type"):
            case "response.output_text.delta" | "response.refusal.delta":
                draft.add_text(text_at(event, "delta"))
            case "response.output_item.done":
                draft.end_text()
                self._add_item(get(event, "item"), draft)
            case "response.completed" | "response.incomplete" | "response.failed":
                _finish(get(event, "response"), draft)
            case "error":
                raise StreamError(event)
            case _:  # such as a piece of a call's arguments, which come again whole
                draft.received(text_at(event, "delta"))

    def _add_item(self, item: Any, draft: Draft) -> None:
        match get(item, "type"):
            case "function_call":
                call_id, name, arguments = (text_at(item, key) for key in ("call_id", "name", "arguments"))
                draft.blocks.append(tool_call(call_id, name, arguments))
            case "message":
                self._labels_phases |= bool(get(item, "phase"))
            case "reasoning":
                summary = "\n\n".join(text_at(part, "text") for part in list_at(item, "summary"))
                draft.blocks.append(Thinking(summary, text_at(item, "encrypted_content"), self._reader_name, True))
                draft.progressed_at = time.monotonic()  # a long spell of reasoning sends nothing but these


def _image(image: Image) -> Json:
    return {"type": "input_image", "image_url": image.url, "detail": "auto"}


def _finish(response: Any, draft: Draft) -> None:
    draft.served_model, draft.has_final_count = text_at(response, "model") or None, True
    draft.count(get(response, "usage"))
    if tier := text_at(response, "service_tier"):
        draft.variant["service_tier"] = tier
    if error := get(response, "error"):
        raise StreamError(error)
    parts = [part for item in list_at(response, "output") for part in list_at(item, "content")]
    if get(response, "status") == "incomplete":
        draft.stop_reason = STOP_REASONS.get(text_at(response, "incomplete_details", "reason"), "incomplete")
    elif any(get(part, "type") == "refusal" for part in parts):
        draft.stop_reason = "refusal"
    else:
        draft.stop_reason = "tool_use" if any(isinstance(b, ToolCall) for b in draft.blocks) else "end_turn"

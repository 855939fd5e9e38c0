"""OpenAI's Responses API, the only one of its two that carries reasoning from one call to the next."""

from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint, Request, post_streaming, sdk_client, tool_call
from blueclaw.agent.models.failures import StreamError
from blueclaw.agent.models.openai_chat import NO_ADMIN_KEY, WITHOUT_REASONING
from blueclaw.record.messages import Block, Json, Message, Text, Thinking, ToolCall, ToolResult
from blueclaw.record.responses import STOP_REASONS, counted, get


class ResponsesModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._reasons = not WITHOUT_REASONING.match(endpoint.model_id)
        self._reader_name = f"responses/{endpoint.model_id}"
        self.effort = endpoint.effort if self._reasons else None
        self._labels_phases = False

    def load(self) -> Any:
        return sdk_client("openai", "OpenAI", self.endpoint)

    def complete(self, request: Request, draft: Draft) -> None:
        client, body = self.load(), self._parameters(request)
        from openai import Stream
        from openai.types.responses import ResponseStreamEvent

        events = Stream[ResponseStreamEvent]
        with post_streaming(client, "/responses", body, events, draft, security=NO_ADMIN_KEY) as stream:
            for event in stream:
                self._take(event, draft)

    def _parameters(self, request: Request) -> Json:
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
            case ToolResult():
                return {"type": "function_call_output", "call_id": block.id, "output": block.text}
            case Thinking() if block.signature and block.provider == self._reader_name:
                return {"type": "reasoning", "summary": [], "encrypted_content": block.signature}
        return None

    def _take(self, event: Any, draft: Draft) -> None:
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                draft.add_text(event.delta)
            case "response.output_item.done":
                draft.end_text()
                self._add_item(event.item, draft)
            case "response.completed" | "response.incomplete" | "response.failed":
                _finish(event.response, draft)
            case "error":
                raise StreamError(event.code, event.message)

    def _add_item(self, item: Any, draft: Draft) -> None:
        if item.type == "function_call":
            draft.blocks.append(tool_call(item.call_id, item.name, item.arguments or ""))
        elif item.type == "message":
            self._labels_phases |= bool(item.phase)
        elif item.type == "reasoning":
            summary = "\n\n".join(part.text for part in item.summary or ())
            draft.blocks.append(Thinking(summary, item.encrypted_content or "", self._reader_name, encrypted=True))


def _finish(response: Any, draft: Draft) -> None:
    draft.served_model = response.model
    draft.usage = counted(response.usage).get("usage")
    if response.service_tier:
        draft.variant["service_tier"] = response.service_tier
    if response.error:
        raise StreamError(response.error.code, response.error.message)
    if response.status == "incomplete":
        draft.stop_reason = STOP_REASONS.get(getattr(response.incomplete_details, "reason", ""), "incomplete")
    elif any(get(part, "type") == "refusal" for item in response.output or () for part in get(item, "content") or ()):
        draft.stop_reason = "refusal"
    else:
        draft.stop_reason = "tool_use" if any(isinstance(b, ToolCall) for b in draft.blocks) else "end_turn"

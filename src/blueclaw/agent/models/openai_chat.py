"""The Chat Completions API, which Ollama, LiteLLM and most compatible servers speak."""

import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint, Request, import_heavy, post_streaming, sdk_client, tool_call
from blueclaw.record.messages import Json, Message, Thinking
from blueclaw.record.responses import STOP_REASONS, counted

WITHOUT_REASONING = re.compile(r"(ft:)?gpt-[34]|chatgpt-|gpt-5-chat")
NO_ADMIN_KEY = {"bearer_auth": True}
REASONING_FIELDS = ("reasoning_content", "reasoning")


class ChatModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.effort = None if WITHOUT_REASONING.match(endpoint.model_id) else endpoint.effort

    def load(self) -> Any:
        return sdk_client("openai", "OpenAI", self.endpoint)

    def complete(self, request: Request, draft: Draft) -> None:
        client, body = self.load(), self._parameters(request)
        from openai import Stream
        from openai.types.chat import ChatCompletionChunk

        chunks = Stream[ChatCompletionChunk]
        with post_streaming(client, "/chat/completions", body, chunks, draft, security=NO_ADMIN_KEY) as stream:
            self._read(stream, draft)

    def _parameters(self, request: Request) -> Json:
        parameters: Json = {
            "model": self.endpoint.model_id,
            "messages": [wire for message in request.messages for wire in self._wire(message)],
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

    def _wire(self, message: Message) -> list[Json]:
        wire: Json = {"role": message.role, "content": message.text}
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
            if isinstance(block, Thinking) and block.signature and block.provider == self._reader_name:
                wire[block.signature] = block.text
        results = [{"role": "tool", "tool_call_id": result.id, "content": result.text} for result in message.results]
        return [*results, wire] if message.text or message.calls else results

    @property
    def _reader_name(self) -> str:
        return f"{self.endpoint.provider}/{self.endpoint.model_id}"

    def _read(self, stream: Iterable[Any], draft: Draft) -> None:
        calls: list[Json] = []
        thought, thought_field, finish, refused = [], "", None, False
        for chunk in stream:
            draft.ensure_wanted()
            draft.served_model = chunk.model or draft.served_model
            if getattr(chunk, "usage", None):
                draft.usage = counted(chunk.usage)["usage"]
            if tier := getattr(chunk, "service_tier", None):
                draft.variant["service_tier"] = tier
            for choice in chunk.choices or ():
                finish = choice.finish_reason or finish
                if text := getattr(choice.delta, "content", None) or getattr(choice.delta, "refusal", None):
                    draft.add_text(text)
                    refused = refused or not getattr(choice.delta, "content", None)
                if field := next((name for name in REASONING_FIELDS if getattr(choice.delta, name, None)), None):
                    thought_field = field
                    thought.append(getattr(choice.delta, field))
                for piece in getattr(choice.delta, "tool_calls", None) or ():
                    _add_piece(calls, piece)
        if thought:  # there is no signature here: it holds the field that the server wants the text back in
            draft.blocks.append(Thinking("".join(thought), thought_field, self._reader_name))
        draft.end_text()
        draft.blocks += [tool_call(c["id"], c["name"], "".join(c["arguments"]), c["extra"]) for c in calls]
        if finish and refused:
            draft.stop_reason = "refusal"
        elif finish:
            draft.stop_reason = "tool_use" if calls and finish == "stop" else STOP_REASONS.get(finish, finish)


class LiteLLMModel(ChatModel):
    def load(self) -> Any:
        # Otherwise importing it fetches a price list, and loads a .env that nobody has trusted.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ["LITELLM_MODE"] = "PRODUCTION"
        warnings.filterwarnings("ignore", module="pydantic")  # about LiteLLM's own types, in the middle of a reply
        litellm = import_heavy("litellm")
        litellm.suppress_debug_info = True
        return litellm

    def complete(self, request: Request, draft: Draft) -> None:
        litellm, endpoint = self.load(), self.endpoint
        draft.ensure_wanted()
        draft.sent = True
        stream = litellm.completion(
            **self._parameters(request),
            base_url=endpoint.base_url,
            api_key=endpoint.api_key,
            timeout=endpoint.timeout,
            max_retries=0,
            drop_params=True,
        )
        self._read(stream, draft)
        # LiteLLM makes up a finish reason when a stream just ends.
        if getattr(stream, "received_finish_reason", "unknown") is None:
            draft.stop_reason = draft.usage = None


def _add_piece(calls: list[Json], piece: Any) -> None:
    """Some servers give every call the index 0, or none; a new id then starts a new call."""
    call = next((call for call in reversed(calls) if call["index"] == piece.index), None)
    if call is None or (piece.id and call["id"] and piece.id != call["id"] and piece.function and piece.function.name):
        call = {"index": piece.index, "id": "", "name": "", "arguments": [], "extra": None}
        calls.append(call)
    call["id"] = call["id"] or piece.id or ""
    if extra := getattr(piece, "extra_content", None):
        call["extra"] = {"extra_content": extra}
    if piece.function:
        arguments = piece.function.arguments or ""
        call["name"] = call["name"] or piece.function.name or ""
        call["arguments"].append(arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode())

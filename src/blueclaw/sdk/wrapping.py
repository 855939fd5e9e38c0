"""Records the model calls of an Anthropic or OpenAI client.

It watches the client's HTTP requests. So every way to make a call is covered, each retry is an attempt of its own,
and the program gets the very objects that it would have got.
"""

import inspect
import re
from typing import Any

import msgspec

from blueclaw.providers.price_list import provider_at
from blueclaw.sdk.calls import ModelCall
from blueclaw.sdk.client import Client
from blueclaw.sdk.conversations import Conversations, conversations_of
from blueclaw.sdk.safety import harmless, report
from blueclaw.sdk.streams import WatchedBody, parsed_json

CHAT = "/chat/completions"
MODEL_PATHS = ("/v1/messages", CHAT, "/responses", "/embeddings")
# On these clouds the model is named in the path, and not in the body.
BEDROCK_PATH = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")
VERTEX_PATH = re.compile(r"/anthropic/models/(?!count-tokens:)(.+):(?:rawPredict|streamRawPredict)$")
OWN_HOSTS = ("api.anthropic.com", "api.openai.com")  # the model's name tells, with no wait for the price list to load


class HTTPError(Exception):
    """A refusal, as the record names it."""

    def __init__(self, status_code: int, text: str) -> None:
        super().__init__(f"{status_code} {text[:1000]}")
        self.status_code = status_code


def watch(client: object, recorder: Client | None) -> None:
    """Put a watcher in place of the `send` of the client's HTTP client, unless one is there."""
    http: Any = getattr(client, "_client", None)
    if not hasattr(http, "send"):
        report(f"wrap() takes a client of the anthropic or openai package, not {type(client).__name__}")
    elif not isinstance(getattr(http.send, "__self__", None), _Watcher):
        watcher = _Watcher(http.send, conversations_of(recorder))
        http.send = watcher.send_async if inspect.iscoroutinefunction(http.send) else watcher.send


class _Watcher:
    """Stands in for an HTTP client's `send`."""

    def __init__(self, send: Any, conversations: Conversations) -> None:
        self._send, self._conversations = send, conversations
        self._may_ask_for_usage = True

    def send(self, request: Any, **options: Any) -> Any:
        call, sent = self._begin(request)
        if call is None:
            return self._send(request, **options)
        try:
            response = self._send(sent, **options)
            if response.is_error:
                response.read()
            if sent is not request and self._refuses_to_count(response):
                response = self._send(sent := request, **options)
        except BaseException as error:
            call.end(None, error)
            call.save_if_due()
            raise
        _watch(response, call, hide_usage=sent is not request)
        call.save_if_due()
        return response

    async def send_async(self, request: Any, **options: Any) -> Any:
        call, sent = self._begin(request)
        if call is None:
            return await self._send(request, **options)
        try:
            response = await self._send(sent, **options)
            if response.is_error:
                await response.aread()
            if sent is not request and self._refuses_to_count(response):
                response = await self._send(sent := request, **options)
        except BaseException as error:
            call.end(None, error)
            call.save_if_due()
            raise
        _watch(response, call, hide_usage=sent is not request)
        await call.save_if_due_async()
        return response

    def _begin(self, request: Any) -> tuple[ModelCall | None, Any]:
        """Return the call, if this request is one, and the request to send in its place."""
        call = None
        with harmless:
            path = request.url.path
            if request.method == "POST" and (body := _model_request(request)):
                is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
                call = self._conversations.begin(body, is_embedding=path.endswith("/embeddings"), is_retry=is_retry)
                if call:
                    call.provider, call.terms = _seller(request.url)
                is_uncounted = path.endswith(CHAT) and body.get("stream") and not body.get("stream_options")
                if is_uncounted and self._may_ask_for_usage:  # such a stream has no usage unless it is asked for
                    return call, _with_body(request, body | {"stream_options": {"include_usage": True}})
        return call, request

    def _refuses_to_count(self, response: Any) -> bool:
        """Some servers that speak OpenAI's protocol do not know `stream_options`."""
        is_refused = response.status_code in (400, 422) and "stream_options" in response.text
        if is_refused:
            self._may_ask_for_usage = False
        return is_refused


def _model_request(request: Any) -> dict[str, Any] | None:
    """Return what a request asks of a model, or None if it is for anything else."""
    path = request.url.path
    if path.endswith(MODEL_PATHS):
        return parsed_json(request.content)
    named = BEDROCK_PATH.search(path) or VERTEX_PATH.search(path)
    if named and (body := parsed_json(request.content)):
        return body | {"model": named[1]}
    return None


def _seller(url: Any) -> tuple[str | None, dict[str, str]]:
    """Return the provider that bills a request to this address, and any terms that the address puts on the price."""
    if VERTEX_PATH.search(url.path):
        return "google", {} if "/locations/global/" in url.path else {"endpoint": "regional"}
    if BEDROCK_PATH.search(url.path):
        return "aws", {}
    if url.scheme != "https" or url.host in OWN_HOSTS:
        return None, {}
    return provider_at(f"https://{url.host}{url.path}"), {}


def _watch(response: Any, call: ModelCall, hide_usage: bool) -> None:
    with harmless:
        if response.is_error:
            call.end(None, HTTPError(response.status_code, response.text if response.is_closed else ""))
        elif response.is_closed:
            call.end(parsed_json(response.content))
        else:
            WatchedBody(response, call, hide_usage)


def _with_body(request: Any, body: dict[str, Any]) -> Any:
    headers = request.headers.copy()
    headers.pop("content-length", None)
    content = msgspec.json.encode(body)
    return type(request)(request.method, request.url, headers=headers, content=content, extensions=request.extensions)

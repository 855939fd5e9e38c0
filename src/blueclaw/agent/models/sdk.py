"""Loads the providers' SDKs, and sends requests through them."""

import atexit
import gc
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint
from blueclaw.agent.models.failures import NotAStream
from blueclaw.record.messages import Json

CONNECT_SECONDS = 10
JSON = "application/json"

_importing = threading.Lock()
_imported: dict[str, Any] = {}
_clients: dict[tuple[object, ...], Any] = {}
atexit.register(_clients.clear)  # any later, their finalisers print tracebacks


def import_heavy(name: str) -> Any:
    """Import a large package, as quickly as can be."""
    if name not in _imported:
        with _importing, _without_collecting():
            _imported[name] = importlib.import_module(name)
    return _imported[name]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which would make an SDK take a third longer to load."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


@contextmanager
def _lazy_imports_within(package: str) -> Iterator[None]:
    """From Python 3.15, have one package import its modules only as it uses them. An SDK has thousands."""
    python: Any = sys
    if sys.version_info < (3, 15) or python.get_lazy_imports() != "normal" or python.get_lazy_imports_filter():
        yield
        return
    python.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] == package)
    python.set_lazy_imports("all")
    try:
        yield
    finally:
        python.set_lazy_imports("normal")
        python.set_lazy_imports_filter(None)


def sdk_client(module: str, class_name: str, endpoint: Endpoint) -> Any:
    """The one client, and so one pool of connections, for this address and key. Retries are the loop's job."""
    key = (module, endpoint.base_url, endpoint.api_key, endpoint.timeout)
    if key in _clients:
        return _clients[key]
    with _importing:
        if key not in _clients:
            with _lazy_imports_within(module), _without_collecting():
                sdk = importlib.import_module(module)
                _clients[key] = getattr(sdk, class_name)(
                    api_key=endpoint.api_key,
                    base_url=endpoint.base_url,
                    max_retries=0,
                    timeout=sdk.Timeout(endpoint.timeout, connect=min(CONNECT_SECONDS, endpoint.timeout)),
                )
    return _clients[key]


def post_streaming(
    client: Any, module: str, path: str, body: Json, draft: Draft, takes_json: bool = False, **options: object
) -> Any:
    """Send a request, and return the SDK's stream of its events as plain data.

    Raises `NotAStream` for a web page, and for a whole JSON reply unless the caller `takes_json`.
    The SDKs' `create` copies and encodes the whole history in Python, which would be most of a long run's time.
    """
    content, events = msgspec.json.encode(body | {"stream": True}), sys.modules[module].Stream[object]
    draft.ensure_wanted()
    draft.sent = True
    stream = client.post(path, cast_to=object, content=content, options=options, stream=True, stream_cls=events)
    draft.response = stream.response
    kind = media_type(stream.response)
    if kind == "text/html" or (kind == JSON and not takes_json):
        with stream:
            start = " ".join(next(stream.response.iter_text(), "")[:200].split())
        raise NotAStream(f"The server sent {kind} in place of a stream. Check the model's address. It began: {start}")
    return stream


def media_type(response: Any) -> str:
    """The type of an HTTP response's content, without its parameters."""
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()

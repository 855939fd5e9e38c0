"""Loads the providers' SDKs, and sends requests through them."""

import atexit
import gc
import importlib
import threading
from typing import Any

import msgspec

from blueclaw.agent.models.base import Draft, Endpoint
from blueclaw.record.messages import Json

CONNECT_SECONDS = 10

_importing = threading.Lock()
_imported: dict[str, Any] = {}
_clients: dict[tuple[object, ...], Any] = {}
atexit.register(_clients.clear)  # any later, their finalisers print tracebacks


def import_heavy(name: str) -> Any:
    """Import a large package. It makes so many lasting objects that collecting garbage meanwhile costs a third more."""
    if name not in _imported:
        with _importing:
            gc.disable()
            try:
                _imported[name] = importlib.import_module(name)
            finally:
                gc.freeze()
                gc.enable()
    return _imported[name]


def sdk_client(module: str, class_name: str, endpoint: Endpoint) -> Any:
    """The one client, and so one pool of connections, for this address and key. Retries are the loop's job."""
    sdk = import_heavy(module)
    key = (module, endpoint.base_url, endpoint.api_key, endpoint.timeout)
    with _importing:
        if key not in _clients:
            _clients[key] = getattr(sdk, class_name)(
                api_key=endpoint.api_key,
                base_url=endpoint.base_url,
                max_retries=0,
                timeout=sdk.Timeout(endpoint.timeout, connect=min(CONNECT_SECONDS, endpoint.timeout)),
            )
    return _clients[key]


def post_streaming(client: Any, module: str, path: str, body: Json, draft: Draft, **options: object) -> Any:
    """Send a request, and return the SDK's stream of its events as plain data.

    The SDKs' `create` copies and encodes the whole history in Python, which would be most of a long run's time.
    """
    content, events = msgspec.json.encode(body | {"stream": True}), import_heavy(module).Stream[object]
    draft.ensure_wanted()
    draft.sent = True
    stream = client.post(path, cast_to=object, content=content, options=options, stream=True, stream_cls=events)
    draft.response = stream.response
    return stream

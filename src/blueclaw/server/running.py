"""Starts the server: in the foreground, or in a thread that only receives."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp

from blueclaw.config.settings import Settings
from blueclaw.error_log import log_internal_error
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.redaction import Redactor, secret_values
from blueclaw.server.access import Access
from blueclaw.server.connections import connection_limit, limited_protocol
from blueclaw.server.ingest import Receiver
from blueclaw.server.refusals import REFUSALS
from blueclaw.store.people import kept_random
from blueclaw.store.store import Store
from blueclaw.views.output import warn

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def run_server(settings: Settings, store: Store, host: str, port: int, announce: Callable[[str, str], None]) -> None:
    """Serve until interrupted. `announce` gets the address and the server's own token, once it listens."""
    from blueclaw.server.app import build_app

    secret = (settings.variable("BLUECLAW_API_KEY") or kept_random(settings.home / "token")).strip()
    if not (secret.isascii() and secret.isprintable() and secret):
        raise UsageError("BLUECLAW_API_KEY must be plain ASCII text.")
    store.redactor = Redactor([*store.redactor.known, *secret_values({"API_KEY": secret})])
    store.db.patience = 0  # senders retry, and would rather have a 503 than wait
    hosts = {name.lower() for name in (*LOOPBACK, host, *settings.config.server.hosts)}
    server = _server(build_app(settings, store, Access(store.reader(), secret), hosts))
    listener, url = _listen(host, port)
    announce(url, secret)
    server.run([listener])


@contextmanager
def in_thread(settings: Settings, store: Store) -> Iterator[tuple[str, str]]:
    """Receives runs on a free loopback port. Yields the address and a token for it."""
    from blueclaw.server.admin import Admin

    secret = os.urandom(24).hex()
    store.redactor = Redactor([*store.redactor.known, secret])
    access = Access(store, secret)
    routes = [*Receiver(store, access).routes(), *Admin(store, access).routes()]
    server = _server(Starlette(routes=routes, exception_handlers=REFUSALS))
    listener, url = _listen(LOOPBACK[0], 0)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield url, secret
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


class _FaultLog(logging.Handler):
    """Keeps each kind of fault's traceback in the error log, and says so in one line."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, Exception) and (kind := repr(error)[:200]) not in self._seen:
            self._seen.add(kind)
            log = log_internal_error("serving a request", error)
            warn(f"A request failed with {type(error).__name__}. The traceback is in {log}.")


def _server(app: ASGIApp) -> uvicorn.Server:
    for name in ("uvicorn.error", "asyncio"):
        logging.getLogger(name).handlers = [_FaultLog()]
    limit = connection_limit()
    config = uvicorn.Config(
        app,
        http=limited_protocol(limit),
        ws="none",
        backlog=limit // 8,  # also how many are accepted at once, before any can be closed
        log_config=None,
        log_level="error",
        lifespan="off",
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)


def _listen(host: str, port: int) -> tuple[socket.socket, str]:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except OSError as error:
        raise BlueclawError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    return listener, f"http://{shown}:{listener.getsockname()[1]}"

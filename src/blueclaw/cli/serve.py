"""`blueclaw serve` and `blueclaw forward`."""

from __future__ import annotations

import os
import secrets
import shlex
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.cli.output import leave, note, show, show_lines, warn
from blueclaw.config.settings import Settings, load_settings
from blueclaw.errors import BlueclawError, UsageError
from blueclaw.record.redaction import Redactor, secret_values
from blueclaw.store.store import Store
from blueclaw.views import text

if TYPE_CHECKING:
    from blueclaw.server.forwarding import Forwarded

UPKEEP_SECONDS, LONGEST_BACK_OFF = 1, 60


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=4318, show_default=True, help="0 takes a free one.")
def serve(host: str, port: int) -> None:
    """Receive runs over OTLP/HTTP, from Claude Code or any OpenTelemetry SDK.

    It prints the environment lines for senders. They need a token: BLUECLAW_API_KEY, or one that is made
    and kept in the data folder.

    \b
    Example:
      blueclaw serve --port 4318
    """
    import uvicorn

    from blueclaw.server.app import Receiver

    settings = load_settings()
    settings.insist_on("forward")
    store = open_store(settings, forwarding=False)
    token = (
        os.environ.get("BLUECLAW_API_KEY") or settings.dotenv.get("BLUECLAW_API_KEY") or _kept_token(settings.home)
    ).strip()
    if not (token.isascii() and token.isprintable() and token):
        raise UsageError("BLUECLAW_API_KEY must be plain ASCII text.")
    store.redactor = Redactor([*store.redactor.known, *secret_values({"API_KEY": token})])
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except OSError as error:
        raise BlueclawError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    show_lines(_environment_lines(f"http://{shown}:{listener.getsockname()[1]}", token))
    if host not in ("127.0.0.1", "localhost", "::1"):
        warn("This address can be reached from other machines, without TLS. Put a proxy with TLS in front.")
    threading.Thread(target=_upkeep, args=(settings, store), daemon=True).start()
    config = uvicorn.Config(
        Receiver(store, token).app(), log_level="error", lifespan="off", timeout_graceful_shutdown=10
    )
    uvicorn.Server(config).run([listener])


def _kept_token(home: Path) -> str:
    path, draft = home / "token", home / f"token.{os.getpid()}"
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(secrets.token_hex(24))
    with suppress(FileExistsError):
        os.link(draft, path)
    draft.unlink()
    return path.read_text()


def _environment_lines(url: str, token: str) -> list[str]:
    return [
        f"# Listening on {url}",
        "# For any OpenTelemetry SDK:",
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={url}",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        f"export OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20{quote(token, safe='')}",
        "# For Claude Code, these too. The last line adds prompts and tool arguments:",
        "export CLAUDE_CODE_ENABLE_TELEMETRY=1 CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1",
        "export OTEL_LOGS_EXPORTER=otlp OTEL_TRACES_EXPORTER=otlp",
        "# export OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_TOOL_DETAILS=1",
        "# For blueclaw's Python SDK:",
        f"export BLUECLAW_URL={url} BLUECLAW_API_KEY={shlex.quote(token)}",
    ]


def _upkeep(settings: Settings, store: Store) -> None:
    """Summarises what has arrived, whenever there is a lull, and forwards it."""
    from blueclaw.server.forwarding import forward_runs

    position, pause, reported = -1, UPKEEP_SECONDS, None
    while True:
        time.sleep(pause)
        problem = None
        try:
            if position == (position := store.position()):
                store.refresh(index=True)
            problem = forward_runs(settings, store).problem if settings.config.forward.endpoint else None
        except BlueclawError as error:
            problem = str(error)
        if problem and problem != reported:
            warn(f"{problem} It will be tried again.")
        pause, reported = min(pause * 2, LONGEST_BACK_OFF) if problem else UPKEEP_SECONDS, problem


@click.command()
@json_option
def forward(as_json: bool) -> None:
    """Send the runs that are waiting to the config's OTLP endpoint.

    This happens by itself after each run and import, and all the while in `serve`.

    \b
    Example:
      blueclaw forward
    """
    from blueclaw.server.forwarding import forward_runs

    def lines(result: Forwarded) -> list[str]:
        return [f"Sent {text.count(result.sent, 'run')}; {result.waiting:,} waiting."]

    settings = load_settings()
    settings.insist_on("forward")
    result = forward_runs(settings, open_store(settings, forwarding=False))
    show(result, as_json, lines)
    if result.problem:
        note(result.problem, "red")
    leave(int(bool(result.problem)))

"""`blueclaw serve` and `blueclaw forward`."""

import shlex
from urllib.parse import quote

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, show_lines, warn


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "-p", "--port", type=click.IntRange(0, 65535), default=4318, show_default=True, help="0 takes a free one."
)
def serve(host: str, port: int) -> None:
    """Receive runs over OTLP/HTTP, from Claude Code or any OpenTelemetry SDK, and audit them.

    It prints the environment lines for senders. They need a token: BLUECLAW_API_KEY, one that is made
    and kept in the data folder, or one from `blueclaw token create`.

    \b
    Example:
      blueclaw serve --port 4318
    """
    from blueclaw.app.upkeep import follow_histories, start_upkeep
    from blueclaw.server.running import LOOPBACK, run_server

    def announce(url: str, token: str) -> None:
        start_upkeep(settings, store, warn)
        follow_histories(store, warn)
        show_lines(_environment_lines(url, token))
        if host not in LOOPBACK:
            warn("This address can be reached from other machines, without TLS. Put a proxy with TLS in front.")

    settings = load_settings()
    settings.insist_on("forward", "alerts", "server.retention_days", "server.hosts")
    store = open_store(settings, forwarding=False)
    run_server(settings, store, host, port, announce)


def _environment_lines(url: str, token: str) -> list[str]:
    return [
        f"# Listening on {url}",
        f"# The page, signed in: {url}/#/conversations?token={quote(token, safe='')}",
        "# For any OpenTelemetry SDK:",
        f"export OTEL_EXPORTER_OTLP_ENDPOINT={url}",
        "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        f"export OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20{quote(token, safe='')}",
        "# For Claude Code, these too:",
        "export CLAUDE_CODE_ENABLE_TELEMETRY=1 CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1",
        "export OTEL_LOGS_EXPORTER=otlp OTEL_TRACES_EXPORTER=otlp",
        "# For the audit, these send prompts, answers, commands and their output.",
        "# Without them it is blind: you get costs and times, and no claim is checked.",
        "export OTEL_LOG_USER_PROMPTS=1 OTEL_LOG_ASSISTANT_RESPONSES=1",
        "export OTEL_LOG_TOOL_DETAILS=1 OTEL_LOG_TOOL_CONTENT=1",
        "# For blueclaw's Python SDK:",
        f"export BLUECLAW_URL={url} BLUECLAW_API_KEY={shlex.quote(token)}",
    ]


@click.command()
@json_option
def forward(as_json: bool) -> None:
    """Send the runs that are waiting to the config's OTLP endpoint.

    This happens by itself after each run and import, and all the while in `serve`.

    \b
    Example:
      blueclaw forward
    """
    from blueclaw.delivery.forwarding import Forwarder

    settings = load_settings()
    settings.insist_on("forward")
    report = Forwarder(settings, open_store(settings, forwarding=False)).send()
    shape = {"sent": report.sent, "waiting": report.waiting, "problem": report.problem}
    show(shape, as_json, lambda _: [f"Sent {text.count(report.sent, 'run')}; {report.waiting:,} waiting."])
    if report.problem:
        note(report.problem, "red")
    leave(1 if report.problem else 0)

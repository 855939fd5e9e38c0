"""`blueclaw trace ui`: starts the server on loopback, and opens its page in a browser."""

import html
import os
import socket
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from urllib.parse import quote

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import optional_run_argument
from blueclaw.config.settings import load_settings
from blueclaw.views.output import note, show_lines, warn

LOOPBACK, USUAL_PORT = "127.0.0.1", 4318
SIGN_IN_FILE_SECONDS = 120


@click.command()
@optional_run_argument
@click.option("-p", "--port", type=click.IntRange(0, 65535), help=f"By default {USUAL_PORT}, or else a free one.")
@click.option("--no-open", is_flag=True, help="Print the link, and open no browser.")
def ui(reference: str | None, port: int | None, no_open: bool) -> None:
    """See conversations and runs in a browser; with an ID, that one.

    This starts the server of `blueclaw serve` on loopback, until Ctrl-C.

    \b
    Example:
      blueclaw trace ui last
    """
    from blueclaw.app.upkeep import follow_histories
    from blueclaw.server.running import run_server

    settings = load_settings()
    settings.insist_on("server.hosts")
    store = open_store(settings, forwarding=False)
    view = "conversations"
    if reference:
        found = store.find(reference)
        view = f"{'runs' if isinstance(found, str) else 'conversations'}/{quote(str(found), safe='')}"
    context = click.get_current_context()

    def announce(url: str, token: str) -> None:
        follow_histories(store, warn)
        link = f"{url}/#/{view}?token={quote(token, safe='')}"
        show_lines([link])
        note("That link signs you in, so keep it to yourself. Ctrl-C stops the server.", "dim")
        if not no_open and _has_browser():
            file = _sign_in_file(link, settings.home)
            context.call_on_close(lambda: file.unlink(missing_ok=True))
            threading.Thread(target=_open, args=(file,), daemon=True).start()

    run_server(settings, store, LOOPBACK, _usual_port_or_any() if port is None else port, announce)


def _usual_port_or_any() -> int:
    try:
        socket.create_server((LOOPBACK, USUAL_PORT)).close()
    except OSError:
        return 0
    return USUAL_PORT


def _has_browser() -> bool:
    """Say whether there is a screen. Without one, `webbrowser` would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _sign_in_file(link: str, folder: Path) -> Path:
    """Write a private file that leads to the link, since other users can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="sign-in-", suffix=".html", delete=False) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    return Path(file.name)


def _open(file: Path) -> None:
    if not webbrowser.open(file.as_uri()):
        note("No browser could be opened. Follow the link yourself.")
    time.sleep(SIGN_IN_FILE_SECONDS)
    file.unlink(missing_ok=True)

"""`blueclaw trace ui`."""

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
from blueclaw.views.output import note, show_lines

LOOPBACK, USUAL_PORT = "127.0.0.1", 4318
DOOR_SECONDS = 120


@click.command()
@optional_run_argument
@click.option("-p", "--port", type=click.IntRange(0, 65535), help=f"By default {USUAL_PORT}, or else a free one.")
@click.option("--no-open", is_flag=True, help="Print the link, and open no browser.")
def ui(reference: str | None, port: int | None, no_open: bool) -> None:
    """See runs in a browser; with an ID, that run.

    This starts the server of `blueclaw serve` on loopback, until Ctrl-C.

    \b
    Example:
      blueclaw trace ui last
    """
    from blueclaw.server.running import run_server

    settings = load_settings()
    settings.insist_on("server.hosts")
    store = open_store(settings, forwarding=False)
    view = f"runs/{quote(store.run(reference).summary.run_id, safe='')}" if reference else "runs"
    context = click.get_current_context()

    def announce(url: str, token: str) -> None:
        link = f"{url}/#/{view}?token={quote(token, safe='')}"
        show_lines([link])
        note("That link signs you in, so keep it to yourself. Ctrl-C stops the server.", "dim")
        if not no_open and _has_browser():
            door = _door_to(link, settings.home)
            context.call_on_close(lambda: door.unlink(missing_ok=True))
            threading.Thread(target=_open, args=(door,), daemon=True).start()

    run_server(settings, store, LOOPBACK, _usual_port_or_any() if port is None else port, announce)


def _usual_port_or_any() -> int:
    try:
        socket.create_server((LOOPBACK, USUAL_PORT)).close()
    except OSError:
        return 0
    return USUAL_PORT


def _has_browser() -> bool:
    """Without a screen, `webbrowser` would hand the terminal to a text browser, which cannot run the page."""
    return sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _door_to(link: str, folder: Path) -> Path:
    """A private file that leads to the link. Other users of the machine can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix="sign-in-", suffix=".html", delete=False) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    return Path(file.name)


def _open(door: Path) -> None:
    if not webbrowser.open(door.as_uri()):
        note("No browser could be opened. Follow the link yourself.")
    time.sleep(DOOR_SECONDS)
    door.unlink(missing_ok=True)

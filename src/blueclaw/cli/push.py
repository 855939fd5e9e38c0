"""`blueclaw push`."""

import time
from collections.abc import Callable
from typing import TypeVar

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.config.trust import is_private_host
from blueclaw.config.values import check_url
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn

POLL_SECONDS, HEARTBEAT_SECONDS, LONGEST_BACK_OFF = 1, 15, 30
TRIES = 4
T = TypeVar("T")


@click.command()
@click.argument("url", type=check_url, metavar="URL")
@click.option("-f", "--follow", is_flag=True, help="Keep sending, and keep the team's glance up to date.")
@click.option("--content", is_flag=True, help="Send prompts, answers and tool content too.")
@click.option("--again", is_flag=True, help="Send every run, as to a server that has lost them.")
@json_option
def push(url: str, follow: bool, content: bool, again: bool, as_json: bool) -> None:
    """Send this machine's runs to a team's server: their metadata and findings.

    The token is BLUECLAW_API_KEY. A push that is cut off goes on from where it stopped.

    \b
    Example:
      blueclaw push https://blueclaw.example.com --follow
    """
    from urllib.parse import urlsplit

    from blueclaw.delivery.pushing import Pushed, Pusher
    from blueclaw.glance.board import Board

    settings = load_settings()
    token = (settings.variable("BLUECLAW_API_KEY") or "").strip()
    if not (token.isascii() and token.isprintable() and token):
        raise UsageError("Set BLUECLAW_API_KEY to a token of that server. `blueclaw token create` makes one there.")
    if "@" in urlsplit(url).netloc:
        raise UsageError("Leave the user and password out of the address. The token goes in BLUECLAW_API_KEY.")
    if url.lower().startswith("http:") and not is_private_host(urlsplit(url).hostname or ""):
        warn("This address has no TLS, so the token and the runs travel in the clear.")
    store = open_store(settings, forwarding=False, local=True)
    pusher, board = Pusher(store, url, token, content), Board(store, settings.config.glance, settings.home)
    if again:
        pusher.outbox.start_again()
    told, told_at = None, 0.0

    def send() -> Pushed:
        nonlocal told, told_at
        if (sessions := board.local_sessions()) != told or time.monotonic() > told_at + HEARTBEAT_SECONDS:
            pusher.send_sessions(sessions)
            told, told_at = sessions, time.monotonic()
        return pusher.send_runs()

    def report(pushed: Pushed) -> None:
        for run_id, why in pushed.refused.items():
            warn(f"Run {run_id} was not taken. {why}")
        what = "with their content" if content else "as metadata and findings"
        show(pushed, as_json, lambda _: [f"Pushed {text.count(pushed.runs, 'run')}, {what}."])

    report(first := _patiently(send, forever=follow))
    if follow:
        note("Following. Ctrl-C stops.", "dim")
    while follow:
        time.sleep(POLL_SECONDS)
        if (pushed := _patiently(send, forever=True)).runs or pushed.refused:
            report(pushed)
    leave(int(bool(first.refused)))


def _patiently(send: Callable[[], T], forever: bool) -> T:
    from blueclaw.delivery.pushing import Unreachable

    failures = 0
    while True:
        try:
            return send()
        except Unreachable as problem:
            failures += 1
            if failures == TRIES and not forever:
                raise Unreachable(f"{problem}\nWhat it has taken stays; push again to send the rest.") from None
            if failures == 1:
                warn(f"{problem} Trying again.")
            time.sleep(min(2 ** min(failures, 10) / 4, LONGEST_BACK_OFF))

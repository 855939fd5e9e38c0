"""`blueclaw push`."""

import time

import click

from blueclaw.cli.opening import open_store
from blueclaw.cli.options import json_option
from blueclaw.config.settings import load_settings
from blueclaw.config.trust import is_private_host
from blueclaw.config.values import check_url
from blueclaw.errors import UsageError
from blueclaw.views import text
from blueclaw.views.output import leave, note, show, warn

POLL_SECONDS, TRIES = 1, 3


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

    from blueclaw.delivery.pushing import Pusher
    from blueclaw.glance.conversations import Glance
    from blueclaw.ingest.current import catch_up

    settings = load_settings()
    token = (settings.variable("BLUECLAW_API_KEY") or "").strip()
    if not (token.isascii() and token.isprintable() and token):
        raise UsageError("Set BLUECLAW_API_KEY to a token of that server. `blueclaw token create` makes one there.")
    if "@" in urlsplit(url).netloc:
        raise UsageError("Leave the user and password out of the address. The token goes in BLUECLAW_API_KEY.")
    if url.lower().startswith("http:") and not is_private_host(urlsplit(url).hostname or ""):
        warn("This address has no TLS, so the token and the runs travel in the clear.")
    store = open_store(settings, forwarding=False, local=True, current=True)
    pusher = Pusher(settings, store, url, token, content)
    if again:
        pusher.outbox.start_again()
    glance = Glance(store, settings.config.glance, settings.home)

    def report(sent: int, refused: dict[str, str]) -> None:
        for run_id, why in refused.items():
            warn(f"Run {run_id} was not taken. {why}")
        what = "with their content" if content else "as metadata and findings"
        show({"runs": sent, "refused": refused}, as_json, lambda _: [f"Pushed {text.count(sent, 'run')}, {what}."])

    first = pusher.push(glance.local_sessions, warn, tries=None if follow else TRIES)
    report(first.sent, first.refused)
    if follow:
        note("Following. Ctrl-C stops.", "dim")
    while follow:
        time.sleep(POLL_SECONDS)
        catch_up(store)
        if (pushed := pusher.push(glance.local_sessions, warn, tries=None)).sent or pushed.refused:
            report(pushed.sent, pushed.refused)
    leave(1 if first.refused else 0)

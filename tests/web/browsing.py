"""Debian's Chromium, and a `blueclaw trace ui` for it to look at."""

import shutil
import socket
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import httpx2
import uvicorn

from blueclaw.config.settings import load_settings
from blueclaw.server.access import Access
from blueclaw.server.app import build_app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())
        yield browser
        browser.close()


@contextmanager
def served(store):
    """The whole server in a thread, which starts a second sooner than a process."""
    secret = "a-token-for-the-page"
    app = build_app(load_settings(), store, Access(store.reader(), secret), {"127.0.0.1"})
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        site = Site(link=f"http://127.0.0.1:{listener.getsockname()[1]}/#/conversations?token={secret}")
        try:
            with site.client:
                yield site
        finally:
            server.should_exit = True
            thread.join()


class Site:
    """Takes a process that was started with `trace ui --port 0`, or the link that it would print."""

    def __init__(self, process=None, link=None):
        self.process, self.link = process, link or process.stdout.readline().strip()
        assert self.link, process.stderr.read()
        self.url, self.token = self.link.partition("/#")[0], unquote(self.link.partition("token=")[2])
        self.client = httpx2.Client(base_url=self.url, headers={"authorization": f"Bearer {self.token}"}, timeout=60)

    def at(self, view):
        return f"{self.url}/#/{view}{'&' if '?' in view else '?'}token={self.token}"

    def api(self, path, status=200, /, **params):
        response = self.client.get(f"/api/{path}", params=params)
        assert response.status_code == status, response.text
        return response.json()

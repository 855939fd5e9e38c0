"""Debian's Chromium, and a `blueclaw trace ui` for it to look at."""

import shutil
from contextlib import contextmanager
from urllib.parse import unquote

import httpx2

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())
        yield browser
        browser.close()


class Site:
    """Takes a process that was started with `trace ui --port 0`."""

    def __init__(self, process):
        self.process, self.link = process, process.stdout.readline().strip()
        assert self.link, process.stderr.read()
        self.url, self.token = self.link.partition("/#")[0], unquote(self.link.partition("token=")[2])
        self.client = httpx2.Client(base_url=self.url, headers={"authorization": f"Bearer {self.token}"}, timeout=60)

    def at(self, view):
        return f"{self.url}/#/{view}{'&' if '?' in view else '?'}token={self.token}"

    def api(self, path, status=200, /, **params):
        response = self.client.get(f"/api/{path}", params=params)
        assert response.status_code == status, response.text
        return response.json()

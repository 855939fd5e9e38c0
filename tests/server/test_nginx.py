"""Two servers on PostgreSQL behind a real nginx with TLS, configured as docs/team.md says."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from blueclaw.store import tokens
from blueclaw.store.store import Store
from tests.support.helpers import eventually
from tests.support.records import run_events
from tests.support.serving import Serving, free_port
from tests.support.transcripts import span, traces
from tests.web.browsing import CHROMIUM, chromium

NGINX = shutil.which("nginx", path=f"{os.defpath}:/usr/sbin:/usr/local/bin:/opt/homebrew/bin")
MANUAL = Path(__file__).parents[2] / "docs" / "team.md"
NAME = "blueclaw.example.com"

pytestmark = pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="nginx or openssl is not installed")


@pytest.fixture
def proxy(world, team):
    """The proxy's port, and the servers behind it. The environment trusts its certificate."""
    world.configure(server={"hosts": [NAME]})
    servers, port, folder = [Serving(world), Serving(world)], free_port(), world.root / "nginx"
    folder.mkdir()
    certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout blueclaw.key"
    certificate += f" -out blueclaw.pem -subj /CN={NAME} -addext subjectAltName=DNS:{NAME},IP:127.0.0.1"
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    os.environ["SSL_CERT_FILE"] = str(folder / "blueclaw.pem")
    site = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.S)[1]
    site = site.replace("/etc/ssl", str(folder)).replace("listen 443", f"listen 127.0.0.1:{port}")
    for documented, server in zip(("127.0.0.1:4318;", "127.0.0.1:4319;"), servers, strict=True):
        site = site.replace(documented, server.url.removeprefix("http://") + ";")
    scratch = " ".join(f"{use}_temp_path {folder};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} {site} }}"
    (folder / "nginx.conf").write_text(main)

    def listens():
        assert nginx.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([NGINX, "-c", folder / "nginx.conf", "-e", folder / "log"]) as nginx:
        try:
            eventually(listens)
            yield port, servers
        finally:
            nginx.kill()


def test_senders_and_the_page_work_through_it_and_outlast_a_server(world, proxy):
    from playwright.sync_api import expect

    (port, servers), store = proxy, world.store()
    url, secret = f"https://127.0.0.1:{port}", tokens.create(store.db, "ci", ["ingest", "read"], None, "ops")[1]
    laptop = {"BLUECLAW_HOME": str(world.root / "laptop"), "BLUECLAW_STORE": "", "BLUECLAW_API_KEY": secret}
    trusting = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])

    def send(name, trace, padding=0):
        body = traces(span(name, 1, 0, 0, 1, trace=trace)) | {"padding": "x" * padding}
        headers = {"authorization": f"Bearer {secret}"}
        httpx2.post(f"{url}/v1/traces", json=body, headers=headers, verify=trusting, timeout=60).raise_for_status()

    send("Over OTLP", "aa", padding=2_000_000)  # more than nginx takes by default
    script = "from blueclaw import sdk\nwith sdk.Client().run('Through the SDK'): pass"
    subprocess.run([sys.executable, "-c", script], env=os.environ | laptop | {"BLUECLAW_URL": url}, check=True)
    with Store(world.root / "laptop") as local:
        local.append({"key": run_events("Pushed")})
    world.cli("push", url, "--content", **laptop)
    assert {run.goal for run in store.summaries()} == {"Over OTLP", "Through the SDK", "Pushed"}

    for host, status in ((NAME, 200), ("another.example.com", 403)):
        assert httpx2.get(url, headers={"host": host}, verify=trusting).status_code == status

    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"{url}/#/runs?token={secret}")
        expect(page.locator(".connection")).to_have_text("Live", timeout=30_000)
        expect(page.locator(".row")).to_have_count(3, timeout=30_000)
        servers[0].process.kill()
        servers[0].process.wait()
        send("After a server died", "bb")
        expect(page.locator(".row")).to_have_count(4, timeout=30_000)

"""The API on large stores, and the time until a view shows in Chromium."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from msgspec.structs import replace
from playwright.sync_api import Browser

from benchmarks.agent import PEER
from benchmarks.harness import OURS, Bench, bench, median_of, peer, report
from benchmarks.queries import fill, fill_peer, made_up_runs
from tests.support.helpers import eventually
from tests.support.serving import free_port
from tests.web.browsing import Site, chromium

PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def started(scratch: Bench, port: int) -> Iterator[subprocess.Popen[str]]:
    command = [scratch.program, "trace", "ui", "--no-open", "--port", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=scratch.home, env=scratch.environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def our_site(scratch: Bench) -> Iterator[Site]:
    with started(scratch, 0) as process:
        yield Site(process)


@contextmanager
def peer_site(scratch: Bench) -> Iterator[httpx2.Client]:
    def answers() -> bool:
        try:
            return client.get("/").is_success
        except httpx2.TransportError:
            return False

    port = free_port()
    with started(scratch, port), httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=300) as client:
        eventually(answers, 120)
        yield client


def answer_time(client: httpx2.Client, path: str, times: int = 7) -> float:
    return median_of(times, lambda: client.get(f"/api/{path}", timeout=600).raise_for_status().elapsed.total_seconds())


def time_to_show(browser: Browser, url: str, selector: str) -> float:
    """From following a link, with an empty cache, to the first frame that holds `selector`."""

    def once() -> float:
        with browser.new_context() as context:
            page = context.new_page()
            began = time.perf_counter()
            page.goto(url, wait_until="commit")
            page.wait_for_function("selector => !!document.querySelector(selector)", arg=selector, timeout=300_000)
            page.evaluate(PAINTED)
            return time.perf_counter() - began

    return median_of(5, once)


def beside_the_peer(browser: Browser) -> None:
    with bench(OURS) as ours, bench(peer(PEER)) as theirs:
        fill(ours, made_up_runs(10_000, 10))
        fill_peer(theirs, made_up_runs(10_000, 10))
        with our_site(ours) as site, peer_site(theirs) as other:
            for what, path, its_path in (("50 runs", "runs?limit=50", "traces?limit=50"), ("stats", "stats", "stats")):
                report(f"API: {what}, of 10,000", answer_time(site.client, path), answer_time(other, its_path))
    with bench(OURS) as ours, bench(peer(PEER)) as theirs:
        fill(ours, made_up_runs(1, 5000))
        fill_peer(theirs, made_up_runs(1, 5000))
        with our_site(ours) as site, peer_site(theirs) as other:
            (file,) = theirs.home.rglob("traces/*.json")
            its_url = f"{str(other.base_url).rstrip('/')}/#/traces/{file.stem}"
            times = (
                time_to_show(browser, site.at("runs/last"), ".bar"),
                time_to_show(browser, its_url, ".waterfall-bar"),
            )
            report("Chromium: a 5,000-step run", *times)


def at_scale(browser: Browser) -> None:
    with bench(OURS) as ours:
        fill(ours, made_up_runs(100_000, 10))
        with our_site(ours) as site:
            for path in (
                *("runs?limit=50", "runs?limit=50&offset=99950", "runs?limit=50&status=error"),
                *("runs?limit=50&text=common", "count", "count?text=common", "count?model=haiku"),
                *("stats?by=day", "stats?by=model", "changes", "sessions"),
                *("conversations?limit=50", "runs?limit=50&sort=cost", "values", "alarms"),
                *("conversations?limit=50&sort=cost", "stats?by=session&limit=500", "waste?since=7d"),
            ):
                report(f"`/api/{path}`, 100,000 runs", answer_time(site.client, path))
            report("`/api/waste`, 100,000 runs", answer_time(site.client, "waste", times=1))
            views = {"conversations": ".goal", "runs": ".goal", "stats": ".ranking", "alarms": ".alarm"}
            for view, selector in views.items():
                report(f"Chromium: {view}, 100,000 runs", time_to_show(browser, site.at(view), selector))
    with bench(OURS) as ours:
        a, b = fill(ours, made_up_runs(2, 5000))
        with our_site(ours) as site:
            parts = ("", "/outline", "/timeline", "/graph", "/conversation", "/steps/2500", "/calls/2500")
            for part in (*parts, "/calls/2500/messages", "/export"):
                report(f"`/api/runs/ID{part}`, 5,000 steps", answer_time(site.client, f"runs/{b}{part}"))
            report("`/api/diff`, 5,000 steps", answer_time(site.client, f"diff?a={a}&b={b}"))
            report("Chromium: compare, 5,000 steps", time_to_show(browser, site.at(f"compare?a={a}&b={b}"), ".pair"))


def a_long_conversation(browser: Browser) -> None:
    with bench(OURS) as ours:
        turns = ([replace(started, session_id="chat"), *rest] for started, *rest in made_up_runs(500, 10))
        fill(ours, turns)
        with our_site(ours) as site:
            for part in ("", "/changes", "/export"):
                report(f"`/api/conversation{part}`, 500 turns", answer_time(site.client, f"conversation{part}?id=chat"))
            report("Chromium: a conversation, 500 turns", time_to_show(browser, site.at("conversations/chat"), ".turn"))


def main() -> None:
    with chromium() as browser:
        beside_the_peer(browser)
        at_scale(browser)
        a_long_conversation(browser)

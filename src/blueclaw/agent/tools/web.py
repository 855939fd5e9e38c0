"""web_search and http_request."""

from __future__ import annotations

import ipaddress
import socket
import time
import warnings
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from blueclaw import __version__
from blueclaw.agent.approval import within_domain
from blueclaw.agent.tools.base import Scope, Tool, ToolError, tool
from blueclaw.agent.tools.pdf import pdf_text
from blueclaw.config.schema import Config
from blueclaw.config.trust import is_private_host
from blueclaw.record.events import class_of_http_status

if TYPE_CHECKING:
    import httpx2

MAX_BODY_BYTES = 10_000_000
MAX_REDIRECTS = 10
SEARCH_RESULTS = 8


class WebSearch(Struct):
    """Search the web."""

    query: str


class HttpRequest(Struct):
    """GET an http(s) URL. A web page comes back as its main text."""

    url: str


def web_tools(config: Config) -> list[Tool]:
    """The two tools. A request to a domain off the allowlist needs approval."""
    seconds = config.timeouts.http_s

    def search(arguments: WebSearch, scope: Scope) -> str:
        return scope.stop.call(lambda: _search(arguments.query, seconds), seconds * 2)

    def request(arguments: HttpRequest, scope: Scope) -> str:
        url, approved, time_left = arguments.url.strip(), set(), seconds
        for _ in range(MAX_REDIRECTS + 1):
            host = scope.stop.call(partial(_host_of, url))
            if host not in approved and not scope.stop.call(partial(_is_listed, host, config), seconds):
                scope.require("domain", host)
            approved.add(host)
            started = time.monotonic()
            response, body = scope.stop.call(partial(_get, url, time_left), time_left)
            time_left = max(0.001, time_left - (time.monotonic() - started))
            if response.next_request is None:
                return scope.stop.call(partial(_readable, response, body), seconds)
            url = str(response.next_request.url)
        raise ToolError(f"More than {MAX_REDIRECTS} redirects.", "network")

    return [
        tool("web_search", WebSearch, search, read_only=True, remote=True),
        tool("http_request", HttpRequest, request, read_only=True, remote=True),
    ]


def _search(query: str, seconds: float) -> str:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException

    try:
        results = DDGS(timeout=max(1, round(seconds / 3))).text(query, max_results=SEARCH_RESULTS)
    except RatelimitException as error:
        raise ToolError(f"The search was refused: {error}", "rate_limit") from None
    except TimeoutException as error:
        raise ToolError(f"The search timed out: {error}", "timeout") from None
    except DDGSException as error:
        empty = str(error).startswith("No results")
        raise ToolError(f"The search failed: {error}", "not_found" if empty else "network") from None
    return "\n\n".join(f"{result['title']}\n{result['href']}\n{result['body']}" for result in results)


def _host_of(url: str) -> str:
    """Return a URL's host as the HTTP client reads it, so that the check and the request cannot disagree."""
    import httpx2

    try:
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed.host.lower().rstrip(".")
    except (httpx2.InvalidURL, ValueError):
        pass
    raise ToolError(f"{url[:200]!r} is not an http:// or https:// address.", "schema")


def _is_listed(host: str, config: Config) -> bool:
    if not any(within_domain(host, domain) for domain in config.allowlist_domains):
        return False
    if is_private_host(host):
        return True
    with suppress(OSError, ValueError):  # a public name is no pass to this machine or its cloud's metadata
        addresses = [ipaddress.ip_address(info[4][0]) for info in socket.getaddrinfo(host, None)]
        return not any(a.is_loopback or a.is_link_local or a.is_unspecified for a in addresses)
    return True


def _get(url: str, seconds: float) -> tuple[httpx2.Response, bytes]:
    import httpx2

    body, deadline = bytearray(), time.monotonic() + seconds
    try:
        with httpx2.stream("GET", url, headers={"user-agent": f"blueclaw/{__version__}"}, timeout=seconds) as response:
            for chunk in () if response.next_request else response.iter_bytes():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise ToolError(f"The response is larger than the limit of {MAX_BODY_BYTES:,} bytes.", "unknown")
                if time.monotonic() > deadline:
                    raise TimeoutError
    except httpx2.TimeoutException:
        raise ToolError("The request timed out.", "timeout") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"The request failed: {error}", "network") from None
    return response, bytes(body)


def _readable(response: httpx2.Response, body: bytes) -> str:
    media_type = response.headers.get("content-type", "").lower()
    if body.startswith(b"%PDF-"):
        text = pdf_text(body)
    elif media_type.startswith(("image/", "audio/", "video/")) or (b"\0" in body[:1000] and "text" not in media_type):
        text = f"[{len(body):,} bytes of {media_type or 'binary data'}]"
    elif "html" in media_type and body.strip():
        warnings.filterwarnings("ignore", "SOCKS support")  # urllib3 says so when trafilatura imports it
        import trafilatura

        page = body.decode(response.encoding or "utf-8", "replace") if response.charset_encoding else body
        text = trafilatura.extract(page, url=str(response.url), output_format="markdown", include_links=True) or ""
        text = text or trafilatura.html2txt(page) or body.decode(errors="replace")
    else:
        text = body.decode(response.encoding or "utf-8", "backslashreplace")
    if response.is_error:
        message = f"HTTP {response.status_code} {response.reason_phrase}".strip()
        raise ToolError(f"{message}.", class_of_http_status(response.status_code), text)
    return text

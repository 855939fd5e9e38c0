"""Keeps other sites out: checks Host and Origin, and tells the browser what the page may do."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from blueclaw.server.assets import LOCKED_DOWN

OWN_FILES = "script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'"
BROWSER_HEADERS = [
    (b"content-security-policy", f"{LOCKED_DOWN}; {OWN_FILES}; frame-ancestors 'none'".encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class OriginCheck:
    """Refuses requests under another name or from another origin, and adds the browser's rules to each answer."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], for_programs: Collection[str]) -> None:
        """Programs reach the paths in `for_programs` under any name, such as a container's."""
        self._app, self._for_programs = app, for_programs
        self._hosts = {host.strip("[]").lower() for host in hosts} | {_name_in(f"//{host}") for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                kept = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"
                message["headers"] = [*message["headers"], *BROWSER_HEADERS, (b"cache-control", kept)]
            await send(message)

        objection = self._objection(scope["path"], Headers(scope=scope))
        await (JSONResponse({"message": objection}, 403) if objection else self._app)(scope, receive, send_guarded)

    def _objection(self, path: str, headers: Headers) -> str | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if path not in self._for_programs and _name_in(f"//{host}") not in self._hosts:
            return "This server does not go by that name. Add it to `server.hosts` in blueclaw.yaml."
        if origin is None:
            return None
        # Behind a proxy that rewrites Host, only the browser can tell that the page is our own.
        is_own = origin.partition("://")[2].lower() == host.lower() or headers.get("sec-fetch-site") == "same-origin"
        if not is_own or _name_in(origin) not in self._hosts:
            return "Requests from other origins are refused. A proxy's name belongs in `server.hosts`."
        return None


def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""

"""The kinds of value that several sections of blueclaw.yaml take."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

Positive = Annotated[int, Meta(gt=0, le=10**9)]
Seconds = Annotated[float, Meta(gt=0, le=10**7)]


def check_domain(entry: str) -> str:
    """Return the host from an entry as people write it: with a scheme, a port, a leading `*.` or capitals."""
    from urllib.parse import urlsplit

    host = (urlsplit(entry if "://" in entry else f"//{entry}").hostname or "").removeprefix("*").strip(".")
    if not host or any(character in host for character in "* ,"):
        raise ValueError(f"{entry!r} is not a domain, such as docs.python.org")
    return host


def check_path(path: str) -> str:
    """Refuse a path that no file can have."""
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character. Put text with backslashes in single quotes")
    return path


def check_url(url: str) -> str:
    """Refuse anything but an http or https address."""
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{url!r} is not an http:// or https:// address")
    return url


# A `check` tidies a value or raises ValueError; `config.document` adds the file and line.
Domain = Annotated[str, Meta(extra={"check": check_domain})]
Url = Annotated[str, Meta(extra={"check": check_url})]
PathText = Annotated[str, Meta(extra={"check": check_path})]

"""The address of a store, as a config or the environment gives it."""

import re

STORE_VARIABLE = "BLUECLAW_STORE"
LOCAL = "sqlite"


def check_store(text: str) -> str:
    """Return the address in its usual spelling, or raise ValueError."""
    scheme, separator, rest = text.strip().partition("://")
    if scheme.lower() in ("postgres", "postgresql") and separator:
        # Otherwise part of the password would be taken for the host, and printed in errors.
        if "@" in re.sub(r"^[^@/]*@", "", rest).partition("?")[0] or re.match(r"[^@/]*:[^@]*[/?#][^@=]*@", rest):
            raise ValueError("in a password, write @ as %40, / as %2F and ? as %3F")
        return f"postgresql://{rest}"
    if text.strip().lower() != LOCAL:
        raise ValueError(f"expected postgresql://user@host:port/database, or {LOCAL}")  # it may hold a password
    return LOCAL


def without_password(url: str) -> str:
    """Return the address as it may be printed."""
    return re.sub(r"(?<=password=)[^&]*", "…", re.sub(r"(://[^:/@]*:).*@", r"\1…@", url))

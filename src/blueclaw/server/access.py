"""Decides from its bearer token who a request is from, and what it may do."""

import hmac
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request

from blueclaw.store import tokens
from blueclaw.store.people import this_user
from blueclaw.store.store import Store
from blueclaw.store.tokens import Role, Token


class Access:
    """Knows the server's own token, and looks the named ones up in the store."""

    def __init__(self, store: Store, own_secret: str) -> None:
        """The server's own token is pasted into senders' environments, so it is no admin."""
        self.store = store
        self._own_secret, self._own = own_secret.encode(), Token("server", this_user(), ("ingest", "read"))

    def require(self, request: Request, *roles: Role) -> Token:
        """Return the request's token if it has one of these roles. A revoked token stops at once."""
        given = request.headers.get("authorization", "")
        # Claude Code sends OTEL_EXPORTER_OTLP_HEADERS without the decoding that OpenTelemetry specifies.
        scheme, _, secret = (given if " " in given else unquote(given)).partition(" ")
        token = self._holder_of(secret.strip()) if scheme.lower() == "bearer" else None
        if token is None:
            raise HTTPException(401, "Send the header `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})
        if not any(map(token.allows, roles)):
            raise HTTPException(403, f"This needs a token with the role {' or '.join(roles)}.")
        return token

    def _holder_of(self, secret: str) -> Token | None:
        if hmac.compare_digest(secret.encode(errors="replace"), self._own_secret):
            return self._own
        return tokens.holder_of(self.store.db, secret) if secret.startswith(tokens.PREFIX) else None

"""The kill switch, tokens, purges and the audit log, for those who have the server's address and not the database's."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from blueclaw.config.agent import ModelName
from blueclaw.record import clock
from blueclaw.record.query import Filter
from blueclaw.server.access import Access
from blueclaw.store import journal, switches, tokens
from blueclaw.store.store import Store
from blueclaw.views.team import action_shape, token_shape

T = TypeVar("T")
MAX_BODY_BYTES = 100_000


class _SwitchRequest(Struct, forbid_unknown_fields=True):
    model: str
    disabled: bool
    reason: str | None = None

    def __post_init__(self) -> None:
        self.model = str(ModelName.parse(self.model))


class _NewToken(Struct, forbid_unknown_fields=True):
    name: str
    roles: Annotated[list[tokens.Role], Meta(min_length=1)]
    owner: str | None = None


class _Revocation(Struct, forbid_unknown_fields=True):
    name: str


class _Purge(Struct, forbid_unknown_fields=True):
    older_than_days: Annotated[float, Meta(ge=0, le=10**5)]
    owner: str | None = None
    source: str | None = None
    dry_run: bool = False


class Admin:
    """The routes that manage a store."""

    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access

    def routes(self) -> list[Route]:
        """Return them all."""
        return [
            Route("/api/models", self._models),
            Route("/api/models", self._action(_SwitchRequest, self._switch), methods=["POST"]),
            Route("/api/tokens", self._tokens),
            Route("/api/tokens", self._action(_NewToken, self._create), methods=["POST"]),
            Route("/api/tokens/revoke", self._action(_Revocation, self._revoke), methods=["POST"]),
            Route("/api/purge", self._action(_Purge, self._purge), methods=["POST"]),
            Route("/api/audit-log", self._log),
        ]

    def _action(self, kind: type[T], act: Callable[[T, str], Any]) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            token = await run_in_threadpool(self._access.require, request, "admin")
            if int(request.headers.get("content-length", MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
                raise HTTPException(413, f"Send a Content-Length of up to {MAX_BODY_BYTES:,} bytes.")
            try:
                order = msgspec.json.decode(await request.body(), type=kind)
            except (ValueError, RecursionError) as error:
                raise HTTPException(400, f"The body is not valid: {str(error)[:200]}") from None
            return JSONResponse(await run_in_threadpool(act, order, f"token {token.name}"))

        return handle

    def _models(self, request: Request) -> Response:
        """List the kill switch's entries, on the connection for tokens, which no long query or commit holds up."""
        self._access.require(request, "ingest", "read")
        return JSONResponse(
            [
                {
                    "model": switch.model,
                    "state": "disabled" if switch.disabled else "enabled",
                    "who": switch.who,
                    "when": clock.iso(switch.at),
                    "why": switch.why,
                }
                for switch in switches.current(self._access.store).values()
            ]
        )

    def _tokens(self, request: Request) -> Response:
        self._access.require(request, "admin")
        return JSONResponse([token_shape(token) for token in tokens.listed(self._store.db)])

    def _log(self, request: Request) -> Response:
        self._access.require(request, "admin")
        return JSONResponse([action_shape(each) for each in journal.entries(self._store.db, 1000)])

    def _switch(self, order: _SwitchRequest, who: str) -> Any:
        switches.set_switch(self._store, switches.Switch(order.model, order.disabled, who, clock.now(), order.reason))
        return {}

    def _create(self, order: _NewToken, who: str) -> Any:
        token, secret = tokens.create(self._store.db, order.name, order.roles, order.owner, who)
        return token_shape(token, secret)

    def _revoke(self, order: _Revocation, who: str) -> Any:
        tokens.revoke(self._store.db, order.name, who)
        return {}

    def _purge(self, order: _Purge, who: str) -> Any:
        old = self._store.older_than(order.older_than_days, Filter(owner=order.owner, source=order.source))
        run_ids = [summary.run_id for summary in old]
        if run_ids and not order.dry_run:
            self._store.delete(run_ids, who)
        return {"dry_run": order.dry_run, "count": len(run_ids), "run_ids": run_ids}

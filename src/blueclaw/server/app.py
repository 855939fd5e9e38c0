"""Puts the server's routes together."""

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from blueclaw.config.settings import Settings
from blueclaw.server.access import Access
from blueclaw.server.admin import Admin
from blueclaw.server.ingest import Receiver
from blueclaw.server.refusals import REFUSALS
from blueclaw.store.store import Store


def build_app(settings: Settings, store: Store, access: Access, hosts: set[str]) -> ASGIApp:
    routes = [
        Route("/health", lambda _: JSONResponse({"status": "ok"})),
        *Receiver(store, access).routes(),
        *Admin(store, access).routes(),
    ]
    return Starlette(routes=routes, exception_handlers=REFUSALS)

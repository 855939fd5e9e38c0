"""Puts the server's routes together."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from blueclaw.config.settings import Settings
from blueclaw.server.access import Access
from blueclaw.server.admin import Admin
from blueclaw.server.api import Api
from blueclaw.server.assets import page_routes
from blueclaw.server.ingest import Receiver
from blueclaw.server.origins import OriginCheck
from blueclaw.server.refusals import REFUSALS
from blueclaw.store.store import Store

KILL_SWITCH = "/api/models"  # SDK clients ask here, under whatever name they send their runs to


async def _health(_: Request) -> Response:
    """Needs no thread, so it answers however busy the rest is."""
    return JSONResponse({"status": "ok"})


def build_app(settings: Settings, store: Store, access: Access, hosts: set[str]) -> ASGIApp:
    """Make the whole server. `hosts` are the names under which a browser may reach it."""
    for_programs = [Route("/health", _health), *Receiver(store, access).routes()]
    routes = [
        *for_programs,
        *Admin(store.reader(), access).routes(),
        *Api(settings, store, access).routes(),
        *page_routes(),
    ]
    app = Starlette(routes=routes, exception_handlers=REFUSALS)
    return OriginCheck(app, hosts, {KILL_SWITCH, *(route.path for route in for_programs)})

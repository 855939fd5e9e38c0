"""The page's files. Its modules are sent as one script, since a request for each is slow to open."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

WEB = Path(__file__).with_name("web")
IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.M)
LOCKED_DOWN = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"


def page_routes() -> "list[BaseRoute]":
    """Return the routes that serve the page."""
    from starlette.responses import FileResponse, Response
    from starlette.routing import Mount, Route
    from starlette.staticfiles import StaticFiles

    return [
        Route("/", lambda _: FileResponse(WEB / "index.html")),
        Route("/static/page.js", lambda _: Response(script("app.js"), media_type="text/javascript")),
        Route("/static/page.css", lambda _: Response(styles("base", "run", "app"), media_type="text/css")),
        Mount("/static", StaticFiles(directory=WEB)),
    ]


def styles(*names: str) -> str:
    """Join these style sheets."""
    return "".join((WEB / "css" / f"{name}.css").read_text("utf-8") for name in names)


def script(entry: str) -> str:
    """Join a module and those that it imports. They share one scope, so their top-level names must differ."""
    return _joined((WEB / entry).resolve(), set())


def _joined(module: Path, done: set[Path]) -> str:
    if module in done:
        return ""
    done.add(module)
    source = module.read_text("utf-8")
    imported = [_joined((module.parent / name).resolve(), done) for name in IMPORT.findall(source)]
    return "".join([*imported, re.sub("^export ", "", IMPORT.sub("", source), flags=re.M)])

"""The page's files. Its modules are sent as one script, since a request for each is slow to open."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

WEB = Path(__file__).with_name("web")
IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.M)
# `import name from "./vendor/…"` gives a function that runs a CommonJS library when it is first called.
LIBRARY = re.compile(r'^import (\w+) from "([^"]+)";\n', re.M)
LIBRARY_LOADER = """let {name}Result;
const {name} = () => {name}Result ??= (() => {{
/* {licence} */
const module = {{ exports: {{}} }}, exports = module.exports;
{source}
return module.exports;
}})();
"""
EXPORTED_STYLES = ("base", "run", "reading")
LOCKED_DOWN = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"


def page_routes() -> "list[BaseRoute]":
    """Return the routes that serve the page."""
    from starlette.responses import FileResponse, Response
    from starlette.routing import Mount, Route
    from starlette.staticfiles import StaticFiles

    return [
        Route("/", lambda _: FileResponse(WEB / "index.html")),
        Route("/static/page.js", lambda _: Response(script("app.js"), media_type="text/javascript")),
        Route("/static/page.css", lambda _: Response(styles(*EXPORTED_STYLES, "app"), media_type="text/css")),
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
    source = re.sub("^export ", "", IMPORT.sub("", source), flags=re.M)
    return "".join([*imported, LIBRARY.sub(lambda found: _library(found[1], module.parent / found[2]), source)])


def _library(name: str, file: Path) -> str:
    # An export holds the script within its HTML, where such a tag in a string would end it or swallow its end.
    source = re.sub("<(/?script)", r"\\x3c\1", file.read_text("utf-8"), flags=re.I)
    licences = "\n".join(path.read_text("utf-8") for path in sorted(file.parent.glob("LICENSE*")))
    return LIBRARY_LOADER.format(name=name, licence=licences.replace("*/", "* /"), source=source)

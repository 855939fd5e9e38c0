"""The page's files. Its modules are sent as one script, since a request for each is slow to open."""

import re
from pathlib import Path

WEB = Path(__file__).with_name("web")
IMPORT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.M)
LOCKED_DOWN = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"


def styles(*names: str) -> str:
    return "".join((WEB / "css" / f"{name}.css").read_text("utf-8") for name in names)


def script(entry: str) -> str:
    """Each module after those that it imports. They share one scope, so their top-level names must differ."""
    return _joined((WEB / entry).resolve(), set())


def _joined(module: Path, done: set[Path]) -> str:
    if module in done:
        return ""
    done.add(module)
    source = module.read_text("utf-8")
    imported = [_joined((module.parent / name).resolve(), done) for name in IMPORT.findall(source)]
    return "".join([*imported, re.sub("^export ", "", IMPORT.sub("", source), flags=re.M)])

"""The operator's kill switch for models. Every change is kept."""

import re

from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.store.store import Store

VERSION = re.compile(r"(-\d{4}-?\d\d-?\d\d|[:-]latest)$")


class Switch(Struct, frozen=True):
    model: str
    disabled: bool
    who: str
    at: int
    why: str | None


def throw(store: Store, switch: Switch) -> None:
    sql = "INSERT INTO switches (model, disabled, who, at, why) VALUES (?, ?, ?, ?, ?)"
    store.db.rows(sql, astuple(store.redactor(switch)))


def current(store: Store) -> dict[str, Switch]:
    """The latest change to each model."""
    rows = store.db.rows("SELECT model, disabled, who, at, why FROM switches ORDER BY n")
    return {model: Switch(model, bool(disabled), *rest) for model, disabled, *rest in rows}


def governing(switched: dict[str, Switch], model: str) -> Switch | None:
    """The latest change to this model, under any of its names: dated, `:latest` or bare."""
    return max((s for name, s in switched.items() if _same(name, model)), key=lambda s: s.at, default=None)


def _same(a: str, b: str) -> bool:
    a, b = a.lower(), b.lower()
    return a in (b, VERSION.sub("", b)) or b == VERSION.sub("", a)

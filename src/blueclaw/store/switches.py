"""The operator's kill switch for models. Every change is kept."""

import re

from msgspec import Struct
from msgspec.structs import astuple

from blueclaw.store import journal
from blueclaw.store.store import Store

VERSION = re.compile(r"(-\d{4}-?\d\d-?\d\d|[:-]latest)$")


class Switch(Struct, frozen=True):
    """One change to a model's kill switch."""

    model: str
    disabled: bool
    who: str
    at: int
    why: str | None


def set_switch(store: Store, switch: Switch) -> None:
    """Store the change, and put it in the audit log."""
    switch = store.redactor(switch)
    with store.db.transaction():
        store.db.add("switches", "model, disabled, who, at, why", [astuple(switch)])
        action = "model.disable" if switch.disabled else "model.enable"
        journal.write(store.db, switch.who, action, switch.model, reason=switch.why)


def current(store: Store) -> dict[str, Switch]:
    """The latest change to each model, in the order they were made: machines' clocks may disagree."""
    latest = "SELECT max(n) FROM switches GROUP BY model"
    rows = store.db.rows(f"SELECT model, disabled, who, at, why FROM switches WHERE n IN ({latest}) ORDER BY n")
    return {model: Switch(model, bool(disabled), *rest) for model, disabled, *rest in rows}


def governing(switched: dict[str, Switch], model: str) -> Switch | None:
    """The latest change to this model, under any of its names: dated, `:latest` or bare."""
    return next((switch for name, switch in reversed(switched.items()) if _same(name, model)), None)


def _same(a: str, b: str) -> bool:
    a, b = a.lower(), b.lower()
    return a in (b, VERSION.sub("", b)) or b == VERSION.sub("", a)

"""Prices that arrive after a run was stored: from a folder's config, or from a newer price list."""

from contextlib import suppress

import msgspec

from blueclaw.providers.price_list import list_rates
from blueclaw.record.clock import now
from blueclaw.record.prices import PriceBook
from blueclaw.record.usage import Rates
from blueclaw.store.conditions import model_id
from blueclaw.store.database import Database, Unwritable
from blueclaw.store.log import STALE_SUMMARY

ByFolder = dict[tuple[str, str], dict[str, Rates]]  # a folder is a machine and a path
PRICE_LIST = ""  # the "folder" of prices learnt from the published list


def by_folder(db: Database) -> ByFolder:
    """Every folder's prices."""
    prices: ByFolder = {}
    for machine, folder, model, rates in db.rows("SELECT machine, folder, model, rates FROM prices ORDER BY rowid"):
        prices.setdefault((machine, folder), {})[model] = msgspec.json.decode(rates, type=Rates)
    return prices


def book(prices: ByFolder, machine: str, project: str | None) -> PriceBook:
    """The prices for a run begun in this folder: its own overrule the list, and the others' fill gaps."""
    filling = {model: rates for folder in prices.values() for model, rates in folder.items()}
    return PriceBook(prices.get((machine, project), {}) if project else {}, filling)


def save(db: Database, folder: str, prices: dict[str, Rates]) -> None:
    """Makes these the folder's prices, and has the runs that they touch costed again."""
    if _saved(db, folder) == prices:
        return
    with suppress(Unwritable), db.transaction():  # a store that is full or read-only can still be read
        old = _saved(db, folder)
        db.rows("DELETE FROM prices WHERE machine = ? AND folder = ?", (db.machine, folder))
        rows = [(db.machine, folder, model, msgspec.json.encode(rates)) for model, rates in prices.items()]
        db.add("prices", "machine, folder, model, rates", rows)
        db.many(
            f"UPDATE runs SET stale = stale | {STALE_SUMMARY} WHERE n IN"
            f" (SELECT run FROM spend WHERE ? IN (model, {model_id(db)}))",
            [(model,) for model in old | prices if old.get(model) != prices.get(model)],
        )


def _saved(db: Database, folder: str) -> dict[str, Rates]:
    return by_folder(db).get((db.machine, folder), {})


def learn_from_list(db: Database) -> None:
    """Price stored calls whose model has been added to the list since."""
    learnt = _saved(db, PRICE_LIST)
    for (model,) in db.rows("SELECT DISTINCT model FROM spend WHERE unpriced_calls > 0"):
        provider, _, name = model.partition("/")
        if name and model not in learnt and (rates := list_rates(provider or None, name, now())):
            learnt[model if provider else name] = rates
    save(db, PRICE_LIST, learnt)

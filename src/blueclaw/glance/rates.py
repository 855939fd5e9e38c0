"""List prices without the price list, which takes longer to load than a whole glance may."""

from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from blueclaw.glance import disk
from blueclaw.providers import price_list
from blueclaw.record import clock
from blueclaw.record.usage import Rates
from blueclaw.sources.live import Stamp, stamp

Tiers = list[tuple[int, Rates]]
PERIODS_BACK, PERIODS_AHEAD = 3 * clock.DAY // price_list.PRICE_PERIOD, 14 * clock.DAY // price_list.PRICE_PERIOD


class Schedule(Struct):
    """One model's prices for the days around now."""

    first: int
    last: int
    changes: list[tuple[int, Tiers]]  # each with its period, latest first


class _CachedRates(Struct):
    """What has been looked up in one edition of the price list."""

    edition: Stamp
    schedules: dict[str, Schedule] = {}
    windows: dict[str, int | None] = {}


class RateCache:
    """Looks each model up in the price list once a fortnight."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "rates"
        package = find_spec("genai_prices")
        edition, known = stamp((package and package.origin) or ""), disk.load(self._path, _CachedRates)
        self._known = known if known and known.edition == edition else _CachedRates(edition)

    def context_window(self, provider: str | None, model_id: str) -> int | None:
        """Return the largest context that a model takes."""
        name = f"{provider}/{model_id}"
        if name not in self._known.windows:
            self._known.windows[name] = price_list.context_window(provider or "", model_id)
            disk.save(self._path, self._known)
        return self._known.windows[name]

    def tiers(self, provider: str | None, model_id: str, period: int, variant: tuple[tuple[str, str], ...]) -> Tiers:
        """Stand in for `price_list.list_tiers`."""
        name, today = f"{provider}/{model_id}{variant}", clock.now() // price_list.PRICE_PERIOD
        schedule = self._known.schedules.get(name)
        if schedule is None or schedule.last < today:
            schedule = self._known.schedules[name] = Schedule(today - PERIODS_BACK, today + PERIODS_AHEAD, [])
            for each in range(schedule.first, schedule.last + 1):
                tiers = price_list.list_tiers(provider, model_id, each, variant)
                if not schedule.changes or tiers != schedule.changes[0][1]:
                    schedule.changes.insert(0, (each, tiers))
            disk.save(self._path, self._known)
        if schedule.first <= period <= schedule.last:
            return next(tiers for start, tiers in schedule.changes if start <= period)
        return price_list.list_tiers(provider, model_id, period, variant)

"""Finds what a model call cost, from the user's own rates or those that it was stored with."""

from msgspec import Struct

from blueclaw.record.events import CallEnded
from blueclaw.record.usage import FREE, UNBILLED, Rates

STANDARD_TIERS = ("default", "standard", "auto", "on_demand")  # sources record a tier as it is named


class PriceBook(Struct):
    """Prices beside those that calls were stored with, by `model` or `provider/model`.

    A folder's own prices overrule the list only for the runs begun in it, so that a cloned
    blueclaw.yaml cannot rewrite the cost of everything else.
    """

    overriding: dict[str, Rates] = {}
    filling: dict[str, Rates] = {}

    def rates(self, call: CallEnded) -> Rates | None:
        """Return the folder's own rates for a call, or else those that it was stored with, or else any learnt since."""
        if not self.overriding and call.rates:
            return call.rates
        names = (f"{call.provider}/{call.model_id}", call.model_id or "")
        own = next((self.overriding[name] for name in names if name in self.overriding), None)
        if own or call.rates or has_own_rate(call.variant):
            return own or call.rates
        return next((self.filling[name] for name in names if name in self.filling), None)

    def cost(self, call: CallEnded) -> float | None:
        """Return what a call cost in US dollars, or None if that is not known."""
        if call.recorded or call.variant.get("refusal") == UNBILLED:
            return 0.0
        rates = self.rates(call)
        if call.reported_cost is not None and rates is call.rates:
            return call.reported_cost
        if rates == FREE:
            return 0.0
        if call.usage is None:
            return call.reported_cost
        if rates is None:
            return 0.0 if call.error and not call.usage.total else None
        return rates.cost(call.usage, call.cache_write_1h_tokens, call.web_searches)


def has_own_rate(variant: dict[str, str]) -> bool:
    """Tell whether a call was made on terms for which the model's standard rate would be wrong."""
    return variant.get("speed") == "fast" or variant.get("service_tier", "default") not in STANDARD_TIERS

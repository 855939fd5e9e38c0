"""Looks models up in the published price list, and adds the providers' terms that it leaves out."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from blueclaw.providers.models import claude_version
from blueclaw.record.clock import SECOND, now, to_datetime
from blueclaw.record.events import CallEnded
from blueclaw.record.prices import PriceBook, has_own_rate
from blueclaw.record.usage import FREE, Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

TiersOf = Callable[[str | None, str, int, tuple[tuple[str, str], ...]], list[tuple[int, Rates]]]
LIST_FIELDS = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
    "web_searches_kcount",
)
PRICE_PERIOD = 1800 * SECOND  # list prices change on a date, or on the half hour for off-peak rates

# On every kind of token, for Claude kept to a region: by Anthropic, or by Vertex from this version on.
REGIONAL_FACTOR, FIRST_REGIONAL = 1.1, (4, 5)
LONG_WRITE_FACTOR = 2  # of the input rate, for OpenAI's 12-hour cache writes


def with_list_rates(call: CallEnded, tiers_of: TiersOf | None = None) -> CallEnded:
    """Stamps a call with the list price of its day, so that reading it needs no price list."""
    if call.rates or call.recorded:
        return call
    prompt_tokens = call.usage.prompt if call.usage else 0
    names = [name for name in (call.served_model, call.model_id) if name]
    if names and _is_on_bedrock(names[-1]):  # its id says whether the price is a region's, and the reply's does not
        names.reverse()
    for model_id in names:
        if rates := list_rates(call.provider, model_id, call.at, prompt_tokens, call.variant, tiers_of):
            return replace(call, rates=rates)
    return call


def todays_rates(book: PriceBook, provider: str, model_id: str) -> Rates | None:
    """Return the rates at which a call made now would be costed."""
    return book.rates(with_list_rates(CallEnded(at=now(), provider=provider, model_id=model_id)))


def list_rates(
    provider: str | None,
    model_id: str,
    at: int,
    prompt_tokens: int = 0,
    variant: dict[str, str] | None = None,
    tiers_of: TiersOf | None = None,
) -> Rates | None:
    """Return the published rates for a call at this time, with a prompt of this size. None if there are none."""
    if provider == "ollama" or (provider == "litellm" and model_id.startswith(("ollama/", "ollama_chat/"))):
        return None if model_id.endswith("cloud") else FREE
    tiers = (tiers_of or list_tiers)(provider, model_id, at // PRICE_PERIOD, tuple(variant.items()) if variant else ())
    return next((rates for start, rates in tiers if prompt_tokens > start), None)


def load_price_list() -> None:
    """Load the published list now, which takes a quarter of a second, and not at the first look-up."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def provider_at(url: str) -> str | None:
    """Return the provider whose API has this address, if the list knows it."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


def context_window(provider: str, model_id: str) -> int | None:
    """Return the most tokens that a model takes, if the list says."""
    model = None if provider == "ollama" else _listed(provider, model_id)
    return model.context_window if model else None


@lru_cache(maxsize=4096)
def list_tiers(
    provider: str | None, model_id: str, period: int, variant: tuple[tuple[str, str], ...]
) -> list[tuple[int, Rates]]:
    """The rates that apply above each size of prompt, largest first."""
    model = _listed(provider, model_id)
    if model is None:
        return []
    terms = dict(variant)
    # OpenAI's replies call its fast tier by the old name, which the list does not have for every model.
    priority = {"service_tier": "priority"}
    if terms == priority and all(known.when != priority for known in model.price_variants or ()):
        terms = {"service_tier": "fast"}
    moment = to_datetime(period * PRICE_PERIOD)
    listed = model.get_prices(moment, terms)
    if has_own_rate(terms) and vars(listed) == (standard := vars(model.get_prices(moment))):
        # The list dates such a rate from when it was added. It held earlier too if the standard one has not moved.
        today = to_datetime(now())
        listed = model.get_prices(today, terms)
        if vars(listed) == standard or vars(model.get_prices(today)) != standard:
            return []
    is_regional = terms.get("endpoint") == "regional" and (claude_version(model_id) or ()) >= FIRST_REGIONAL
    factor = REGIONAL_FACTOR if is_regional or terms.get("inference_geo") == "us" else 1
    prices = [getattr(listed, field) for field in LIST_FIELDS]
    if prices[0] is None:
        return []
    starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    tiers = []
    for start in sorted({-1, *starts}, reverse=True):
        *per_token, search = (_above(price, start) for price in prices)
        fresh, output, read, write, write_1h = (rate and rate * factor for rate in per_token)
        if fresh and write and not write_1h and model.id.startswith("gpt-"):
            write_1h = fresh * LONG_WRITE_FACTOR
        tiers.append((start, Rates(fresh or 0, output or 0, read, write, write_1h, search or 0)))
    return tiers


def _is_on_bedrock(model_id: str) -> bool:
    return ".anthropic." in f".{model_id}"


def _above(price: Any, start: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base))


@lru_cache(maxsize=1024)
def _listed(provider: str | None, model_id: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    model_id = model_id.removeprefix("models/")  # as Google's API names them
    # A gateway that speaks one provider's protocol often serves another's models.
    prefix, _, rest = model_id.partition("/")
    provider = "aws" if _is_on_bedrock(model_id) and not rest else provider
    names = [(provider, model_id), (None, model_id)]
    if rest:
        names.append((prefix, rest))
    for provider_id, name in dict.fromkeys(names):
        try:
            return get_snapshot().find_provider_model(name, None, provider_id, None)[1]
        except LookupError:
            continue
    return None

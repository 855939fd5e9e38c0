import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blueclaw.providers.price_list import with_list_rates
from blueclaw.record.clock import DAY, to_datetime
from blueclaw.record.events import CallEnded
from blueclaw.record.prices import PriceBook
from blueclaw.record.usage import Rates, Usage
from blueclaw.sdk.replies import described

MODELS = [
    "claude-sonnet-4-6",
    "claude-sonnet-4-5",
    "claude-opus-5-6",
    "gpt-5.4",
    "gpt-4.1-mini",
    "gemini-2.5-pro",
    "deepseek-chat",
]
tokens = st.integers(0, 150_000)


def cost(**call):
    return PriceBook().cost(with_list_rates(CallEnded(**{"at": 20_800 * DAY, **call})))


@given(
    st.sampled_from(MODELS),
    tokens,
    tokens,
    tokens,
    tokens,
    tokens,
    st.integers(20_300 * DAY, 20_820 * DAY),
    st.sampled_from([{}, {"speed": "fast"}, {"service_tier": "flex"}]),
)
def test_reused_rates_agree_with_the_price_library(model, fresh, read, short, long, output, at, variant):
    usage = Usage(fresh, read, short + long, output)
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=read,
        cache_write_tokens=short + long,
        cache_write_1h_tokens=long,
        output_tokens=output,
    )
    expected = genai_prices.calc_price(counts, model, genai_request_timestamp=to_datetime(at), price_context=variant)
    standard = genai_prices.calc_price(counts, model, genai_request_timestamp=to_datetime(at))
    found = cost(at=at, model_id=model, usage=usage, cache_write_1h_tokens=long, variant=variant)
    if variant and vars(expected.model_price) == vars(standard.model_price):
        # The list has no rate for these terms on that day, and the standard one would be wrong.
        today = genai_prices.calc_price(counts, model, price_context=variant)
        assert found is None or (found == pytest.approx(float(today.total_price)) and today.model.price_variants)
    else:
        assert found == pytest.approx(float(expected.total_price))


def test_fast_mode_without_a_known_rate_is_not_filled_in_with_the_standard_one():
    fast = CallEnded(at=20_800 * DAY, model_id="claude-opus-4-6", usage=Usage(1000), variant={"speed": "fast"})
    assert PriceBook(filling={"claude-opus-4-6": Rates(5, 25)}).cost(with_list_rates(fast)) is None


def test_unknown_is_not_zero():
    assert cost(model_id="homemade", usage=Usage(10)) is None
    assert cost(model_id="claude-sonnet-4-6") is None
    assert cost(model_id="big:120b-cloud", provider="ollama", usage=Usage(10)) is None
    assert cost(model_id="homemade", usage=Usage(), error="HTTP 429") == 0


def test_a_model_behind_litellm_has_its_providers_price():
    assert cost(model_id="gemini/gemini-2.0-flash", provider="litellm", usage=Usage(1_000_000)) == pytest.approx(0.1)
    assert cost(model_id="ollama_chat/qwen3", provider="litellm", usage=Usage(10)) == 0


def test_googles_full_name_for_a_model_has_its_price():
    assert cost(model_id="models/gemini-2.0-flash", usage=Usage(1_000_000)) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("model", "usage", "more", "dollars"),
    [
        ("claude-sonnet-4-6", {"service_tier": "standard", "inference_geo": "global"}, {}, 0.3),
        ("claude-sonnet-4-6", {"service_tier": "batch"}, {}, 0.15),
        ("claude-sonnet-4-6", {"inference_geo": "us", "server_tool_use": {"web_search_requests": 1}}, {}, 0.34),
        ("claude-sonnet-4-6", {}, {"stop_details": {"type": "refusal", "category": "cyber"}}, 0),
        ("gpt-6.2-sol-healthcare", {}, {"service_tier": "priority"}, 0.4),
    ],
)
def test_the_terms_that_a_response_reports_change_its_price(model, usage, more, dollars):
    response = {"model": model, "usage": {"input_tokens": 100_000, **usage}, **more}
    assert cost(at=20_820 * DAY, **described(response)) == pytest.approx(dollars)


@pytest.mark.parametrize(("total", "cached", "output"), [(110, 0, 10), (204, 0, 104), (170, 60, 10), (None, 0, 10)])
def test_thinking_that_only_the_total_counts_is_output(total, cached, output):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": cached}}
    assert described({"usage": {**usage, "total_tokens": total}})["usage"].output_tokens == output


def test_openais_twelve_hour_cache_writes_cost_twice_the_input_rate():
    written = {"cache_write_tokens": 3000, "cache_write_tokens_details": {"ttl_12h_tokens": 1000}}
    response = {"model": "gpt-6.2-astra", "usage": {"input_tokens": 3000, "input_tokens_details": written}}
    assert cost(**described(response)) == pytest.approx((2000 * 1.25 + 1000 * 2) * 8 / 1e6)


@pytest.mark.parametrize("tier, dollars", [("auto", 0.008), ("ultrafast", 0.024), ("unheard-of", None)])
def test_a_service_tier_has_its_own_rate_or_none(tier, dollars):
    call = {"model_id": "gpt-6.2-astra", "usage": Usage(1000), "variant": {"service_tier": tier}}
    assert cost(**call) == pytest.approx(dollars)


def test_litellm_tells_which_cache_writes_last_an_hour():
    written = {"cache_creation_tokens": 1000, "cache_creation_token_details": {"ephemeral_1h_input_tokens": 1000}}
    response = {"model": "claude-sonnet-4-6", "usage": {"prompt_tokens": 1000, "prompt_tokens_details": written}}
    assert cost(**described(response)) == pytest.approx(0.006)

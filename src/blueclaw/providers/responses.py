"""Reads what a reply from Anthropic's or OpenAI's API cost and why it stopped, from an SDK's object or plain data."""

from typing import Any

from blueclaw.record.usage import MOST_TOKENS, UNBILLED, Usage

STOP_REASONS = {
    "stop": "end_turn",
    "completed": "end_turn",
    "tool_calls": "tool_use",
    "tool-calls": "tool_use",
    "tool_call": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "max_output_tokens": "max_tokens",
    "content_filter": "refusal",
    "content-filter": "refusal",
}
FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")  # Anthropic's, when they come before any output


def get(value: Any, *path: str) -> Any:
    """Follow names through dicts and objects alike. None where one is missing."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def token_count(value: Any) -> int:
    """Read a count that may come as a number or as text. None is 0. Raise ValueError for -1, NaN, 10.5 and the like."""
    if value is None:
        return 0
    number = float(value) if isinstance(value, str) else value
    if type(number) not in (int, float) or not 0 <= number <= MOST_TOKENS or number != int(number):
        raise ValueError("not a count of tokens")
    return int(number)


def usage_with_cache_included(prompt: int, read: int, written: int, output: int, total: int) -> Usage:
    """Split the counts of an API whose prompt count includes the cache."""
    unlisted = total - prompt - output
    # Gemini and xAI bill thinking as output, but count it only in the total. Some gateways add the cache there.
    if unlisted > 0 and unlisted != read + written:
        output += unlisted
    return Usage.from_inclusive(prompt, read, written, output)


def counted(usage: Any) -> dict[str, Any]:
    """Turn an API's `usage` into fields of `CallEnded`. `usage` is None unless the counts are ones that can be true."""
    try:
        fields = _openai_counts(usage) or _anthropic_counts(usage)
    except ValueError:
        return {"usage": None}
    if not fields["usage"].total:  # a server that does not count sends zeros
        return {"usage": None}
    has_prompt = any(get(usage, name) is not None for name in ("input_tokens", "prompt_tokens"))
    has_output = any(get(usage, name) is not None for name in ("output_tokens", "completion_tokens", "total_tokens"))
    return fields if has_prompt and has_output else fields | {"usage_partial": True}


def _count(usage: Any, *path: str) -> int:
    return token_count(get(usage, *path))


def _openai_counts(usage: Any) -> dict[str, Any] | None:
    if get(usage, "prompt_tokens") is not None:
        prompt, details = _count(usage, "prompt_tokens"), get(usage, "prompt_tokens_details")
    elif get(usage, "input_tokens_details") is not None:
        prompt, details = _count(usage, "input_tokens"), get(usage, "input_tokens_details")
    else:
        return None
    written = _count(details, "cache_write_tokens") or _count(details, "cache_creation_tokens")
    kept_longer = _count(details, "cache_creation_token_details", "ephemeral_1h_input_tokens")
    kept_longer += _count(details, "cache_write_tokens_details", "ttl_12h_tokens")
    output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
    read, total = _count(details, "cached_tokens"), _count(usage, "total_tokens")
    return {
        "usage": usage_with_cache_included(prompt, read, written, output, total),
        "cache_write_1h_tokens": min(kept_longer, written),
    }


def _anthropic_counts(usage: Any) -> dict[str, Any]:
    read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
    output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
    return {
        "usage": Usage(_count(usage, "input_tokens"), read, written, output),
        "cache_write_1h_tokens": min(_count(usage, "cache_creation", "ephemeral_1h_input_tokens"), written),
        "web_searches": _count(usage, "server_tool_use", "web_search_requests"),
    }


def billing_terms(usage: Any, stop_details: Any = None) -> dict[str, str]:
    """What an Anthropic reply says that changes its price, in the price list's words."""
    terms = {}
    if get(usage, "speed") == "fast":
        terms["speed"] = "fast"
    if get(usage, "service_tier") == "batch":
        terms["processing"] = "batch"
    if get(usage, "inference_geo") == "us":
        terms["inference_geo"] = "us"
    refused_outright = get(stop_details, "type") == "refusal" and not get(usage, "output_tokens")
    if refused_outright and get(stop_details, "category") in FREE_REFUSALS:
        terms["refusal"] = UNBILLED
    return terms

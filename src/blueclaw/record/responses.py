"""The response objects of the Anthropic and OpenAI SDKs, or the same as plain data."""

from typing import Any

from blueclaw.record.messages import Text
from blueclaw.record.usage import MOST_TOKENS, UNBILLED, Usage

STOP_REASONS = {
    "stop": "end_turn",
    "completed": "end_turn",
    "tool_calls": "tool_use",
    "tool_call": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "max_output_tokens": "max_tokens",
    "content_filter": "refusal",
}
FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")  # Anthropic's, when they come before any output


def get(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def counted(usage: Any) -> dict[str, Any]:
    """A `usage` as the fields of a call's end. OpenAI's prompt count includes the cache; Anthropic's does not."""

    def count(*path: str) -> int:
        return max(0, min(int(get(usage, *path) or 0), MOST_TOKENS))

    if not usage:
        return {}
    output = count("output_tokens") or count("completion_tokens")
    for prompt in ("prompt_tokens", "input_tokens"):
        details = f"{prompt}_details"
        if get(usage, details) is not None or (prompt == "prompt_tokens" and get(usage, prompt) is not None):
            written = count(details, "cache_write_tokens") or count(details, "cache_creation_tokens")
            read = count(details, "cached_tokens")
            # Gemini and xAI bill thinking as output, but count it only in the total. Some gateways add the cache there.
            if (unlisted := count("total_tokens") - count(prompt) - output) > 0 and unlisted != read + written:
                output += unlisted
            return {
                "usage": Usage.from_inclusive(count(prompt), read, written, output),
                "cache_write_1h_tokens": count(details, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
            }
    return {
        "usage": Usage(
            count("input_tokens"), count("cache_read_input_tokens"), count("cache_creation_input_tokens"), output
        ),
        "cache_write_1h_tokens": count("cache_creation", "ephemeral_1h_input_tokens"),
        "web_searches": count("server_tool_use", "web_search_requests"),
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


def described(response: Any) -> dict[str, Any]:
    """The fields of a call's end that a whole response gives."""
    if choices := get(response, "choices"):
        texts, stop = [get(choices[0], "message", "content")], get(choices[0], "finish_reason")
    elif (output := get(response, "output")) is not None:
        texts = [
            get(part, "text") for item in output if get(item, "type") == "message" for part in get(item, "content")
        ]
        calls_tool = any(get(item, "type") == "function_call" for item in output)
        stop = get(response, "incomplete_details", "reason") or ("tool_use" if calls_tool else get(response, "status"))
    else:
        texts, stop = [get(block, "text") for block in get(response, "content") or ()], get(response, "stop_reason")
    variant = billing_terms(get(response, "usage"), get(response, "stop_details"))
    if (tier := get(response, "service_tier")) not in (None, "standard", "default"):
        variant["service_tier"] = str(tier)
    return {
        "model_id": str(model) if (model := get(response, "model")) else None,
        "reply": tuple(Text(text) for text in texts if text and isinstance(text, str)),
        "stop_reason": STOP_REASONS.get(stop, str(stop)) if stop else None,
        "variant": variant,
        **counted(get(response, "usage")),
    }

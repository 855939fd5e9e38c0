"""Finds a model call's token counts, under whichever names its instrumentation gives them."""

from typing import Any

from blueclaw.providers.responses import get, token_count, usage_with_cache_included
from blueclaw.record.messages import Json
from blueclaw.sources.common import parsed
from blueclaw.sources.messages import first

PROMPT = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
    "ai.usage.tokens",
)
OUTPUT = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
TOTAL = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total", "ai.usage.totalTokens")
CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.input_tokens.cached",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
)
CACHE_WRITE = (
    *(f"gen_ai.usage.cache_{verb}{gap}input_tokens" for verb in ("creation", "write") for gap in "._"),
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
CACHE_WRITE_1H = ("blueclaw.cache_write_1h_tokens", "anthropic.usage.cache_creation.ephemeral_1h_input_tokens")


def has_counts(attributes: Json) -> bool:
    """Tell whether a span states any tokens."""
    return first(attributes, *PROMPT, *OUTPUT) is not None


def counts_of(attributes: Json, is_embedding: bool = False) -> dict[str, Any]:
    """Return fields of `CallEnded`. There are none if all counts are 0, and `usage` is None if one cannot be true."""
    stated_prompt, stated_output = first(attributes, *PROMPT), first(attributes, *OUTPUT)
    try:
        prompt, output = token_count(stated_prompt), token_count(stated_output)
        total = token_count(first(attributes, *TOTAL))
        raw_read, raw_written, raw_for_an_hour = _cache_in_raw_reply(attributes)
        read = token_count(first(attributes, *CACHE_READ)) or token_count(raw_read)
        written = token_count(first(attributes, *CACHE_WRITE)) or token_count(raw_written)
        for_an_hour = token_count(first(attributes, *CACHE_WRITE_1H)) or token_count(raw_for_an_hour)
    except ValueError:
        return {"usage": None}
    if not prompt + output + read + written:
        return {}
    if read + written > prompt or _is_known_to_leave_out_the_cache(attributes):  # against the convention
        prompt += read + written
    has_output = is_embedding or stated_output is not None or total
    return {
        "usage": usage_with_cache_included(prompt, read, written, output, total),
        "usage_partial": stated_prompt is None or not has_output,
        "cache_write_1h_tokens": min(for_an_hour, written),
    }


def _is_known_to_leave_out_the_cache(attributes: Json) -> bool:
    """Before version 6, the Vercel AI SDK passed Anthropic's counts on as they came."""
    provider = str(attributes.get("ai.model.provider"))
    is_old = "ai.usage.inputTokenDetails.noCacheTokens" not in attributes
    return is_old and ("anthropic" in provider or "bedrock" in provider)


def _cache_in_raw_reply(attributes: Json) -> tuple[Any, Any, Any]:
    """The tokens read, written, and written for an hour, which Vercel and LangSmith may give only inside JSON."""
    if metadata := parsed(attributes.get("ai.response.providerMetadata")):
        anthropic = get(metadata, "anthropic")
        read = get(anthropic, "usage", "cache_read_input_tokens") or get(anthropic, "cacheReadInputTokens")
        written = get(anthropic, "cacheCreationInputTokens") or get(
            metadata, "bedrock", "usage", "cacheWriteInputTokens"
        )
        for_an_hour = get(anthropic, "usage", "cache_creation", "ephemeral_1h_input_tokens")
        return read or get(metadata, "openai", "cachedPromptTokens"), written, for_an_hour
    match parsed(attributes.get("gen_ai.completion")):
        case {"generations": [[{"message": {"kwargs": {"usage_metadata": {"input_token_details": dict(cache)}}}}]]}:
            by_time = token_count(cache.get("ephemeral_5m_input_tokens")), cache.get("ephemeral_1h_input_tokens")
            written = cache.get("cache_creation") or by_time[0] + token_count(by_time[1])
            return cache.get("cache_read"), written, by_time[1]
    return None, None, None

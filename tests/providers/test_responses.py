import pytest

from blueclaw.providers.responses import counted
from blueclaw.record.usage import Usage

ANTHROPIC = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 5}
CHAT = {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}
RESPONSES = {"input_tokens": 30.0, "output_tokens": "5", "input_tokens_details": {"cached_tokens": 20}}


@pytest.mark.parametrize("usage", [ANTHROPIC, CHAT, RESPONSES])
def test_a_count_that_cannot_be_true_makes_the_usage_unknown(usage):
    assert counted(usage)["usage"] == Usage(10, 20, 0, 5)
    for name in (name for name in usage if name.endswith("_tokens")):
        for odd in (-1, float("nan"), float("inf"), 10.5, 2**64 - 1, 10**400, True, "many", [1]):
            assert counted(usage | {name: odd}) == {"usage": None}


def test_missing_counts_are_unknown_or_a_lower_bound():
    for usage in (None, {}, {"total_tokens": 9}, {"prompt_tokens": 0, "completion_tokens": 0}):
        assert counted(usage) == {"usage": None}
    assert counted({"input_tokens": 10, "output_tokens": None})["usage_partial"]
    assert "usage_partial" not in counted({"prompt_tokens": 10, "total_tokens": 10})  # an embedding


def test_thinking_that_only_the_total_has_is_output():
    assert counted(CHAT | {"total_tokens": 135})["usage"].output_tokens == 105
    assert counted(CHAT | {"total_tokens": 55})["usage"].output_tokens == 5

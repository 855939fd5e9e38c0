"""`vars`: makes several cases of one, by filling its `{{name}}` placeholders."""

import math
import re
from itertools import product
from typing import Any

import msgspec

PLACEHOLDER = re.compile(r"\{\{ *([\w-]+) *\}\}")
MOST_COMBINATIONS = 1000


def combinations(rows: list[dict[str, list[str]]], case: object, is_shared: bool) -> list[dict[str, str]]:
    """Every choice of one value a name, within each row. Names that cases share count only for those that use them."""
    if not rows:
        return [{}]
    used = names_in(case)
    for name in {name for row in rows for name in row} & used:
        if not all(row.get(name) for row in rows):
            raise ValueError(f"{name} lacks a value")
    if not is_shared and (unused := [name for row in rows for name in row if name not in used]):
        raise ValueError(f"the case has no {{{{{unused[0]}}}}} to fill")
    rows = [{name: values for name, values in row.items() if name in used} for row in rows]
    if sum(math.prod(map(len, row.values())) for row in rows) > MOST_COMBINATIONS:
        raise ValueError(f"these make more than the limit of {MOST_COMBINATIONS:,} cases")
    chosen = (tuple(zip(row, values, strict=True)) for row in rows for values in product(*row.values()))
    return [dict(pairs) for pairs in dict.fromkeys(chosen)]


def names_in(data: object) -> set[str]:
    """The names of the placeholders anywhere in a text or a case."""
    return set(PLACEHOLDER.findall(msgspec.json.encode(data).decode()))


def filled(data: Any, values: dict[str, str]) -> Any:
    """Plain data with these placeholders filled. Any other stays, since it may be a template's own."""
    if isinstance(data, dict):
        return {filled(key, values): filled(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [filled(item, values) for item in data]
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), data) if isinstance(data, str) else data

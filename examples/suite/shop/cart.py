"""A shopping cart. Prices are in cents."""


def total(items: list[tuple[int, int]]) -> int:
    """Each item is a price and a quantity."""
    return sum(price for price, _quantity in items)


def discounted(cents: int, percent: int) -> int:
    return cents - cents * percent // 100

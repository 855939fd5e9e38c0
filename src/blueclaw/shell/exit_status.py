"""Finds the exit status that any program's shell tool tells in words."""

import re

TOLD_STATUS = r"""(?im)\b(?:exit|return)[_ ]?(?:code|status)["']?[:= ]+(-?\d{1,3})\W{0,3}(?:$|,)"""


def told_exit_code(result: str | None) -> int | None:
    """Return the last that is at either end of a tool's result."""
    told = re.findall(TOLD_STATUS, f"{result[:100]}\n{result[-100:]}") if result else []
    return int(told[-1]) if told else None

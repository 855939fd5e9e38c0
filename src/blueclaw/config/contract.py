"""The contract of the folder that a command runs in."""

from pathlib import Path

from blueclaw.checks.terms import Contract
from blueclaw.config.paths import CONFIG_FILE

__all__ = ["Contract", "contract_here"]


def contract_here() -> Contract:
    if not Path(CONFIG_FILE).exists():
        return Contract()
    from blueclaw.config.settings import read_config

    return read_config(Path.cwd().resolve()).contract

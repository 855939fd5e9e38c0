"""The contract of the folder that a command runs in."""

from blueclaw.checks.terms import Contract
from blueclaw.config.location import has_config


def contract_here() -> Contract:
    """The contract in the config that applies here, or the default one."""
    if not has_config():
        return Contract()
    from blueclaw.config.settings import read_config

    return read_config().contract

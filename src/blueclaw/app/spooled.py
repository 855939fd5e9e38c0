"""Takes in the runs that a program recorded through the SDK, and did not live to write to the store."""

from contextlib import suppress

from blueclaw.errors import BlueclawError
from blueclaw.store.sqlite import Sqlite
from blueclaw.store.store import Store


def take_spooled_runs(store: Store) -> None:
    """Empty the spool of this machine's own store. If the store cannot be written, the runs stay there."""
    if store.home and isinstance(store.db, Sqlite) and any(store.home.glob("spool/*/*.gz")):
        from blueclaw.sdk.sinks import take_spooled

        with suppress(BlueclawError, OSError):
            take_spooled(store)

from blueclaw.app.spooled import take_spooled_runs


def store_of(world):
    """The store as a command finds it."""
    take_spooled_runs(store := world.store())
    return store

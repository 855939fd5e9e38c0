"""How long to leave something alone after it has failed."""

import time

LONGEST_SECONDS = 60


class BackOff:
    """A pause of one second after a first failure, which doubles with each further one, up to a minute."""

    def __init__(self) -> None:
        self.problem: str | None = None  # of the latest try
        self._pause = self._until = 0.0

    @property
    def seconds_left(self) -> float:
        """How long until the next try."""
        return max(0.0, self._until - time.monotonic())

    def failed(self, problem: str, at_least: float = 0) -> None:
        """Start the next pause. `at_least` is what the other side asked for."""
        self.problem, self._pause = problem, min(max(1, 2 * self._pause, at_least), LONGEST_SECONDS)
        self._until = time.monotonic() + self._pause

    def succeeded(self) -> None:
        """Forget the failures."""
        self.problem, self._pause, self._until = None, 0, 0

"""One back-off for all workers, and a number of requests at once that adapts to the server."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 60.0


class Pace:
    """It starts with one request, so that a bad key or setting is met only once."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.allowed = 1.0
        self.ever_succeeded = False
        self.failures = 0  # in a row; those of requests that were in flight together count as one
        self._running = 0
        self.round = 0
        self._paused_until = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, stopped: Callable[[], object]) -> Iterator[int]:
        """Wait until a request may go, or the run is stopped. Gives the round that it goes in."""
        with self._changed:
            while not stopped():
                pause = self._paused_until - time.monotonic()
                if pause <= 0 and self._running < int(self.allowed):
                    break
                self._changed.wait(min(pause, 0.5) if pause > 0 else 0.5)
            self._running += 1
            began = self.round
        try:
            yield began
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify(2)

    def succeeded(self) -> None:
        with self._changed:
            # It doubles each round until the server first objects, and then grows by one a round.
            step = 1 / self.allowed if self.round else 1
            self.allowed = min(self.allowed + step, self._most)
            self.ever_succeeded, self.failures = True, 0

    def failed(self, began: int | None, overloaded: bool, retry_after: float | None) -> None:
        with self._changed:
            pause = retry_after or 0.0
            if began == self.round:
                self.round += 1
                self.failures += 1
                self.allowed = max(self.allowed / 2, 1) if overloaded else self.allowed
                # A lone fault is retried at once, unless the server is asking for less.
                if self.failures > 1 or (overloaded and retry_after is None):
                    pause = max(pause, min(FIRST_PAUSE * 2 ** (self.failures - 1), LONGEST_PAUSE))
            self._paused_until = max(self._paused_until, time.monotonic() + pause)

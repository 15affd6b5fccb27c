"""Lets threads take turns at a model."""

import threading


class FairLock:
    """A lock that its holder cannot take straight back from a thread that is waiting."""

    def __init__(self) -> None:
        self._queue = threading.Lock()
        self._held = threading.Lock()

    def __enter__(self) -> None:
        with self._queue:
            self._held.acquire()

    def __exit__(self, *exception: object) -> None:
        self._held.release()

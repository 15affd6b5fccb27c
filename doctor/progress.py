"""Progress of slow work: drawn on standard error, and readable by a page that waits for it."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn

SECONDS_BETWEEN_LOG_LINES = 30.0


def is_first_process() -> bool:
    """False for the others that torchrun starts, which neither speak nor write."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


console = Console(
    stderr=True, highlight=False, markup=False, soft_wrap=True, quiet=not is_first_process()
)
_running: list["Task"] = []


def say(message: str) -> None:
    """Tell the user something, away from the data on standard output."""
    console.print(message)


class Task:
    """One piece of slow work. In a log, its bar becomes a line every half minute."""

    def __init__(self, title: str, total: int | None, in_bytes: bool) -> None:
        self.title = title
        self.in_bytes = in_bytes
        self.note = ""
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            console=console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),  # so that data printed there goes above the bar
            speed_estimate_period=600,
            disable=not console.is_terminal,
        )
        self._id = self.bar.add_task(title, total=total)
        self._logged_at = time.monotonic()
        self._lock = threading.Lock()

    def update(self, done: int, total: int | None = None, note: str = "") -> None:
        self.note = note or self.note
        self.bar.update(self._id, completed=done, total=total)
        self._show()

    def advance(self) -> None:
        self.bar.advance(self._id)
        self._show()

    def __str__(self) -> str:
        state = self.bar.tasks[0]
        if state.total is None:
            return self.title
        amount = decimal if self.in_bytes else "{:,}".format
        parts = [f"{self.title}: {amount(int(state.completed))} of {amount(int(state.total))}"]
        if state.time_remaining:
            parts.append(f"{timedelta(seconds=state.time_remaining)} left")
        return ", ".join(filter(None, [*parts, self.note]))

    def _show(self) -> None:
        self.bar.update(self._id, description=str(self))
        with self._lock:
            due = time.monotonic() - self._logged_at >= SECONDS_BETWEEN_LOG_LINES
            if due and not console.is_terminal:
                self._logged_at = time.monotonic()
                say(str(self))


@contextmanager
def task(title: str, total: int | None = None, in_bytes: bool = False) -> Iterator[Task]:
    work = Task(title, total, in_bytes)
    _running.append(work)
    try:
        with work.bar:
            yield work
    finally:
        _running.remove(work)


def current() -> str:
    """What is going on now, in one line; empty when nothing is."""
    return "".join(map(str, _running[-1:]))

"""Clocks, memory, and the dialogues to time."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import psutil

from doctor.dialogue import Dialogue
from doctor.examples import Example

LONG_TURNS = 39  # the user's twentieth message


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def show(name: str, value: float, unit: str, note: str = "") -> None:
    print(f"{name:<58}{value:>9.3f} {unit:<7}{note}", flush=True)


@contextmanager
def peak_memory(name: str) -> Iterator[None]:
    """Show the most resident memory that the `doctor` processes started inside held together."""
    done = Event()

    def watch() -> int:
        peak = 0
        while not done.wait(0.1):
            with suppress(psutil.Error):
                ours = [p for p in psutil.Process().children(True) if "doctor" in str(p.cmdline())]
                peak = max(peak, sum(process.memory_info().rss for process in ours))
        return peak

    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    show(name, peak.result() / 1e9, "GB")


def long_dialogues(examples: Sequence[Example], count: int) -> list[Dialogue]:
    """Chats of twenty user turns, made by stringing dialogues together."""
    spare = iter(examples)
    dialogues = []
    for _ in range(count):
        turns: tuple[str, ...] = ()
        while len(turns) <= LONG_TURNS:
            example = next(spare)
            turns += (*example.context, example.given_reply)
        dialogues.append(Dialogue(turns[-LONG_TURNS - 1 : -1]))
    return dialogues


def previous_turn(dialogue: Dialogue) -> Dialogue:
    return Dialogue(dialogue.turns[:-2])

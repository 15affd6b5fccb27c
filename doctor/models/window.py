"""Fits a dialogue into a token budget by dropping its oldest turns."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

from doctor.dialogue import Dialogue
from doctor.errors import DoctorError

# Old turns leave in blocks, so that a long chat's prompt keeps its start, and with it the cache.
TURNS_DROPPED_TOGETHER = 16
# Text this many times longer than the token budget cannot fit, and is not worth tokenising.
MOST_CHARACTERS_A_TOKEN = 16


class TooLongError(DoctorError):
    def __init__(self, last_turn: str, budget: int) -> None:
        super().__init__(
            "The last message and the system prompt are too long: together they may have "
            f"{budget:,} tokens, about {budget * 3 // 4:,} words."
        )
        self.last_turn = last_turn


def fit(dialogue: Dialogue, budget: int, encode: Callable[[Dialogue], list[int]]) -> list[int]:
    """The encoding of the latest turns. The system prompt and the last turn are never cut."""
    turns = dialogue.turns
    last = len(turns) - 1

    def tokens_from(start: int) -> list[int]:
        return encode(replace(dialogue, turns=turns[start:]))

    room = budget * MOST_CHARACTERS_A_TOKEN - len(dialogue.system)
    earliest = len(turns)
    while earliest > 0 and (room := room - len(turns[earliest - 1]) - 1) >= 0:
        earliest -= 1
    if earliest == 0 and len(whole := tokens_from(0)) <= budget:
        return whole

    starts = range(earliest + (last - earliest) % 2, len(turns), 2)  # the user's turns
    fitting = bisect_left(starts, True, key=lambda start: len(tokens_from(start)) <= budget)
    if fitting == len(starts):
        raise TooLongError(turns[-1], max(budget, 0))
    start = starts[fitting]
    extra = (last % 2 - start) % TURNS_DROPPED_TOGETHER
    return tokens_from(start + extra if extra <= (last - start) // 3 else start)


def latest_turns(dialogue: Dialogue, characters: int) -> Dialogue:
    """The last turn, and as many before it as fit, for a model whose tokenizer is not at hand."""
    sizes = accumulate(map(len, reversed(dialogue.turns)))
    count = sum(size <= characters for size in sizes)
    return replace(dialogue, turns=dialogue.turns[-max(count, 1) :])

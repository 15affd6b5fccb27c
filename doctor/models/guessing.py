"""Guesses the next tokens from n-grams: those of typical outputs, and those of the text so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

CONTEXTS = (8, 4, 2, 1)
LONGEST_GUESS = 11
# How often what followed the last n tokens earlier in the same text follows them again.
CHANCE_OF_REPEAT = {4: 0.7, 3: 0.6, 2: 0.45, 1: 0.25}


class Phrases:
    """What typically follows some tokens, on each line of an output: a line has its own habits."""

    def __init__(self, outputs: Iterable[Sequence[int]] = (), newline: int = -1) -> None:
        self.newline = newline
        counts: Counter[tuple[int, ...]] = Counter()
        for output in outputs:
            text = [newline, *output]
            lines = list(accumulate(token == newline for token in text))
            for n in CONTEXTS:
                counts.update(zip(lines[n - 1 :], *(text[i:] for i in range(n + 1)), strict=False))
        seen: defaultdict[tuple[int, ...], dict[int, int]] = defaultdict(dict)
        for phrase, count in counts.items():
            if count > 1 or len(phrase) <= 4:  # long phrases that came once are many, and no help
                seen[phrase[:-1]][phrase[-1]] = count
        # By (line, *context): the likeliest tokens' chances, and the chance of an unseen token.
        self.next = {key: _chances(found) for key, found in seen.items() if sum(found.values()) > 1}


def _chances(followers: dict[int, int]) -> tuple[list[tuple[int, float]], float]:
    unseen = len(followers) + 1  # Witten and Bell's estimate
    total = sum(followers.values()) + unseen
    best = sorted(followers, key=followers.__getitem__, reverse=True)[:3]
    return [(token, followers[token] / total) for token in best], unseen / total


class Guesser:
    """Guesses for one growing text, whose output begins at `start`."""

    def __init__(self, phrases: Phrases | None, start: int) -> None:
        self._phrases = phrases or Phrases()
        self._start = start
        self._followed: dict[tuple[int, ...], int] = {}
        self._learnt = 1

    def guess(self, text: list[int]) -> Iterator[tuple[int, float]]:
        """The likeliest next tokens, each with the chance that all up to it are right."""
        for end in range(self._learnt, len(text)):
            for n in CHANCE_OF_REPEAT:
                self._followed[tuple(text[max(end - n, 0) : end])] = text[end]
        self._learnt = len(text)

        recent = text[-max(CONTEXTS) :]
        line = 1 + text[self._start :].count(self._phrases.newline)
        chance = 1.0
        for _ in range(LONGEST_GUESS):
            if not (chances := self._chances(line, recent)):
                return
            token = max(chances, key=chances.__getitem__)
            chance *= chances[token]
            yield token, chance
            recent.append(token)
            line += token == self._phrases.newline

    def _chances(self, line: int, recent: list[int]) -> dict[int, float]:
        """Longer contexts speak first, and leave to shorter ones what they are unsure of."""
        chances: defaultdict[int, float] = defaultdict(float)
        left, repeated = 1.0, False
        for n in range(max(CONTEXTS), 0, -1):
            context = tuple(recent[-n:])
            likeliest, unseen = self._phrases.next.get((line, *context), ((), 1.0))
            for token, chance in likeliest:
                chances[token] += left * chance
            left *= unseen
            if not repeated and n in CHANCE_OF_REPEAT and context in self._followed:
                chances[self._followed[context]] += left * CHANCE_OF_REPEAT[n]
                left, repeated = left * (1 - CHANCE_OF_REPEAT[n]), True
        return chances

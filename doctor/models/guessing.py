"""Guesses the next tokens from n-grams of the text so far and of texts like it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

LONGEST_CONTEXT = 4
LONGEST_GUESS = 12


class Phrases:
    """Counts of what followed each run of up to four tokens."""

    def __init__(self, texts: Iterable[Sequence[int]] = ()) -> None:
        self.followers: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        for text in texts:
            self.learn(text)

    def learn(self, text: Sequence[int], start: int = 0) -> None:
        for end in range(start, len(text)):
            for length in range(1, min(LONGEST_CONTEXT, end) + 1):
                self.followers[tuple(text[end - length : end])][text[end]] += 1


class Guesser:
    """Guesses for one growing text."""

    def __init__(self, phrases: Phrases | None) -> None:
        self._known = phrases or Phrases()
        self._own = Phrases()
        self._learnt = 0

    def guess(self, text: Sequence[int]) -> Iterator[tuple[int, float]]:
        """The likeliest next tokens, each with the chance that all up to it are right."""
        self._own.learn(text, self._learnt)
        self._learnt = len(text)
        context = tuple(text[-LONGEST_CONTEXT:])
        chance = 1.0
        for _ in range(LONGEST_GUESS):
            chances = self._chances(context)
            if not chances:
                return
            token = max(chances, key=chances.__getitem__)
            chance *= chances[token]
            yield token, chance
            context = (*context, token)[-LONGEST_CONTEXT:]

    def _chances(self, context: tuple[int, ...]) -> dict[int, float]:
        chances: defaultdict[int, float] = defaultdict(float)
        left = 1.0
        for start in range(len(context)):
            for phrases in (self._known, self._own):
                if followers := phrases.followers.get(context[start:]):
                    total = followers.total() + 2
                    for token, count in followers.most_common(3):
                        chances[token] += left * count / total
                    left *= 2 / total
        return chances

"""The leak check. The teacher saw the reply, and the helpfulness score rewards copying it."""

from doctor.rationale import Rationale
from donut.words import content_words, words

WORDS_IN_A_ROW = 5
SHORTEST_WHOLE_REPLY = 3
# A rewording keeps the reply's own words: those that the history does not have.
SHARE_OF_NEW_WORDS, FEWEST_NEW_WORDS = 0.8, 4


class Leaks:
    """Finds what only the reply could have told a rationale, for any number of them."""

    def __init__(self, history: str, reply: str) -> None:
        said = words(reply)
        self._size = max(min(WORDS_IN_A_ROW, len(said)), SHORTEST_WHOLE_REPLY)
        phrases = self._phrases(said) - self._phrases(words(history))
        self._phrases_of_reply = {p for p in phrases if content_words(" ".join(p))}
        self._new_words = content_words(reply) - content_words(history)

    def found_in(self, rationale: Rationale) -> bool:
        used = words(rationale.text)
        copied = len(self._new_words.intersection(used))
        reworded = copied >= max(FEWEST_NEW_WORDS, SHARE_OF_NEW_WORDS * len(self._new_words))
        return reworded or not self._phrases_of_reply.isdisjoint(self._phrases(used))

    def _phrases(self, text: list[str]) -> set[tuple[str, ...]]:
        return set(zip(*(text[start:] for start in range(self._size)), strict=False))

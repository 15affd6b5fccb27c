"""Recognises a dialogue that was seen before, or that stands in a validation or test split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from doctor.examples import letters

# Shorter turns, such as thanks and greetings, are shared by unrelated dialogues.
TELLING_LETTERS = 20


def fingerprint(*texts: str) -> int:
    """The same for texts that differ only in case, spaces and punctuation."""
    kept = "\n".join(letters(text) or text for text in texts)
    digest = hashlib.blake2b(kept.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class HeldOut:
    """Holds a dialogue if one of its own is the same, a start of it, or has half its turns."""

    def __init__(self) -> None:
        self._wholes: set[int] = set()
        self._starts: set[int] = set()
        self._telling: list[int] = []
        self._said_in: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, turns: Sequence[str], exactly: bool = False) -> None:
        """`exactly` takes far less memory, but then only its copies and sequels are found."""
        starts, telling = _features(turns)
        self._wholes.update(starts[-1:])
        if not exactly:
            self._starts.update(starts)
            for turn in telling:
                self._said_in[turn].append(len(self._telling))
            self._telling.append(len(telling))

    def __contains__(self, turns: Sequence[str]) -> bool:
        if not self._wholes:
            return False
        starts, telling = _features(turns)
        if self._starts.intersection(starts[-1:]) or self._wholes.intersection(starts):
            return True
        shared = Counter(other for turn in telling for other in self._said_in.get(turn, ()))
        return any(
            count >= 2 and 2 * count >= min(len(telling), self._telling[other])
            for other, count in shared.items()
        )


def _features(turns: Sequence[str]) -> tuple[list[int], set[str]]:
    """A hash of each start of two turns or more, and the turns that are long enough to tell."""
    texts = list(map(letters, turns))
    starts, running = [], 0
    for text in texts:
        starts.append(running := hash((running, text)))
    return starts[1:], {text for text in texts if len(text) >= TELLING_LETTERS}

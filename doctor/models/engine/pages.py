"""Keeps track of which tokens lie in which cache pages, so that no prefix is read twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from doctor.models.decoding import common_length

# Each turn of a chat leaves a slot behind. Forgetting old ones keeps its memory small.
MOST_CLOSED = 16


@dataclass(eq=False)
class Slot:
    """The tokens of one sequence that are in the cache. Full pages may be shared with others."""

    tokens: list[int] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)


class Pages:
    """Closed slots stay as long as there is room, for later prompts that begin as they do."""

    def __init__(self, count: int, size: int, copy: Callable[[int, int], None]) -> None:
        self.count = count
        self.size = size
        self._copy = copy
        self._open: list[Slot] = []
        self._closed: list[Slot] = []  # oldest first

    def open(self, tokens: Sequence[int], spare: int = 0) -> Slot | None:
        """A slot with room for `tokens` that holds all of them that are cached, bar the last.

        None if that would leave the open slots fewer than `spare` pages to grow into.
        """
        matches = [(common_length(s.tokens, tokens[:-1]), s) for s in self._closed + self._open]
        known, donor = max(matches, key=lambda match: match[0], default=(0, Slot()))
        whole, rest = divmod(known, self.size)
        slot = Slot(list(tokens[:known]), donor.pages[:whole])
        needed = -(-len(tokens) // self.size) - whole
        if len(self._unused([*self._open, slot])) < needed + spare:
            return None
        self._open.append(slot)
        self.grow(slot, len(tokens))
        if rest:  # sound even if the donor was just evicted, since nothing has been written yet
            self._copy(donor.pages[whole], slot.pages[whole])
        return slot

    def grow(self, slot: Slot, length: int) -> bool:
        """Make room for `length` tokens in an open slot; False if the open ones fill the cache."""
        needed = -(-length // self.size) - len(slot.pages)
        if needed <= 0:
            return True
        while len(free := self._unused(self._open + self._closed)) < needed:
            if not self._closed:
                return False
            del self._closed[0]
        slot.pages += free[:needed]
        return True

    def close(self, slot: Slot) -> None:
        self._open.remove(slot)
        del slot.pages[-(-len(slot.tokens) // self.size) :]
        self._closed = [s for s in self._closed if slot.tokens[: len(s.tokens)] != s.tokens]
        self._closed = [*self._closed, slot][-MOST_CLOSED:]

    def forget(self) -> None:
        self._closed = []

    def _unused(self, slots: list[Slot]) -> list[int]:
        return sorted(set(range(self.count)).difference(*(slot.pages for slot in slots)))

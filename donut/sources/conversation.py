"""A whole dialogue as a source holds it, and the examples that it gives."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from doctor.examples import Example

# Each example repeats its history, so without a bound a long log would grow with its square.
MOST_CONTEXT_TURNS = 64
USERS = {"user", "human"}
ASSISTANTS = {"assistant", "gpt", "chatgpt", "bot", "model"}


@dataclass(frozen=True)
class Skipped:
    """A dialogue that gives no example. Its turns still count when overlap is looked for."""

    reason: str
    turns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conversation:
    """Alternating turns. `targets` are the indices of those that count as replies."""

    source: str
    split: str | None  # if the source says
    name: str
    turns: tuple[str, ...]
    targets: Sequence[int]
    fields: Mapping[str, Any] = field(default_factory=dict)

    def id(self, turn: int) -> str:
        return f"{self.source}/{self.split or 'train'}/{self.name}/{turn}"

    def examples(self) -> Iterator[Example]:
        for turn in self.targets:
            context = self.turns[max(turn - MOST_CONTEXT_TURNS, 0) : turn]
            own = {"id": self.id(turn), "context": context, "reply": self.turns[turn]}
            yield Example.parse(own | dict(self.fields) | own, self.id(turn))


def conversation(
    source: str,
    split: str | None,
    name: str,
    spoken: Iterable[tuple[str, str]],
    fields: Mapping[str, Any] | None = None,
) -> Conversation | Skipped:
    """From (speaker, words) pairs. Consecutive turns of one speaker become one."""
    said = [(label(who).casefold(), text.replace("\u00a0", " ").strip()) for who, text in spoken]
    runs = groupby(((who, text) for who, text in said if text), key=lambda turn: turn[0])
    joined = [(who, " ".join(text for _, text in run)) for who, run in runs]
    speakers = {who for who, _ in joined}
    turns = tuple(text for _, text in joined)
    if len(speakers) != 2:
        return Skipped(
            f"{'three or more' if len(speakers) > 2 else 'fewer than two'} speakers", turns
        )
    targets = range(1, len(joined))
    if speakers & USERS and speakers & ASSISTANTS:  # the user is always Person A
        targets = range(1 if joined[0][0] in USERS else 2, len(joined), 2)
    if not targets:
        return Skipped("no reply to the user")
    return Conversation(source, split, name.replace("/", "-"), turns, targets, fields or {})


def label(text: str) -> str:
    """A speaker's or dialogue's name, the same however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".:")


def alternating(turns: Iterable[str]) -> list[tuple[str, str]]:
    """Speakers for turns that name none."""
    return [("AB"[index % 2], turn) for index, turn in enumerate(turns)]

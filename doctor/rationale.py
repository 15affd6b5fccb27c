"""A rationale: a chain of question-answer hops, each typed by a commonsense relation."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

# Whether a relation is about the actor (x) or the other person (o) is drawn loosely in the
# training data, so both sides share one plain word.
RELATIONS = {
    "xIntent": "Intent",
    "xNeed": "Need",
    "xReact": "Feeling",
    "xWant": "Want",
    "xAttr": "Trait",
    "oEffect": "Effect",
    "oReact": "Feeling",
    "oWant": "Want",
    "isAfter": "Background",
    "isBefore": "What comes next",
    "Causes": "Cause and effect",
}
HOPS = 3  # the number that the paper's raters liked best
MAX_HOPS = 5
PERSON = re.compile(r"\b[Pp]erson ([AB])\b")


@dataclass(frozen=True)
class Hop:
    """One step of reasoning. The question and the answer are each one line of text."""

    relation: str
    question: str
    answer: str

    def __post_init__(self) -> None:
        if self.relation not in RELATIONS:
            raise ValueError(f"unknown relation {self.relation!r}; use {', '.join(RELATIONS)}")
        for name in ("question", "answer"):
            object.__setattr__(self, name, " ".join(getattr(self, name).split()))

    def edited(self, edit: Callable[[str], str]) -> "Hop":
        return Hop(self.relation, edit(self.question), edit(self.answer))

    def swapped(self) -> "Hop":
        """With Person A and Person B in each other's places."""
        other = {"A": "Person B", "B": "Person A"}
        return self.edited(lambda text: PERSON.sub(lambda name: other[name[1]], text))

    @property
    def label(self) -> str:
        """The relation in plain words."""
        return RELATIONS[self.relation]


@dataclass(frozen=True)
class Rationale:
    """The hops that lead from a dialogue to its reply; none when the turn needs no reasoning."""

    hops: tuple[Hop, ...] = ()

    def __iter__(self) -> Iterator[Hop]:
        return iter(self.hops)

    def __len__(self) -> int:
        return len(self.hops)

    def __str__(self) -> str:
        parts = ((f"{hop.label}:", hop.question, hop.answer) for hop in self)
        return "\n".join(" ".join(filter(None, line)) for line in parts)

    @property
    def text(self) -> str:
        """The questions and answers on one line, with no relations."""
        return " ".join(f"{hop.question} {hop.answer}".strip() for hop in self)

    def swapped(self) -> "Rationale":
        return Rationale(tuple(hop.swapped() for hop in self))

    def answers(self) -> "Rationale":
        """The same hops without their questions."""
        return Rationale(tuple(replace(hop, question="") for hop in self))

    @classmethod
    def from_json(cls, hops: list[dict[str, str]]) -> "Rationale":
        return cls(tuple(Hop(**hop) for hop in hops))

    def to_json(self) -> list[dict[str, str]]:
        """The value of an example's `rationale` field."""
        return [dict(vars(hop)) for hop in self]

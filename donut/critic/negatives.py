"""Unsound versions of a sound rationale.

A counterfactual is often only generic, and a critic that saw nothing else would learn its style.
The other kinds keep the style, so that only the history gives them away.
"""

import random
import re
from collections.abc import Sequence
from enum import StrEnum

from doctor.examples import Example
from doctor.rationale import PERSON, Rationale
from donut.words import content_words

# Another dialogue's rationale is the most similar of this many, or it would teach little.
STRANGERS_COMPARED = 30


class Kind(StrEnum):
    COUNTERFACTUAL = "its counterfactual"
    CHANGED = "a copy with one fact changed"
    SWAPPED = "a copy with the speakers swapped in one hop"
    STRANGER = "another dialogue's"


def for_training(
    example: Example, pool: Sequence[Example], chance: random.Random
) -> list[Rationale]:
    """Two or three: more of the easy kinds would cost time and teach no more."""
    strangers = _strangers(example, pool, chance, STRANGERS_COMPARED)
    said = content_words(" ".join(example.context))
    nearest = max(strangers, key=lambda s: len(said & content_words(s.text)), default=None)
    easy = chance.choice([_swapped(example, chance), nearest, strangers and strangers[0]])
    changed = _changed(example) or _reworded(example, strangers, chance)
    found = (Rationale(example.counterfactual or ()), changed, easy or nearest)
    return [r for r in found if r and r != example.given_rationale]


def for_validation(
    example: Example, pool: Sequence[Example], chance: random.Random
) -> dict[Kind, Rationale]:
    found = {
        Kind.COUNTERFACTUAL: Rationale(example.counterfactual or ()),
        Kind.CHANGED: _changed(example),
        Kind.SWAPPED: _swapped(example, chance),
        Kind.STRANGER: next(iter(_strangers(example, pool, chance, STRANGERS_COMPARED)), None),
    }
    return {kind: r for kind, r in found.items() if r and r != example.given_rationale}


def _strangers(
    example: Example, pool: Sequence[Example], chance: random.Random, most: int
) -> list[Rationale]:
    drawn = chance.sample(pool, min(most, len(pool)))
    return [other.given_rationale for other in drawn if other.context[0] != example.context[0]]


def _changed(example: Example) -> Rationale | None:
    return example.changed_fact and _replaced(example.given_rationale, *example.changed_fact)


def _reworded(
    example: Example, strangers: Sequence[Rationale], chance: random.Random
) -> Rationale | None:
    """A noun that the rationale took from the history, replaced by one from elsewhere."""
    said = content_words(" ".join(example.context))
    own = sorted(_nouns(example.given_rationale) & said)
    foreign = sorted({noun for other in strangers[:3] for noun in _nouns(other)} - said)
    if not own or not foreign:
        return None
    return _replaced(example.given_rationale, chance.choice(own), chance.choice(foreign))


def _nouns(rationale: Rationale) -> set[str]:
    return set(re.findall(r"\b(?:the|a|an|[AB]'s) ([a-z]{3,})\b", rationale.text))


def _replaced(rationale: Rationale, old: str, new: str) -> Rationale:
    phrase = re.compile(rf"(?<!\w){re.escape(old)}(?!\w)")
    return Rationale(tuple(h.edited(lambda t: phrase.sub(lambda _: new, t)) for h in rationale))


def _swapped(example: Example, chance: random.Random) -> Rationale | None:
    """Never in the last hop, which is always about Person B, so that a swap there is plain."""
    hops = list(example.given_rationale)
    if not (naming := [i for i, hop in enumerate(hops[:-1]) if PERSON.search(hop.answer)]):
        return None
    index = chance.choice(naming)
    hops[index] = hops[index].swapped()
    return Rationale(tuple(hops))

"""The paper's text for a rationale, which prompted models and the published checkpoint write.

Subquestion 1: How does Person A feel after the shift? (xReact)
Subanswer 1: Person A is worn out.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from doctor.rationale import HOPS, RELATIONS, Hop, Rationale

NONE = "None"
_ANSWER = re.compile(r"Sub-?answer ?\d* ?:", re.IGNORECASE)
_QUESTION = re.compile(r"^.*Sub-?question ?\d* ?:", re.IGNORECASE)
_RELATION = re.compile(r"\((\w+)\)[ .?]*$")
_KNOWN = {name.casefold(): name for name in RELATIONS}


def write(rationale: Rationale) -> str:
    lines = (
        f"Subquestion {n}: {hop.question} ({hop.relation})\nSubanswer {n}: {hop.answer}"
        for n, hop in enumerate(rationale, 1)
    )
    return "\n".join(lines) or NONE


def parse(text: str, most_hops: int | None = HOPS) -> Rationale | None:
    """The first whole, distinct hops, amid whatever else; None if the text is no rationale."""
    hops: list[Hop] = []
    for tag, question, answer in tagged_hops(text):
        hop = Hop(_nearest(tag), question, answer)
        said = {line for earlier in hops for line in (earlier.question, earlier.answer)}
        if not {hop.question, hop.answer} & {"", *said}:
            hops.append(hop)
    if hops or re.match(rf"\W*{NONE}\b", text):
        return Rationale(tuple(hops[:most_hops]))
    return None


def tagged_hops(text: str) -> Iterator[tuple[str, str, str]]:
    """Each hop's relation, question and answer as they were written, sound or not."""
    pieces = _ANSWER.split(text.replace("**", ""))
    for number, (before, after) in enumerate(pairwise(pieces)):
        lines = before.strip().splitlines()[1 if number else 0 :]
        question = _QUESTION.sub("", lines[-1]).strip() if lines else ""
        tag = _RELATION.search(question)
        if tag or "?" in question:
            answer = after.strip().partition("\n")[0]
            yield tag[1] if tag else "", _RELATION.sub("", question), answer


def whole_lines(text: str) -> str:
    """A stream's text without the line that is still being written."""
    return text.rpartition("\n")[0]


def _nearest(relation: str) -> str:
    """Models invent relations. oNeed is xNeed's twin; xReason and the like explain a cause."""
    name = relation.casefold()
    twins = (name, f"x{name[1:]}", f"o{name[1:]}")
    return next((_KNOWN[twin] for twin in twins if twin in _KNOWN), "Causes")

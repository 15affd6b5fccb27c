"""An if-then triple of everyday knowledge, and the sentences that it is read and written as."""

import random
import re
from dataclasses import dataclass

from doctor.errors import DoctorError

# Each relation, as the words that lead from an event to an inference.
LEAD_INS = {
    "xAttr": "PersonX is seen as",
    "xReact": "As a result, PersonX feels",
    "xEffect": "As a result, PersonX",
    "xIntent": "PersonX does this in order",
    "xWant": "Afterwards, PersonX wants",
    "xNeed": "Before that, PersonX needs",
    "HinderedBy": "This cannot happen if",
}
PLACEHOLDERS = ("PersonX", "PersonY", "PersonZ")
# None of them is also an everyday word.
NAMES = (
    *("Alex", "Sam", "Jordan", "Taylor", "Casey", "Riley", "Morgan", "Jamie", "Avery", "Quinn"),
    *("Maria", "Omar", "Priya", "Leo", "Nina", "Ben", "Sara", "Ivan", "Emma", "Luis"),
)
MAX_CHARACTERS = 300


@dataclass(frozen=True)
class Triple:
    head: str
    relation: str
    tail: str

    @property
    def sentences(self) -> tuple[str, str]:
        return f"{self.head.rstrip('.')}.", f"{LEAD_INS[self.relation]} {self.tail.rstrip('.')}."


def stem(event: str, relation: str) -> str:
    """What an inference completes."""
    if relation not in LEAD_INS:
        raise DoctorError(f"Unknown relation {relation!r}; use {', '.join(LEAD_INS)}.")
    event = " ".join(event.split())
    if not 0 < len(event) <= MAX_CHARACTERS:
        raise DoctorError(f"An event has 1 to {MAX_CHARACTERS} characters, not {len(event):,}.")
    return f"{event.rstrip('.')}. {LEAD_INS[relation]}"


class Names:
    """First names for PersonX and the others, which models read far better. `text` decides them."""

    def __init__(self, text: str) -> None:
        free = [name for name in NAMES if name not in text]
        drawn = random.Random(text).sample(free, min(len(free), len(PLACEHOLDERS)))
        self._names = dict(zip(PLACEHOLDERS, drawn, strict=False))

    def put_in(self, text: str) -> str:
        return re.sub(r"\bPerson[XYZ]\b", lambda m: self._names.get(m[0], m[0]), text)

    def take_out(self, text: str) -> str:
        placeholders = {name: placeholder for placeholder, name in self._names.items()}
        return re.sub(r"\w+", lambda m: placeholders.get(m[0], m[0]), text)


def with_plain_persons(text: str) -> str:
    """Models and ATOMIC-2020 also write `person x` and `Person Y`."""
    return re.sub(r"(?i)\bperson ?([xyz])\b", lambda found: f"Person{found[1].upper()}", text)

"""A triple with all that is known of it, and the files that hold triples."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from doctor.errors import DoctorError, first_problem
from doctor.files import MAX_LINE_CHARACTERS, json_records, name_of, peek
from doctor.triples import LEAD_INS, MAX_CHARACTERS, Triple, with_plain_persons
from donut.sources.overlap import fingerprint

# ATOMIC-2020's other relations. Their rows are skipped, and any further relation is an error.
OTHER_RELATIONS = (
    *("oEffect", "oReact", "oWant", "isAfter", "isBefore", "isFilledBy", "xReason", "Causes"),
    *("HasSubEvent", "ObjectUse", "AtLocation", "CapableOf", "HasProperty", "MadeUpOf"),
    *("Desires", "NotDesires"),
)
SHORTEST_TAIL = 3
_RELATIONS = {name.casefold(): name for name in (*LEAD_INS, *OTHER_RELATIONS)}
_SPLITS = ("train",) * 8 + ("val", "test")


class Row(BaseModel):
    """A line of ATOMIC10x's JSON Lines. `valid` is a person's rating: above 0 is accepted."""

    model_config = ConfigDict(extra="allow", str_strip_whitespace=True)

    head: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    relation: str
    tail: str = Field(max_length=MAX_CHARACTERS)
    split: str = ""
    p_valid_model: float | None = None
    valid: float | None = None
    valid_by_model: float | None = None
    likelihood: float | None = None

    @property
    def triple(self) -> Triple:
        return Triple(self.head, self.relation, self.tail)

    @property
    def accepted(self) -> bool | None:
        """By a person if one has rated it, or else by a judge model."""
        rating = self.valid_by_model if self.valid is None else self.valid
        return None if rating is None else rating > 0

    def line(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), ensure_ascii=False)


def split_of(event: str) -> str:
    return _SPLITS[fingerprint(event) % len(_SPLITS)]


def read_rows(paths: Iterable[str], skipped: Counter[str]) -> Iterator[Row]:
    """From ATOMIC10x's JSON Lines or ATOMIC-2020's TSV. `skipped` counts what is left out."""
    seen: set[int] = set()
    for place, record in chain.from_iterable(map(_records, paths)):
        try:
            row = Row.model_validate(record)
        except ValidationError as error:
            raise DoctorError(f"{place} is not a triple: {first_problem(error)}.") from None
        if row.relation.casefold() not in _RELATIONS:
            known = ", ".join(LEAD_INS)
            raise DoctorError(f"{place} has the unknown relation {row.relation!r}; use {known}.")
        row.head, row.tail = with_plain_persons(row.head), with_plain_persons(row.tail)
        row.relation = _RELATIONS[row.relation.casefold()]
        row.split = {"validation": "val", "dev": "val"}.get(
            row.split, row.split or split_of(row.head)
        )
        if row.split not in _SPLITS:
            raise DoctorError(
                f"{place} has the unknown split {row.split!r}; use train, val or test."
            )
        if row.relation not in LEAD_INS:
            skipped["not one of the seven relations"] += 1
        elif len(row.tail) < SHORTEST_TAIL or row.tail.casefold().rstrip(".") == "none":
            skipped["no inference"] += 1
        elif (mark := fingerprint(row.head, row.relation, row.tail)) in seen:
            skipped["a duplicate"] += 1
        else:
            seen.add(mark)
            yield row


def _records(path: str) -> Iterator[tuple[str, Any]]:
    lines, is_json = peek(path)
    if is_json:
        yield from json_records(lines, name_of(path))
        return
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    for number, line in enumerate(lines, 1):
        place = f"{name_of(path)}, line {number}"
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"), [])]
        cells = cells if any(cells[3:]) else cells[:3]
        if not any(cells) or [cell.casefold() for cell in cells] == ["head", "relation", "tail"]:
            continue
        if len(cells) == 2 and " @@ " in cells[0]:  # its test set: `head @@ relation`, `tail| tail`
            head, _, relation = cells[0].rpartition(" @@ ")
            tails = cells[1].split("|")
        elif len(cells) == 3:
            head, relation, *tails = cells
        else:
            raise DoctorError(f"{place} is not a triple: head, relation and tail, between tabs.")
        yield from ((place, {"head": head, "relation": relation, "tail": tail}) for tail in tails)

"""Ratings of triples on the paper's scale. Each is on disk the moment that it is made."""

import heapq
import json
import os
from collections.abc import Callable, Iterable
from enum import StrEnum
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from doctor.errors import DoctorError, first_problem
from doctor.files import read_records
from doctor.triples import Triple
from donut.atomic.rows import Row
from donut.sources.overlap import fingerprint

FILE = "labels.jsonl"


class Rating(StrEnum):
    ALWAYS = "always/often"
    SOMETIMES = "sometimes/likely"
    NEVER = "far-fetched/never"
    INVALID = "invalid"
    UNFAMILIAR = "can't judge"


ACCEPTED = (Rating.ALWAYS, Rating.SOMETIMES)


class Label(BaseModel):
    """`name` is the judge model's, or what the person chose to be called."""

    head: str
    relation: str
    tail: str
    rating: Rating
    labeller: Literal["person", "model"]
    name: str = ""


def add(run: Path, labels: Iterable[Label]) -> None:
    text = "".join(json.dumps(label.model_dump(), ensure_ascii=False) + "\n" for label in labels)
    with FileLock(run / ".labels.lock"), (run / FILE).open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        content = (b"" if file.read(1) in b"\n" else b"\n") + text.encode()
        if file.write(content) != len(content):
            file.truncate(size)
            raise DoctorError(f"The disk is full, so the rating is not in {run / FILE}.")
        os.fsync(file.fileno())


def read(run: Path) -> dict[Triple, dict[str, float]]:
    """Each rated triple's `valid` and `valid_by_model`. A later rating replaces an earlier."""
    rated: dict[Triple, dict[str, float]] = {}
    for place, record in read_records(run / FILE) if (run / FILE).exists() else ():
        try:
            label = Label.model_validate(record)
        except ValidationError as error:
            raise DoctorError(f"{place} is not a label: {first_problem(error)}.") from None
        field = "valid" if label.labeller == "person" else "valid_by_model"
        fields = rated.setdefault(Triple(label.head, label.relation, label.tail), {})
        fields[field] = 1.0 if label.rating in ACCEPTED else -1.0
    return rated


def sample(rows: Callable[[], Iterable[Row]], size: int, seed: int) -> list[Row]:
    """Random triples, of which a larger sample begins with the smaller.

    Two in five are from the held-out splits, so that cut-offs and figures rest on enough of them.
    """

    def drawn(split: str) -> list[Row]:
        own = (row for row in rows() if row.split == split)
        return heapq.nsmallest(
            size, own, lambda r: fingerprint(str(seed), *vars(r.triple).values())
        )

    train = drawn("train")
    rounds = zip_longest(train[::3], train[1::3], train[2::3], drawn("val"), drawn("test"))
    return list(filter(None, chain.from_iterable(rounds)))[:size]

"""The example file format: one JSON object a line, of which only `context` is required."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, field_validator

from doctor.dialogue import Dialogue
from doctor.errors import DoctorError, first_problem
from doctor.files import name_of, read_records
from doctor.models.window import TooLongError
from doctor.rationale import Hop, Rationale

_NOT_LETTERS = re.compile(r"[\W_]+")
SPLITS = ("train", "validation", "test")


class Example(BaseModel):
    """A dialogue, and whatever is known about its next turn."""

    model_config = ConfigDict(extra="allow", frozen=True)

    id: str | int | None = None
    context: tuple[str, ...]
    system: str | None = None
    reply: str | None = None
    rationale: tuple[Hop, ...] | None = None
    other_replies: tuple[str, ...] | None = None
    distractors: tuple[str, ...] | None = None
    counterfactual: tuple[Hop, ...] | None = None
    changed_fact: tuple[str, str] | None = None

    _place: str = PrivateAttr("an example")

    @field_validator("context")
    @classmethod
    def _ends_in_words(cls, context: tuple[str, ...]) -> tuple[str, ...]:
        if not context or not context[-1].strip():
            raise ValueError("the last turn is empty")
        return context

    @classmethod
    def parse(cls, record: object, place: str) -> "Example":
        """An example from a JSON value, which was found at `place`."""
        try:
            example = cls.model_validate_json(json.dumps(record, default=str))
        except ValidationError as error:
            raise DoctorError(
                f"{place} is not an example (one JSON object with a `context` list): "
                f"{first_problem(error).partition(' at line 1 column')[0]}."
            ) from None
        example._place = place
        return example

    @property
    def place(self) -> str:
        """Where the example was read from, for error messages."""
        return self._place

    @property
    def source(self) -> str:
        return source_of(self.id)

    @property
    def split(self) -> str | None:
        return split_of(self.id)

    @property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.context, self.system or "")

    @property
    def given_rationale(self) -> Rationale:
        """The file's own rationale, for work that cannot do without it."""
        if self.rationale is None:
            raise DoctorError(f"{self.place} has no `rationale`.")
        return Rationale(self.rationale)

    @property
    def given_reply(self) -> str:
        """The file's own reply, for work that cannot do without it."""
        if not self.reply or not self.reply.strip():
            raise DoctorError(f"{self.place} has no `reply`.")
        return self.reply.strip()

    def record(self, **fields: Any) -> dict[str, Any]:
        """The example as a JSON object, with `fields` added or replaced."""
        return self.model_dump(mode="json", exclude_unset=True) | fields

    def line(self, **fields: Any) -> str:
        """The same, as a line of its file."""
        return json.dumps(self.record(**fields), ensure_ascii=False)


def source_of(example_id: object) -> str:
    """The first part of an id of the form `source/split/dialogue/turn`."""
    source, slash, _ = str(example_id).partition("/")
    return source if slash else "unnamed"


def split_of(example_id: object) -> str | None:
    return next((part for part in str(example_id).split("/")[1:2] if part in SPLITS), None)


def read_examples(paths: Iterable[str | Path], limit: int | None = None) -> list[Example]:
    """The first `limit` examples of some files, where `-` is standard input."""
    paths = list(paths)
    records = (entry for path in paths for entry in read_records(path))
    examples = [Example.parse(record, place) for place, record in islice(records, limit)]
    if not examples:
        raise DoctorError(f"There are no examples in {', '.join(map(name_of, paths))}.")
    return examples


@contextmanager
def naming_long_lines(examples: Sequence[Example]) -> Iterator[None]:
    """Add the file and line to the error about an example that a model has no room for."""
    try:
        yield
    except TooLongError as error:
        refused = letters(error.last_turn)  # which may have been tidied, or had notes added
        found = [e for e in examples if letters(e.context[-1]) in refused]
        if not found:
            raise
        place = max(found, key=lambda e: len(e.context[-1]) + len(e.system or "")).place
        raise DoctorError(f"{place}: {error}") from None


def letters(text: str) -> str:
    """What is left to compare when case, spaces and punctuation are ignored."""
    return _NOT_LETTERS.sub("", text.casefold())

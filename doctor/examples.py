"""The example file format: one JSON object a line, of which only `context` is required."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, field_validator

from doctor.dialogue import Dialogue
from doctor.errors import DoctorError, first_problem
from doctor.models.window import TooLongError
from doctor.rationale import Hop, Rationale

MAX_LINE_CHARACTERS = 1_000_000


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

    _place: str = PrivateAttr("an example")

    @field_validator("context")
    @classmethod
    def _ends_in_words(cls, context: tuple[str, ...]) -> tuple[str, ...]:
        if not context or not context[-1].strip():
            raise ValueError("the last turn is empty")
        return context

    @property
    def place(self) -> str:
        """Where the example was read from, for error messages."""
        return self._place

    @property
    def source(self) -> str:
        """The first part of an id of the form `source/split/dialogue/turn`."""
        return str(self.id).partition("/")[0] if "/" in str(self.id) else "unnamed"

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

    def line(self, **fields: Any) -> str:
        """The example as a line of its file, with `fields` added or replaced."""
        known = self.model_dump(mode="json", exclude_unset=True)
        return json.dumps(known | fields, ensure_ascii=False)


def read_examples(paths: Iterable[str | Path], limit: int | None = None) -> list[Example]:
    """The first `limit` examples of some files, where `-` is standard input."""
    paths = list(paths)
    examples = list(islice(chain.from_iterable(map(_read_file, paths)), limit))
    if not examples:
        raise DoctorError(f"There are no examples in {', '.join(map(_name, paths))}.")
    return examples


@contextmanager
def naming_long_lines(examples: Sequence[Example]) -> Iterator[None]:
    """Add the file and line to the error about an example that a model has no room for."""
    try:
        yield
    except TooLongError as error:
        refused = _letters(error.last_turn)  # which may have been tidied, or had notes added
        found = [e for e in examples if _letters(e.context[-1]) in refused]
        if not found:
            raise
        place = max(found, key=lambda e: len(e.context[-1]) + len(e.system or "")).place
        raise DoctorError(f"{place}: {error}") from None


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _name(path: str | Path) -> str:
    return "standard input" if path == "-" else str(path)


def _read_file(path: str | Path) -> Iterator[Example]:
    piped = path == "-"
    try:
        with open(
            sys.stdin.fileno() if piped else path, encoding="utf-8-sig", closefd=not piped
        ) as file:
            lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _parse(line, f"{_name(path)}, line {number}")
    except UnicodeDecodeError:
        raise DoctorError(f"{_name(path)} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise DoctorError(f"Cannot read {_name(path)}: {error.strerror}.") from None


def _parse(line: str, place: str) -> Example:
    if len(line) > MAX_LINE_CHARACTERS:
        raise DoctorError(f"{place} is longer than {MAX_LINE_CHARACTERS:,} characters.")
    try:
        example = Example.model_validate_json(line)
    except ValidationError as error:
        problem = first_problem(error).replace("at line 1 column", "at column")
        raise DoctorError(
            f"{place} is not an example (one JSON object with a `context` list): {problem}."
        ) from None
    example._place = place
    return example

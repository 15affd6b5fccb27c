"""The turns that a run is to work on: read, checked and rid of repeats before any is paid for."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from doctor.errors import DoctorError
from doctor.examples import Example
from donut.sources.overlap import fingerprint

MOST_TURN_CHARACTERS = 8000
# These belong to the source's own rationale, or to an earlier run.
_REPLACED = ("rationale", "changed_fact", "critic", "helpfulness", "leak")


class Turns:
    """They wait in a temporary file, so that memory does not follow the input.

    With `own_rationales`, examples of the same turn become that turn's candidates.
    """

    def __init__(self, examples: Iterable[Example], own_rationales: bool) -> None:
        self.skipped: Counter[str] = Counter()
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE turns (mark UNIQUE, example);"
            "CREATE TABLE given (mark, rationale); CREATE INDEX by_turn ON given (mark)"
        )
        try:
            for number, example in enumerate(examples, 1):
                self._add(example, number, own_rationales)
        except sqlite3.DatabaseError as error:
            raise DoctorError(f"Cannot hold the input in a temporary file: {error}.") from None
        self.count: int = self._database.execute("SELECT count(*) FROM turns").fetchone()[0]
        if not self.count:
            raise DoctorError(f"No turn is left to work on: {', '.join(self.skipped)}.")

    def close(self) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for (example,) in self._database.execute("SELECT example FROM turns ORDER BY rowid"):
            yield json.loads(example)

    def rationales(self, example: dict[str, Any]) -> list[Any]:
        mark = fingerprint(*example["context"], example["reply"].strip())
        query = "SELECT rationale FROM given WHERE mark = ? ORDER BY rowid"
        return [json.loads(row[0]) for row in self._database.execute(query, (mark,))]

    def _add(self, example: Example, number: int, own_rationales: bool) -> None:
        reply = example.given_reply
        if max(len(example.context[-1]), len(reply)) > MOST_TURN_CHARACTERS:
            self.skipped[f"over {MOST_TURN_CHARACTERS:,} characters in one turn"] += 1
            return
        record = {k: v for k, v in example.record().items() if k not in _REPLACED}
        if example.id is None:
            record["id"] = f"unnamed/train/{number}/{len(example.context)}"
        mark = fingerprint(*example.context, reply)
        row = (mark, json.dumps(record))
        new = self._database.execute("INSERT OR IGNORE INTO turns VALUES (?, ?)", row).rowcount
        if own_rationales:
            row = (mark, json.dumps(example.given_rationale.to_json()))
            self._database.execute("INSERT INTO given VALUES (?, ?)", row)
        elif not new:
            self.skipped["a duplicate"] += 1

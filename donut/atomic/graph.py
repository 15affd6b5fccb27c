"""A triple run's files: every candidate, and the clean triples with their ratings and scores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from doctor.cache import Cache
from doctor.files import write_lines
from donut.atomic import labels
from donut.atomic.card import card
from donut.atomic.rows import Row
from donut.filters.selection import KEPT
from donut.run.folder import BusyError, TripleRecord, candidates_of, locked

if TYPE_CHECKING:
    from donut.atomic.critic import TripleCritic

TRIPLES = "triples.jsonl"
SCORED_AT_ONCE = 256


class Inference(BaseModel):
    """What the teacher wrote, and either the triple that it gave or why it gave none."""

    text: str = ""
    row: Row | None = None
    rejected: str | None = None


class Query(BaseModel):
    """One line of candidates.jsonl."""

    head: str
    relation: str
    inferences: list[Inference]

    @property
    def rows(self) -> list[Row]:
        return [inference.row for inference in self.inferences if inference.row]


def queries_of(run: Path) -> Iterator[Query]:
    return candidates_of(run, Query.model_validate_json)


def rows_of(run: Path) -> Iterator[Row]:
    """The clean triples, with the latest ratings."""
    TripleRecord.read(run)
    rated = labels.read(run)
    for query in queries_of(run):
        for row in query.rows:
            yield row.model_copy(update=rated.get(row.triple))


def scored(queries: Iterable[Query], critic: "TripleCritic", cache: Cache) -> Iterator[Query]:
    upcoming = iter(queries)
    while some := list(islice(upcoming, SCORED_AT_ONCE)):
        rows = [row for query in some for row in query.rows]
        scores = cache.map(None, critic.identity, [row.triple for row in rows], critic.score)
        for row, score in zip(rows, scores, strict=True):
            row.p_valid_model = score
        yield from some


def write_queries(path: Path, queries: Iterable[Query]) -> Counter[str]:
    """Returns the candidates by why they were rejected, or as kept."""
    counts: Counter[str] = Counter()

    def lines() -> Iterator[str]:
        for query in queries:
            counts.update(inference.rejected or KEPT for inference in query.inferences)
            yield query.model_dump_json(exclude_none=True)

    write_lines(path, lines())
    return counts


def publish(run: Path, record: TripleRecord) -> None:
    """Bring triples.jsonl and the card up to date with the candidates and the ratings."""
    record.write(run)
    write_lines(run / TRIPLES, (row.line() for row in rows_of(run)))
    write_lines(run / "README.md", [card(record, lambda: rows_of(run))])


def refresh(run: Path) -> None:
    """The same after rating, unless a build is at work, which will do it when it ends."""
    with suppress(BusyError), locked(run):
        publish(run, TripleRecord.read(run))

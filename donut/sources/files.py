"""Users' own files: tells which form one has, and hands it to that form's reader."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from doctor.examples import Example
from doctor.files import json_records, name_of, peek
from donut.sources import tables, transcripts
from donut.sources.conversation import Conversation, Skipped, conversation
from donut.sources.records import TURN_LISTS, read_record

Item: TypeAlias = Example | Conversation | Skipped


def read_file(path: str, mapping: Mapping[str, str]) -> Iterator[Item]:
    name, suffix = name_of(path), Path(path).suffix.lower()
    source = "input" if path == "-" else Path(path).stem
    if suffix == ".parquet":
        from donut.sources import parquet

        # A null stands for a field that only other rows have.
        rows = (
            (
                f"{name}, row {n}",
                {k: v for k, v in row.items() if v is not None or k in mapping.values()},
            )
            for n, row in enumerate(parquet.rows([Path(path)]), 1)
        )
        return _records(rows, source, mapping)
    lines, is_json = peek(path)
    if suffix in (".csv", ".tsv"):
        return _table(tables.csv_rows(lines, name, mapping), source, mapping)
    if is_json:
        return _records(json_records(lines, name), source, mapping)
    found = enumerate(transcripts.dialogues(lines, name), 1)
    return (conversation(source, None, str(number), spoken) for number, spoken in found)


def _records(
    records: Iterator[tuple[str, Any]], source: str, mapping: Mapping[str, str]
) -> Iterator[Item]:
    for number, (place, record) in enumerate(records, 1):
        if number == 1 and _is_one_turn(record, mapping):
            yield from _table(chain([(place, record)], records), source, mapping)
        else:
            yield read_record(record, place, source, number, mapping)


def _is_one_turn(record: object, mapping: Mapping[str, str]) -> bool:
    if not isinstance(record, dict) or "context" in record:
        return False
    whole = any(isinstance(record.get(name), list) for name in TURN_LISTS)
    return not whole and bool(tables.columns_of(record, mapping))


def _table(
    rows: Iterable[tuple[str, Mapping[str, Any]]], source: str, mapping: Mapping[str, str]
) -> Iterator[Item]:
    for name, spoken in tables.group_turns(rows, mapping):
        yield conversation(source, None, name, spoken)

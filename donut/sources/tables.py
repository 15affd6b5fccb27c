"""Tables with one turn a row: CSV as spreadsheets save it, and rows from elsewhere."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from doctor.errors import DoctorError
from doctor.examples import letters
from doctor.files import MAX_LINE_CHARACTERS
from donut.sources.conversation import label

# In order of preference, without case, spaces or punctuation.
_GROUPS = ("dialogue", "dialog", "conversation", "conv", "chat", "session", "thread")
HEADINGS = {
    "dialogue": (*(f"{name}id" for name in _GROUPS), *_GROUPS, "id"),
    "speaker": ("speaker", "role", "name", "from", "author", "sender"),
    "text": ("text", "utterance", "content", "message", "words", "value"),
    "turn": ("turn", "turnid", "turnnumber", "turnindex", "utteranceidx"),
}
MOST_LINES_ABOVE_HEADER = 20


def columns_of(headings: Iterable[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """The heading that fills each role, if there is a column for the dialogue and the text."""
    present = {letters(heading): heading for heading in headings}
    roles = {
        role: present[name]
        for role, usual in HEADINGS.items()
        for name in reversed([letters(mapping[role])] if role in mapping else usual)
        if name in present
    }
    return roles if {"dialogue", "text", *mapping} <= roles.keys() else {}


def csv_rows(
    lines: Iterator[str], name: str, mapping: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows under the header, which is the first line that names the columns we need."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    top = list(islice(lines, MOST_LINES_ABOVE_HEADER))
    headers = (
        (above, separator, header)
        for above, line in enumerate(top)
        for separator in ",;\t|"
        if columns_of(header := _cells(line, separator), mapping)
    )
    if not (found := next(headers, None)):
        raise DoctorError(
            f"{name} needs a header row with the columns dialogue, speaker and text. Name other "
            "headings with --columns, as in dialogue=Ticket,text=Body."
        )
    above, separator, header = found
    used = [letters(heading) for heading in columns_of(header, mapping).values()]
    if twice := [name for name in used if list(map(letters, header)).count(name) > 1]:
        raise DoctorError(f"{name} has two columns named {twice[0]}.")
    width = max(index for index, heading in enumerate(header, 1) if heading.strip())
    body = chain(top[above + 1 :], lines)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    start = above + 2
    try:
        for cells in reader:
            place, start = f"{name}, line {start}", above + reader.line_num + 2
            if "".join(cells[width:]).strip():
                raise DoctorError(
                    f"{place} has more cells than the header; put text that holds "
                    f"{separator!r} in double quotes."
                )
            if "".join(cells).strip() and cells != header:
                yield place, dict(zip(header, [*cells, *[""] * len(header)], strict=False))
    except csv.Error as error:
        raise DoctorError(f"{name}, line {start} has a stray quotation mark ({error}).") from None


def group_turns(
    rows: Iterable[tuple[str, Mapping[str, Any]]], mapping: Mapping[str, str]
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each dialogue's name and (speaker, words) pairs. Its rows need not be together."""
    dialogues: dict[str, list[tuple[float, str, str]]] = {}
    columns: dict[str, str] = {}
    for place, row in rows:
        if not isinstance(row, dict):
            raise DoctorError(f"{place} is not one turn, as the first is.")
        columns = columns or columns_of(row, mapping)
        found = {role: row.get(heading) for role, heading in columns.items()}
        cells = {role: "" if value is None else str(value).strip() for role, value in found.items()}
        if empty := [role for role, cell in cells.items() if not cell and role != "text"]:
            raise DoctorError(f"{place} has nothing under `{columns[empty[0]].strip()}`.")
        if not re.fullmatch(r"\d+([.,]0+)?", number := cells.get("turn", "0")):
            raise DoctorError(f"{place}: the turn {number!r} is not a whole number.")
        turn = float(number.replace(",", ".")), cells.get("speaker", ""), cells["text"]
        dialogues.setdefault(label(cells["dialogue"]), []).append(turn)
    for name, turns in dialogues.items():
        turns.sort(key=lambda turn: turn[0])
        yield name, [(who or "AB"[i % 2], text) for i, (_, who, text) in enumerate(turns)]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

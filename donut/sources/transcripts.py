"""Text transcripts: `Name: words` lines, with a blank line between dialogues."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from doctor.errors import DoctorError

# A name of up to three words. The colons of 10:30 and https:// do not end one.
_TAG = re.compile(
    r"\s*([^\W\d][\w.'\u2019-]*(?: [\w.'\u2019-]+){0,2})\s*[:\uff1a](?!//|(?<=\d:)\d)"
)


def dialogues(lines: Iterable[str], name: str) -> Iterator[list[tuple[str, str]]]:
    for blank, block in groupby(enumerate(lines, 1), key=lambda entry: not entry[1].strip()):
        if not blank:
            yield spoken((f"{name}, line {number}", line) for number, line in block)


def spoken(lines: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """(speaker, words) for each (place, line). A line with no name goes on from the one above."""
    turns: list[tuple[str, str]] = []
    for place, line in lines:
        if tag := _TAG.match(line):
            turns.append((tag[1], line[tag.end() :]))
        elif turns:
            turns.append((turns[-1][0], line))
        elif line.strip():
            raise DoctorError(f"{place} opens a dialogue, but is not of the form `Name: words`.")
    return turns

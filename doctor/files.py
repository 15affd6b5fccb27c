"""Text and JSON in from users' files, and files out that appear whole or not at all."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

from doctor.errors import DoctorError

MAX_LINE_CHARACTERS = 1_000_000
# A JSON array cannot be read a piece at a time.
MAX_DOCUMENT_CHARACTERS = 200_000_000
_NOT_SPACE = re.compile(r"\S")
_OPENS_DOCUMENT = re.compile(r'\s*(\{\s*$|\[\s*($|[\[\]{"]))')


def name_of(path: str | Path) -> str:
    return "standard input" if path == "-" else str(path)


def read_lines(path: str | Path) -> Iterator[str]:
    """A UTF-8 file's lines, each with a plain line end. `-` is standard input."""
    piped = path == "-"
    try:
        with open(
            sys.stdin.fileno() if piped else path, encoding="utf-8-sig", closefd=not piped
        ) as file:
            most = MAX_LINE_CHARACTERS
            for number, line in enumerate(iter(lambda: file.readline(most + 1), ""), 1):
                if len(line) > most and number == 1 and _OPENS_DOCUMENT.match(line):
                    line += file.readline(MAX_DOCUMENT_CHARACTERS)
                elif len(line) > most:
                    raise DoctorError(
                        f"{name_of(path)}, line {number} is longer than {most:,} characters."
                    )
                yield line
    except UnicodeDecodeError:
        raise DoctorError(f"{name_of(path)} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise DoctorError(f"Cannot read {name_of(path)}: {error.strerror}.") from None


def peek(path: str | Path) -> tuple[Iterator[str], bool]:
    """A file's lines, and whether they are JSON, by its name or by how it opens."""
    lines, top = read_lines(path), [""]
    while not top[-1].strip() and (line := next(lines, None)):
        top.append(line)
    opens = top[-1].lstrip().startswith("{") or _OPENS_DOCUMENT.match(top[-1])
    return chain(top[1:], lines), bool(opens) or Path(path).suffix.lower() in (".json", ".jsonl")


def json_records(lines: Iterable[str], name: str) -> Iterator[tuple[str, Any]]:
    """Each line of JSON Lines, or each object of a JSON array, with the place where it stands."""
    numbered = dropwhile(lambda entry: not entry[1].strip(), enumerate(lines, 1))
    for number, line in numbered:
        if _OPENS_DOCUMENT.match(line):
            rest = (text for _, text in numbered)
            yield from _document(chain(["\n" * (number - 1), line], rest), name)
        elif line.strip():
            with _decoding(name, number - 1):
                record = json.loads(line.rstrip())
            yield f"{name}, line {number}", record


def read_records(path: str | Path) -> Iterator[tuple[str, Any]]:
    return json_records(read_lines(path), name_of(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` if all goes well."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _document(lines: Iterable[str], name: str) -> Iterator[tuple[str, Any]]:
    pieces, size = [], 0
    for line in lines:
        if (size := size + len(line)) > MAX_DOCUMENT_CHARACTERS:
            raise DoctorError(
                f"{name} is a JSON document of over {MAX_DOCUMENT_CHARACTERS:,} characters; "
                "save it as JSON Lines."
            )
        pieces.append(line)
    text, end, count = "".join(pieces), 0, 0
    while start := _NOT_SPACE.search(text, end):
        with _decoding(name):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        several = isinstance(value, list) and not any(isinstance(item, str) for item in value)
        for record in value if several else [value]:
            count += 1
            yield f"{name}, item {count}", record


@contextmanager
def _decoding(name: str, lines_before: int = 0) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise DoctorError(
            f"{name}, line {lines_before + error.lineno} is not valid JSON: "
            f"{error.msg.removesuffix(' at')} at column {error.colno}."
        ) from None
    except (RecursionError, ValueError):
        raise DoctorError(f"{name} holds JSON that is too deep, or a number too long.") from None

"""The request cache: each answer is stored under all that shaped it, the moment that it exists."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from doctor import progress
from doctor.errors import DoctorError

T = TypeVar("T")


class Cache:
    """JSON values in one SQLite file, which a kill at any moment leaves whole."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
            self._database.execute("CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, value)")
        except sqlite3.DatabaseError as error:
            raise DoctorError(f"Cannot open {path}: {error}.") from None

    def close(self) -> None:
        self._database.close()

    def map(
        self,
        title: str,
        identity: str,
        requests: Sequence[T],
        answer: Callable[[list[T]], Iterable[Any]],
    ) -> list[Any]:
        """An answer for each request, asking `answer` only for those that are not stored yet.

        `identity` names who answers and how; requests are JSON values or dataclasses of them.
        """
        keys = [_key(identity, request) for request in requests]
        known = {key: row[0] for key in keys if (row := self._find(key))}
        missing = {key: r for key, r in zip(keys, requests, strict=True) if key not in known}
        if missing:
            with progress.task(title, len(missing)) as task:
                for key, value in zip(missing, answer(list(missing.values())), strict=True):
                    known[key] = json.dumps(value)
                    self._database.execute("REPLACE INTO answers VALUES (?, ?)", (key, known[key]))
                    task.advance()
        return [json.loads(known[key]) for key in keys]

    def _find(self, key: str) -> tuple[str] | None:
        row: tuple[str] | None = self._database.execute(
            "SELECT value FROM answers WHERE key = ?", (key,)
        ).fetchone()
        return row


def _key(identity: str, request: object) -> str:
    text = json.dumps([identity, request], default=vars, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()

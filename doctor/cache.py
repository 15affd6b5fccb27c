"""The request cache: each answer is stored under all that shaped it, the moment that it exists."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from doctor import progress
from doctor.errors import DoctorError

T = TypeVar("T")


class Cache:
    """JSON values in one SQLite file, which a kill at any moment leaves whole.

    Threads may share it. With no path, it lives in memory.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        with self._using():
            self._database = sqlite3.connect(path or ":memory:", 60, check_same_thread=False)
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, value)"
            )

    def close(self) -> None:
        with self._using():
            self._database.close()

    def get(self, key: str, default: Any = None) -> Any:
        with self._using():
            query = "SELECT value FROM answers WHERE key = ?"
            row = self._database.execute(query, (key,)).fetchone()
        return json.loads(row[0]) if row else default

    def put(self, values: Mapping[str, object]) -> None:
        """Store all of them, or none. Values are JSON values or dataclasses of them."""
        rows = [(key, json.dumps(value, default=vars)) for key, value in values.items()]
        with self._using(), self._database:
            self._database.executemany("REPLACE INTO answers VALUES (?, ?)", rows)

    def map(
        self,
        title: str | None,
        identity: str,
        requests: Sequence[T],
        answer: Callable[[list[T]], Iterable[Any]],
    ) -> list[Any]:
        """An answer for each request, asking `answer` only for those that are not stored yet.

        `identity` names who answers and how. With a `title`, the work shows its progress.
        """
        keys = [key_of(identity, request) for request in requests]
        absent = object()
        known = {key: self.get(key, absent) for key in keys}
        missing = {key: r for key, r in zip(keys, requests, strict=True) if known[key] is absent}
        if missing:
            with progress.task(title, len(missing)) if title else nullcontext() as task:
                for key, value in zip(missing, answer(list(missing.values())), strict=True):
                    self.put({key: value})
                    known[key] = value
                    if task:
                        task.advance()
        return [known[key] for key in keys]

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            full = getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_FULL", "SQLITE_IOERR")
            )
            advice = " Free some disk space; the same command then resumes." if full else ""
            raise DoctorError(f"Cannot use {self._path}: {error}.{advice}") from None


def key_of(identity: str, request: object) -> str:
    """A request is a JSON value, or a dataclass of them."""
    text = json.dumps([identity, request], default=vars, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()

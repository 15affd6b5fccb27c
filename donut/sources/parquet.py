"""Rows of parquet files, read a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from doctor.errors import DoctorError, last_line

ROWS_A_BATCH = 2048


def rows(files: Sequence[Path], columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
    for file in files:
        with _reading(file):
            for batch in _batches([file], columns):
                yield from batch.to_pylist()


def sample(
    files: Sequence[Path], columns: list[str], most: int | None, seed: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Random rows with their indices, or all in order. A larger sample starts with the smaller."""
    if most is None:
        yield from enumerate(rows(files, columns))
        return
    total = 0
    for file in files:
        with _reading(file):
            total += pq.read_metadata(file).num_rows
    drawn = np.random.default_rng(seed).permutation(total)[:most]
    ordered, start = np.sort(drawn), 0
    found: list[dict[str, Any]] = []
    for batch in _batches(files, columns):
        end = start + len(batch)
        found += batch.take(ordered[len(found) : np.searchsorted(ordered, end)] - start).to_pylist()
        start = end
    yield from ((int(index), found[np.searchsorted(ordered, index)]) for index in drawn)


def _batches(files: Sequence[Path], columns: list[str] | None) -> Iterator[Any]:
    for file in files:
        # Unbuffered, a whole row group's column would be read at once.
        with _reading(file), pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            if missing := set(columns or ()) - set(table.schema_arrow.names):
                raise DoctorError(f"{file} has no column `{min(missing)}`.")
            yield from table.iter_batches(ROWS_A_BATCH, columns=columns)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        raise DoctorError(f"Cannot read {file} as parquet: {last_line(error)}.") from None

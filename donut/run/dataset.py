"""A run's outputs: all candidates, the kept examples, their parquet and their card."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from doctor.errors import DoctorError
from doctor.examples import source_of
from doctor.files import replacing, write_lines
from donut.filters.candidate import Turn
from donut.filters.selection import KEPT, select
from donut.run import export, folder
from donut.run.folder import RationaleRecord


class _AbandonedError(Exception):
    """Makes the drafts' own clean-up run."""


class Draft:
    """Takes turns one at a time. The folder's outputs change only on `publish`."""

    def __init__(self, out: Path, record: RationaleRecord) -> None:
        self._out, self._record = out, record
        self.counts: Counter[str] = Counter()
        self._sources: Counter[str] = Counter()
        record.turns, record.counts, record.kept_by_source = 0, self.counts, self._sources
        self._files = ExitStack()

    def __enter__(self) -> Self:
        self._kept, self._all = (
            self._files.enter_context(
                self._files.enter_context(replacing(self._out / name)).open(
                    "w", encoding="utf-8", newline="\n"
                )
            )
            for name in (folder.DATASET, folder.CANDIDATES)
        )
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(_AbandonedError, OSError), self._files:
            raise _AbandonedError

    def add(self, turn: Turn) -> None:
        verdicts = select(turn.candidates, self._record.thresholds)
        for candidate, verdict in zip(turn.candidates, verdicts, strict=True):
            candidate.rejected = verdict
            self.counts[str(verdict or KEPT)] += 1
        self._record.turns += 1
        self._all.write(turn.line() + "\n")
        for example in turn.kept():
            self._sources[source_of(example["id"])] += 1
            self._kept.write(json.dumps(example, ensure_ascii=False) + "\n")

    def publish(self) -> None:
        self._files.close()
        self._record.write(self._out)
        export.write_dataset(kept_examples(self._out), self._record, self._out)


def turns_of(run: Path) -> Iterator[Turn]:
    return folder.candidates_of(run, Turn.from_line)


def kept_examples(run: Path) -> Iterator[dict[str, Any]]:
    with (run / folder.DATASET).open("rb") as file:
        yield from map(json.loads, file)


def refilter(run: Path, out: Path, changes: dict[str, Any]) -> RationaleRecord:
    """Choose again with no model. Thresholds that `changes` does not name are the build's."""
    record = RationaleRecord.read(run)
    for name, scorer in (("min_critic", record.critic), ("min_helpfulness", record.scorer)):
        if name in changes and scorer is None:
            raise DoctorError(f"{run} was built without the scores for --{name.replace('_', '-')}.")
    if out.resolve() != run.resolve() and (out / folder.CACHE).exists():
        raise DoctorError(f"{out} holds a build of its own; choose another --out.")
    with folder.locked(out):
        record = RationaleRecord.read(run)  # a build may have ended since
        record.thresholds = replace(record.built_with, **changes)
        with Draft(out, record) as draft:
            for turn in turns_of(run):
                draft.add(turn)
            draft.publish()
    return record


def export_run(
    run: Path, form: str, out: Path | None, split: str | None, hold_out: float
) -> Iterable[str]:
    """Write the kept examples to `out` or, with none, give their lines."""
    record = RationaleRecord.read(run)
    if form == "parquet" and split:
        raise DoctorError("Parquet has a file for each split; leave out --split.")
    examples = (e for e in kept_examples(run) if split in (None, export.split_off(e, hold_out)))
    if out and (out.is_file() or any(out.glob("*"))):
        raise DoctorError(f"{out} exists; choose another --out.")
    if form == "parquet":
        if out is None:
            raise DoctorError(f"Parquet needs a folder, --out. {run} holds such files already.")
        export.write_dataset(examples, record, out, hold_out)
    elif out:
        write_lines(out, export.lines(examples, form))
    return () if out else export.lines(examples, form)

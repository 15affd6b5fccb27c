"""A run's folder: its lock, its cache, and the record of what made it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from doctor import progress
from doctor.cache import Cache
from doctor.errors import DoctorError
from doctor.files import write_lines
from doctor.manifest import read_versioned
from donut.filters import Thresholds
from donut.filters.selection import KEPT, Filter
from donut.teacher.budget import Usage

FORMAT_VERSION = 1
RECORD, CACHE, LOCK = "run.json", "cache.sqlite", ".lock"
CANDIDATES, DATASET = "candidates.jsonl", "donut.jsonl"

T = TypeVar("T")


class BusyError(DoctorError):
    """Another process has the folder."""


class Record(BaseModel):
    """What run.json holds for every kind of run. `unfinished` says why there is more to do."""

    format_version: int = FORMAT_VERSION
    kind: str
    teacher: str | None = None
    settings: dict[str, Any] = {}
    spent: Usage = Usage()
    unfinished: str | None = None
    counts: dict[str, int] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / RECORD).is_file():
            cause = "its build has not ended yet" if (folder / CACHE).exists() else f"no {RECORD}"
            raise DoctorError(f"{folder} is not a finished run: {cause}.")
        kind = read_versioned(path, Record, FORMAT_VERSION).kind
        if cls is not Record and kind != cls.model_fields["kind"].default:
            raise DoctorError(f"{folder} holds a run of {kind}; choose another folder.")
        return read_versioned(path, cls, FORMAT_VERSION)

    def write(self, folder: Path) -> None:
        write_lines(folder / RECORD, [self.model_dump_json(indent=2)])

    def answered(self) -> int:
        """How many candidates are sound in form."""
        return self.counts.get(KEPT, 0)

    def describe(self) -> str:
        removed = ", ".join(f"{why} {n:,}" for why, n in self.counts.items() if why != KEPT)
        kept, total = self.counts.get(KEPT, 0), sum(self.counts.values())
        return f"Kept {kept:,} of {total:,} candidates. Removed: {removed or 'none'}."

    def may_replace(self, folder: Path) -> bool:
        """A run that was cut short, or that has nothing, never takes the place of a larger one."""
        if not (folder / RECORD).exists():
            return bool(self.counts)
        whole = not self.unfinished and self.answered()
        return bool(whole) or self.answered() >= max(self.read(folder).answered(), 1)

    def report(self, folder: Path) -> None:
        """Tell the user how a build ended, with an error if there is more to do."""
        if self.counts:
            progress.say(self.describe())
        if self.spent.requests:
            progress.say(f"Spent in this folder so far: {self.spent}.")
        if self.unfinished:
            raise DoctorError(f"{self.unfinished} Every answer so far is stored in {folder}.")
        progress.say(f"The dataset is in {folder}. Browse it with: donut view {folder}")


class RationaleRecord(Record):
    """`counts` has the candidates by the filter that removed them, or as kept."""

    kind: str = "rationales"
    sources: dict[str, dict[str, int]] = {}
    critic: str | None = None
    scorer: str | None = None
    built_with: Thresholds = Thresholds()
    thresholds: Thresholds = Thresholds()
    turns: int = 0
    kept_by_source: dict[str, int] = {}

    def answered(self) -> int:
        return sum(
            n for why, n in self.counts.items() if why not in (Filter.NO_ANSWER, Filter.FORM)
        )


class TripleRecord(Record):
    """`critic` is the folder of the one that scored the triples, seen from the run's."""

    kind: str = "triples"
    events: int = 0
    critic: str | None = None
    cuts: dict[str, float] = {}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The right to write in a run's folder. The system frees it if its holder is killed."""
    if folder.is_file() or (
        any(path.name != LOCK for path in folder.glob("*"))
        and not any((folder / name).exists() for name in (CACHE, RECORD))
    ):
        raise DoctorError(f"{folder} exists and is not a run; choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK, blocking=False):
            yield
    except Timeout:
        raise BusyError(f"Another process is working in {folder}; wait for it to end.") from None


@contextmanager
def opened(folder: Path, kind: type[Record], dry_run: bool = False) -> Iterator[Cache]:
    """The cache of a run that is new or of this kind. A dry run makes no folder."""
    if (folder / RECORD).exists():
        kind.read(folder)
    if dry_run and not (folder / CACHE).exists():
        yield Cache(None)
        return
    with locked(folder), closing(Cache(folder / CACHE)) as cache:
        yield cache


def public_name(name: str) -> str:
    """A model or source as a card may name it: without the folders above it."""
    corpus, colon, copy = name.partition(":")
    if colon and Path(copy).expanduser().exists():
        return corpus
    return Path(name).resolve().name if Path(name).exists() else name


def candidates_of(run: Path, parse: Callable[[bytes], T]) -> Iterator[T]:
    with (run / CANDIDATES).open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield parse(line)
            except (ValueError, KeyError, TypeError):
                raise DoctorError(
                    f"{file.name}, line {number} is damaged; repeat the build to write it again."
                ) from None

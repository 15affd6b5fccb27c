"""A run opened for looking at: its scores in memory, and its text read when it is asked for."""

import json
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, TypeAlias

from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.rationale import Rationale
from donut.filters import Thresholds
from donut.filters.candidate import Candidate, Turn
from donut.filters.selection import KEPT, funnel, select
from donut.run.dataset import turns_of
from donut.run.folder import CANDIDATES, RationaleRecord

# Each filter, how many it removed, and how many were left.
Funnel: TypeAlias = list[tuple[str, int, int]]
# The value of each dial, by its option.
Cuts: TypeAlias = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Dial:
    """A threshold to try out, and the scores that it cuts."""

    option: str
    label: str
    value: float
    most: float
    step: float
    values: Sequence[float] = ()


@dataclass(frozen=True)
class Entry:
    text: str
    scores: Mapping[str, float | None]
    rejected: str | None


@dataclass(frozen=True)
class Group:
    """What the teacher was asked about, as labelled lines, and what it wrote."""

    title: str
    lines: Sequence[tuple[str, str]]
    entries: Sequence[Entry]


class View(ABC):
    """Any run whose candidates.jsonl has one group a line."""

    dials: list[Dial]
    filter_command: str

    def __init__(self, run: Path) -> None:
        self.run, self._file = run, run / CANDIDATES
        self._modified = self._file.stat().st_mtime_ns
        with self._file.open("rb") as file:
            self._starts = list(accumulate(map(len, file), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    @abstractmethod
    def funnel(self, cuts: Cuts) -> Funnel: ...

    @abstractmethod
    def _group(self, line: bytes, cuts: Cuts) -> Group: ...

    def group(self, index: int, cuts: Cuts) -> Group:
        return self._group(next(iter(self._lines([index]))), cuts)

    def find(self, text: str, after: int) -> int | None:
        """The next group that has the text, going round at the end."""
        order = [(after + step) % len(self) for step in range(1, len(self) + 1)]
        wanted = json.dumps(text, ensure_ascii=False)[1:-1].casefold()
        lines = zip(order, self._lines(order), strict=True)
        return next((index for index, line in lines if wanted in line.decode().casefold()), None)

    def command(self, cuts: Cuts) -> str:
        options = (f"--{name.replace('_', '-')} {value:g}" for name, value in cuts.items())
        return " ".join([self.filter_command, shlex.quote(str(self.run)), *options])

    def _lines(self, indices: Iterable[int]) -> Iterable[bytes]:
        if self._file.stat().st_mtime_ns != self._modified:
            raise DoctorError(f"{self.run} has changed; start `donut view` again.")
        with self._file.open("rb") as file:
            for index in indices:
                file.seek(self._starts[index])
                yield file.readline()


class RationaleView(View):
    filter_command = "donut filter"

    def __init__(self, run: Path) -> None:
        self._now = now = RationaleRecord.read(run).thresholds
        super().__init__(run)
        self._scores = [list(map(_without_text, turn.candidates)) for turn in turns_of(run)]
        candidates = list(chain.from_iterable(self._scores))
        critic = [c.critic for c in candidates if c.critic is not None]
        helpful = [c.helpfulness for c in candidates if c.helpfulness is not None]
        scored = [
            Dial("min_critic", "Critic", now.min_critic or 0, 1, 0.001, critic),
            Dial("min_helpfulness", "Helpfulness", now.min_helpfulness, 2, 0.01, helpful),
        ]
        most = max(now.best, 2, *map(len, self._scores))
        self.dials = [dial for dial in scored if dial.values]
        self.dials.append(Dial("best", "Best of a turn (0 for all)", now.best, most, 1))

    def funnel(self, cuts: Cuts) -> Funnel:
        thresholds = self._thresholds(cuts)
        verdicts = chain.from_iterable(select(turn, thresholds) for turn in self._scores)
        return funnel(Counter(verdict or KEPT for verdict in verdicts))

    def command(self, cuts: Cuts) -> str:
        return super().command(cuts) + " --keep-leaks" * self._now.keep_leaks

    def _group(self, line: bytes, cuts: Cuts) -> Group:
        turn = Turn.from_line(line)
        said = Dialogue(tuple(turn.example["context"])).transcript().split("\n")
        lines = [(who, text) for who, _, text in (line.partition(": ") for line in said)]
        verdicts = select(turn.candidates, self._thresholds(cuts))
        entries = [
            Entry(
                c.text or c.reasoning
                if c.rationale is None
                else str(Rationale.from_json(c.rationale)) or "No reasoning is needed.",
                {"critic": c.critic, "helpfulness": c.helpfulness},
                c.problem or verdict,
            )
            for c, verdict in zip(turn.candidates, verdicts, strict=True)
        ]
        reply = ("Person B replies", turn.example["reply"])
        return Group(str(turn.example["id"]), [*lines, reply], entries)

    def _thresholds(self, cuts: Cuts) -> Thresholds:
        changes: dict[str, Any] = dict(cuts)
        return replace(self._now, **changes)


def _without_text(candidate: Candidate) -> Candidate:
    return replace(candidate, text="", reasoning="", rationale=candidate.rationale and _SOME_HOPS)


_SOME_HOPS: list[dict[str, str]] = [{}]

"""A run: one folder, in which a dataset is built, kept, filtered again and exported."""

from dataclasses import dataclass

from doctor.errors import DoctorError
from doctor.rationale import HOPS, RELATIONS


@dataclass(frozen=True)
class RationaleSettings:
    """What the teacher is asked for. `donut build --help` explains each field."""

    candidates: int = 10
    hops: int = HOPS
    relations: tuple[str, ...] = tuple(RELATIONS)
    temperature: float = 0.5
    max_tokens: int | None = None
    demonstrations: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if unknown := [name for name in self.relations if name not in RELATIONS]:
            raise DoctorError(f"Unknown relation {unknown[0]!r}; use {', '.join(RELATIONS)}.")

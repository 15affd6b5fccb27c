"""`doctor improve`: a reasoner learns from the best of its own rationales."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImproveSettings:
    """`doctor improve --help` explains each field."""

    reasoner: str | None = None
    candidates: int = 4
    temperature: float = 0.8
    min_helpfulness: float = 1.0
    replay: str | None = None
    learning_rate: float = 1e-4
    epochs: float = 1.0
    seed: int = 0

"""Symbolic knowledge distillation (West et al., NAACL 2022): teacher, triples, critic, student."""

from dataclasses import dataclass
from enum import StrEnum

from doctor.training.settings import LoraSettings
from doctor.triples import LEAD_INS, stem


@dataclass(frozen=True)
class GraphSettings:
    """`donut atomic build --help` explains each field."""

    events: int = 100
    inferences: int = 10
    relations: tuple[str, ...] = tuple(LEAD_INS)
    seed_events: str | None = None
    temperature: float = 1.0
    top_p: float = 0.9
    max_tokens: int = 32
    seed: int = 0

    def __post_init__(self) -> None:
        for relation in self.relations:
            stem("An event", relation)


@dataclass(frozen=True)
class TripleCriticSettings(LoraSettings):
    base: str = "FacebookAI/roberta-large-mnli"
    learning_rate: float = 2e-4
    epochs: float = 2.0
    batch_size: int = 16
    max_length: int = 128


@dataclass(frozen=True)
class StudentSettings(LoraSettings):
    base: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    batch_size: int = 32


class Cut(StrEnum):
    NONE = "none"
    MEDIUM = "medium"
    STRICT = "strict"


# The share of the acceptable triples that each cut-off keeps.
RECALLS = {Cut.MEDIUM: 0.8, Cut.STRICT: 0.5}

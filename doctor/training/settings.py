"""What shapes a training run."""

from dataclasses import dataclass

DEFAULT_BASE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@dataclass(frozen=True)
class LoraSettings:
    """`doctor train --help` explains each field."""

    base: str = DEFAULT_BASE
    qlora: bool = False
    rank: int = 16
    layers: int | None = None
    learning_rate: float = 5e-4
    epochs: float = 1.0
    batch_size: int = 8
    max_length: int = 1024
    seed: int = 0


@dataclass(frozen=True)
class TrainSettings(LoraSettings):
    """Those of a reasoner."""

    reply: bool = False
    reply_source: tuple[str, ...] = ()
    direct_share: float = 0.2
    empty_weight: int = 2

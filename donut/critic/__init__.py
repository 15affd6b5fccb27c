"""`donut critic`: trains the critic that tells a grounded rationale from a counterfactual one."""

from dataclasses import dataclass

from doctor.training.settings import LoraSettings


@dataclass(frozen=True)
class CriticSettings(LoraSettings):
    base: str = "cross-encoder/nli-deberta-v3-xsmall"
    rank: int = 32
    learning_rate: float = 4e-4
    epochs: float = 2.0
    max_length: int = 384
    blind: bool = False

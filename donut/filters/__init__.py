"""The filters: what is measured of each candidate, and the choice that is made from that."""

from dataclasses import dataclass

DEFAULT_SCORER = "HuggingFaceTB/SmolLM2-360M-Instruct"
OFF = "none"


@dataclass(frozen=True)
class Thresholds:
    """`donut filter --help` explains each field. The critic's own threshold is its default."""

    min_critic: float | None = None
    min_helpfulness: float = 0.95
    keep_leaks: bool = False
    best: int = 0

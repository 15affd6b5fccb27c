"""The teacher: any model that is asked for many samples, each of which is paid for once."""

from dataclasses import dataclass

from doctor.training.settings import DEFAULT_BASE


@dataclass(frozen=True)
class TeacherSettings:
    """`donut build --help` explains each field."""

    teacher: str = DEFAULT_BASE
    base_url: str | None = None
    key_variable: str = "OPENAI_API_KEY"
    batch: bool = False
    concurrency: int = 16
    timeout: float = 300.0
    input_price: float | None = None
    output_price: float | None = None
    cached_price: float | None = None
    cache_write_price: float | None = None
    max_cost: float | None = None
    max_requests: int | None = None
    dry_run: bool = False

"""`doctor serve`: an OpenAI-compatible endpoint. This module holds only what `--help` needs."""

from dataclasses import dataclass

KEY_VARIABLE = "DOCTOR_API_KEY"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
REASONING_MODEL = "doctor"
PLAIN_MODEL = "doctor-plain"


@dataclass(frozen=True)
class Limits:
    requests: int = 64
    megabytes: int = 16

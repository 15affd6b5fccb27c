"""DOCTOR: a reasoner that makes chat models notice what people imply."""

from typing import TYPE_CHECKING, Any

from doctor.errors import DoctorError
from doctor.notes import Notes
from doctor.rationale import Hop, Rationale

if TYPE_CHECKING:
    from doctor.api import Doctor

__all__ = ["Doctor", "DoctorError", "Hop", "Notes", "Rationale"]


def __getattr__(name: str) -> Any:
    """`Doctor` loads on first use, so that the command line starts at once."""
    if name != "Doctor":
        raise AttributeError(f"module 'doctor' has no attribute {name!r}")
    from doctor.api import Doctor

    return Doctor

"""DOCTOR: a reasoner that makes chat models notice what people imply."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from doctor.errors import DoctorError
from doctor.notes import Notes
from doctor.rationale import Hop, Rationale

if TYPE_CHECKING:
    from doctor.api import Doctor
    from doctor.student import Student

__all__ = ["Doctor", "DoctorError", "Hop", "Notes", "Rationale", "Student"]
_LOADED_ON_USE = {"Doctor": "doctor.api", "Student": "doctor.student"}


def __getattr__(name: str) -> Any:
    """The models' classes load on first use, so that the command line starts at once."""
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'doctor' has no attribute {name!r}")
    return getattr(import_module(_LOADED_ON_USE[name]), name)

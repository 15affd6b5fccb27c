"""`doctor.json`: what makes a plain PEFT folder a reasoner."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from doctor.errors import DoctorError, first_problem

FILE_NAME = "doctor.json"
FORMAT_VERSION = 1


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Manifest(_Versioned):
    """How an adapter is to be prompted, on which base, and what made it."""

    prompt_format: str
    base: str
    base_revision: str | None
    base_sha256: str
    replies: bool
    replies_without_reasoning: bool
    examples: dict[str, int]
    data_sha256: str
    settings: dict[str, Any]
    validation_loss: float | None = None
    validation_examples: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        text = path.read_bytes()
        try:
            if _Versioned.model_validate_json(text).format_version > FORMAT_VERSION:
                raise DoctorError(f"{folder} was made by a newer dialogue-cot; upgrade to open it.")
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise DoctorError(f"{path} is damaged: {first_problem(error)}.") from None

    def write(self, folder: Path) -> None:
        """Whole or not at all, since the file's presence says that the folder is complete."""
        draft = folder / f"{FILE_NAME}.partial"
        draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(folder / FILE_NAME)

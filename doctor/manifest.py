"""`doctor.json`: what makes a plain PEFT folder one of our models."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from doctor.errors import DoctorError, first_problem
from doctor.files import write_lines
from doctor.rationale import HOPS

FILE_NAME = "doctor.json"
FORMAT_VERSION = 1

M = TypeVar("M", bound=BaseModel)


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Measure(BaseModel):
    """A share, measured on `count` validation cases."""

    name: str
    share: float
    count: int

    def __str__(self) -> str:
        return f"{self.name}: {self.share:.1%} of {self.count:,}"


class Manifest(_Versioned):
    """How an adapter is to be prompted, on which base, and what made it."""

    prompt_format: str
    base: str
    base_revision: str | None
    base_sha256: str
    hops: int = HOPS
    replies: bool = False
    replies_without_reasoning: bool = False
    examples: dict[str, int]
    data_sha256: str
    settings: dict[str, Any]
    validation_loss: float | None = None
    validation_examples: int = 0
    thresholds: dict[str, float] = {}
    measures: list[Measure] = []

    def findings(self) -> str:
        """A critic's thresholds and measures, as a Markdown list."""
        cuts = (f"Threshold `{name}`: {value:.3f}" for name, value in self.thresholds.items())
        return "\n".join(f"- {line}" for line in (*cuts, *self.measures))

    def expect(self, prompt_format: str, kind: str, name: str | Path) -> None:
        if self.prompt_format != prompt_format:
            raise DoctorError(
                f"{name} is not {kind}: its prompt format is {self.prompt_format}, not "
                f"{prompt_format}. If a newer dialogue-cot made it, upgrade."
            )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return read_versioned(folder / FILE_NAME, cls, FORMAT_VERSION)

    def write(self, folder: Path) -> None:
        """Whole or not at all, since the file's presence says that the folder is complete."""
        write_lines(folder / FILE_NAME, [self.model_dump_json(indent=2)])


def read_versioned(path: Path, model: type[M], newest: int) -> M:
    """The file that describes a folder, unless its format is later than `newest`."""
    text = path.read_bytes()
    try:
        if _Versioned.model_validate_json(text).format_version > newest:
            raise DoctorError(
                f"{path.parent} was made by a newer dialogue-cot; upgrade to open it."
            )
        return model.model_validate_json(text)
    except ValidationError as error:
        raise DoctorError(f"{path} is damaged: {first_problem(error)}.") from None

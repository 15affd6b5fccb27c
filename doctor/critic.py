"""The critics: of whether a rationale rests on its dialogue, and the part that all kinds share."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from doctor import shipped
from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.models.weights import Weights
from doctor.rationale import Rationale

if TYPE_CHECKING:
    from doctor.models.classifier import Classifier, Pair

FORMAT = "critic-1"


class TrainedCritic:
    """A folder from the critic trainer. Its model loads when it is first needed."""

    def __init__(self, name: str | Path, prompt_format: str, command: str) -> None:
        self._weights = Weights.find(name)
        if self._weights.manifest is None:
            raise DoctorError(f"{name} is not a critic; `{command}` makes one.")
        self.manifest = self._weights.manifest
        self.manifest.expect(prompt_format, f"a critic from `{command}`", name)
        self.identity = f"{prompt_format} {self._weights.sha256}"

    @cached_property
    def classifier(self) -> "Classifier":
        from doctor.models.classifier import Classifier

        return Classifier(self._weights, self.manifest.settings["max_length"])


class Critic(TrainedCritic):
    """The shipped critic, or one from `donut critic`."""

    def __init__(self, name: str | Path | None = None) -> None:
        super().__init__(name or shipped.CRITIC, FORMAT, "donut critic")
        self.name = str(name or "the shipped critic")
        self.threshold = self.manifest.thresholds["keep"]

    def score(self, cases: Iterable[tuple[Dialogue, Rationale]]) -> Iterator[float]:
        """For each case, the chance that the rationale is sound."""
        blind = self.manifest.settings["blind"]
        return self.classifier.score(pair(*case, blind) for case in cases)


def pair(dialogue: Dialogue, rationale: Rationale, blind: bool = False) -> "Pair":
    """What the critic reads. A `blind` one is a control, which gets no history."""
    return "" if blind else dialogue.transcript(), rationale.text

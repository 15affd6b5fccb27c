"""The kinds of model that write rationales, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator

from doctor.dialogue import Dialogue
from doctor.models.decoding import DEFAULT_SAMPLING, Sampling
from doctor.rationale import Rationale


class Reasoner(ABC):
    """`identity` stands for all that decides what the reasoner writes, so it can key a cache."""

    name: str
    identity: str

    @abstractmethod
    def stream(
        self, dialogue: Dialogue, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Rationale, None, None]:
        """The rationale so far, at least once. Its text only ever grows."""

    @abstractmethod
    def reason(
        self, dialogues: Iterable[Dialogue], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Rationale]:
        """A rationale for each dialogue, in order."""

"""The paper's single-hop rival: the triple student's inferences about the last turn alone."""

from collections.abc import Generator, Iterable, Iterator
from itertools import islice

from doctor.dialogue import Dialogue
from doctor.models.decoding import DEFAULT_SAMPLING, Sampling
from doctor.rationale import Hop, Rationale
from doctor.reasoners import Reasoner
from doctor.student import Student

NAME = "comet"
# Each relation's question, and how its answer opens.
ASKED = {
    "xReact": ("How does Person A feel?", "Person A feels"),
    "xIntent": ("Why does Person A say this?", "Person A means"),
    "xWant": ("What does Person A want next?", "Person A wants"),
}
MOST_CHARACTERS = 280


class CometReasoner(Reasoner):
    def __init__(self, student: Student) -> None:
        self._student = student
        self.name, self.identity = student.name, student.identity

    def stream(
        self, dialogue: Dialogue, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Rationale, None, None]:
        yield from self.reason([dialogue], sampling)

    def reason(
        self, dialogues: Iterable[Dialogue], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Rationale]:
        said = (" ".join(dialogue.turns[-1].split())[-MOST_CHARACTERS:] for dialogue in dialogues)
        queries = ((f'PersonX says "{turn}"', relation) for turn in said for relation in ASKED)
        inferences = self._student.infer_batch(queries, sampling)
        while tails := list(islice(inferences, len(ASKED))):
            hops = (
                Hop(relation, question, f"{opening} {_renamed(tail)}.")
                for (relation, (question, opening)), tail in zip(ASKED.items(), tails, strict=True)
            )
            yield Rationale(tuple(hops))


def _renamed(tail: str) -> str:
    return tail.replace("PersonX", "Person A").replace("PersonY", "Person B")

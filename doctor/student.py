"""The triple student: a small COMET-style model, from an event and a relation to an inference."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from doctor import shipped
from doctor.errors import DoctorError
from doctor.format import TrainingExample
from doctor.models.decoding import DEFAULT_SAMPLING, Generation, Sampling
from doctor.models.loading import EngineChoice, load_model
from doctor.models.model import Model
from doctor.models.rules import one_line
from doctor.models.template import Template
from doctor.models.weights import Weights
from doctor.triples import Triple, stem

FORMAT = "triples-1"
MOST_TOKENS = 24


class Student:
    """Threads may share it."""

    def __init__(self, model: Model, name: str, identity: str) -> None:
        self.model, self.name, self.identity = model, name, f"{identity} {model.description}"

    @classmethod
    def load(
        cls,
        name: str | Path | None = None,
        *,
        base: str | Path | None = None,
        engine: str = EngineChoice.AUTO,
    ) -> "Student":
        """The shipped student, or a folder or hub name from `donut atomic train`."""
        weights = Weights.find(name or shipped.STUDENT, base)
        if weights.manifest is None:
            raise DoctorError(f"{name} is not a student; `donut atomic train` makes one.")
        weights.manifest.expect(FORMAT, "a student from `donut atomic train`", weights.name)
        weights = Weights(str(name or "comet"), weights.base, weights.adapter)
        return cls(load_model(weights, engine), weights.name, weights.sha256)

    def infer(self, event: str, relation: str) -> str:
        """The likeliest inference. The event's people are PersonX and PersonY."""
        return next(self.infer_batch([(event, relation)]))

    def infer_batch(
        self, queries: Iterable[tuple[str, str]], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[str]:
        template = self.model.template
        jobs = (
            Generation(_prompt(template, *query), one_line(template, MOST_TOKENS), sampling)
            for query in queries
        )
        return (
            done.text.strip().partition("\n")[0].rstrip(". ") for done in self.model.generate(jobs)
        )


def training_example(template: Template, triple: Triple) -> TrainingExample:
    target = template.encode(f" {triple.tail.rstrip('.')}.") + template.encode("\n")
    return TrainingExample(_prompt(template, triple.head, triple.relation), target)


def _prompt(template: Template, event: str, relation: str) -> list[int]:
    return template.opening + template.encode(stem(event, relation))

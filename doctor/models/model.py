"""The one way to run a local model: generate in batches, stream, and score."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from statistics import fmean
from typing import TypeVar

from doctor.models.decoding import Completion, Generation, Job, Scoring
from doctor.models.template import Template

J = TypeVar("J", bound=Job)

# Prompt and output together. It bounds the memory and the time that one chat can take.
MOST_TOKENS = 4096


class Model(ABC):
    """A back end implements `run`. Any number of threads may use one model at once."""

    description: str
    is_encoder_decoder = False
    guessing = False  # whether it makes use of a job's `phrases`

    def __init__(self, template: Template, positions: int | None) -> None:
        self.template = template
        self.context = min(positions or MOST_TOKENS, MOST_TOKENS)

    @abstractmethod
    def run(self, jobs: Iterable[J]) -> Generator[J, None, None]:
        """Work on the jobs until all finish, yielding each whenever it may have grown.

        Jobs are drawn as there is room for them. Closing the generator stops the work.
        """

    def stream(self, job: Generation) -> Generator[Completion, None, None]:
        """All that the job has written so far, each time that there is more."""
        with closing(self.run([job])) as steps:
            for _ in steps:
                yield (completion := self._so_far(job))
                if completion.finish:
                    return

    def generate(self, jobs: Iterable[Generation]) -> Iterator[Completion]:
        """What each job writes, in the order given."""
        return map(self._so_far, self._finished(jobs))

    def score(self, pairs: Iterable[tuple[Sequence[int], Sequence[int]]]) -> Iterator[list[float]]:
        """For each prompt and text, the log-probability of each of the text's tokens."""
        for job in self._finished(Scoring(prompt, text) for prompt, text in pairs):
            yield job.log_probabilities

    def _finished(self, jobs: Iterable[J]) -> Iterator[J]:
        """The jobs, finished and in the order given, each as soon as it can be."""
        waiting: deque[J] = deque()

        def noted() -> Iterator[J]:
            for job in jobs:
                waiting.append(job)
                yield job

        with closing(self.run(noted())) as steps:
            for _ in steps:
                while waiting and waiting[0].finish:
                    yield waiting.popleft()
        yield from waiting

    def _so_far(self, job: Generation) -> Completion:
        finish = job.finish  # read first: another thread may be advancing the job
        written = job.written
        text = self.template.decode(written)
        # A character can span tokens, and reads as U+FFFD until its last one comes.
        text = text if finish else text.rstrip("\ufffd")
        likelihood = fmean(job.log_probabilities) if job.log_probabilities else None
        return Completion(text, finish, job.start, len(written), likelihood)

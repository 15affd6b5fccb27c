"""Forms the transformers back end's batches: of similar length, and capped in size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from doctor.models.decoding import Job, Scoring, common_length
from doctor.models.model import J

# Jobs in a row whose prompts open with this many tokens in common read those once.
SHORTEST_SHARED = 16
BATCHES_SORTED_TOGETHER = 4


@dataclass(frozen=True)
class Caps:
    """So that memory does not follow the input. Tokens are those of the padded prompts."""

    rows: int
    tokens: int
    logits: int


CAPS = Caps(rows=32, tokens=8192, logits=1024)
CUDA_CAPS = Caps(rows=256, tokens=65_536, logits=8192)


def ahead(job: Job) -> list[int]:
    return job.ahead if isinstance(job, Scoring) else []


def families(jobs: Iterable[J]) -> list[list[J]]:
    """Runs of jobs that open alike, such as the candidates of one turn."""
    runs: list[list[J]] = []
    shared = 0
    for job in jobs:
        common = common_length(runs[-1][0].tokens, job.tokens) if runs else 0
        if common >= max(SHORTEST_SHARED, shared // 2):
            runs[-1].append(job)
            shared = min(shared or common, common)
        else:
            runs.append([job])
            shared = 0
    return runs


def shared_length(family: Sequence[Job]) -> int:
    """It leaves each job its last token, whose logits are wanted."""
    return min(common_length(family[0].tokens, job.tokens[:-1]) for job in family)


def batches(jobs: Iterable[J], caps: Caps) -> Iterator[list[J]]:
    upcoming = iter(jobs)
    while window := list(islice(upcoming, BATCHES_SORTED_TOGETHER * caps.rows)):
        batch: list[J] = []
        width = logits = 0
        for family in sorted(families(window), key=lambda family: _length(family[0])):
            for job in family:
                width, logits = max(width, _length(job)), logits + len(ahead(job))
                full = (len(batch) + 1) * width > caps.tokens or logits > caps.logits
                if batch and (full or len(batch) == caps.rows):
                    yield batch
                    batch, width, logits = [], _length(job), len(ahead(job))
                batch.append(job)
        yield batch


def _length(job: Job) -> int:
    return len(job.tokens) + len(ahead(job))

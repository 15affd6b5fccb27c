"""Each source's metrics, and the differences between sources with paired bootstrap intervals."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from agent.evaluation.experiment import Arm
from agent.evaluation.knowledge import BASELINE
from agent.evaluation.metrics import Metric, likelihood_metrics, mean, text_metrics
from doctor.examples import Example

RESAMPLES = 2000
JUDGE_WINS = "judge wins"


@dataclass(frozen=True)
class Difference:
    """A difference, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Summary:
    examples: int
    dialogues: int
    models: dict[str, str]
    metrics: dict[str, dict[str, float]]  # by source, then metric
    differences: dict[str, dict[str, Difference]]  # by "source - rival", then metric
    empty_rationales: dict[str, int]
    unreadable_verdicts: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def summarise(
    examples: Sequence[Example], arms: dict[str, Arm], models: dict[str, str], seed: int
) -> Summary:
    metrics = {source: _metrics(examples, arm) for source, arm in arms.items()}
    # Turns of one dialogue are not independent, so whole dialogues are resampled.
    numbers: dict[str, int] = {}
    dialogue = [numbers.setdefault(example.context[0], len(numbers)) for example in examples]
    pairs = [(source, BASELINE) for source in arms if source != BASELINE]
    if {"doctor", "unrelated"} <= arms.keys():
        pairs.append(("doctor", "unrelated"))
    even = {JUDGE_WINS: mean([50.0] * len(examples))}
    differences = {}
    for source, rival in pairs:
        against = metrics[rival] | (even if rival == BASELINE else {})
        differences[f"{source} - {rival}"] = {
            name: paired_bootstrap(metric, against[name], dialogue, seed)
            for name, metric in metrics[source].items()
            if name in against
        }
    return Summary(
        len(examples),
        len(numbers),
        models,
        {source: {name: m.value for name, m in own.items()} for source, own in metrics.items()},
        differences,
        {s: sum(not r for r in arm.rationales) for s, arm in arms.items() if s != BASELINE},
        {source: arm.wins.count(None) for source, arm in arms.items() if arm.wins},
    )


def paired_bootstrap(ours: Metric, theirs: Metric, groups: Sequence[int], seed: int) -> Difference:
    """Both sides see the same resamples of the groups, which are numbered from 0."""
    count = max(groups) + 1
    membership = np.asarray(groups)
    generator = np.random.default_rng(seed)
    samples = []
    for _ in range(RESAMPLES):
        weights = np.bincount(generator.integers(count, size=count), minlength=count)[membership]
        samples.append(
            ours.of_sums(weights @ ours.counts) - theirs.of_sums(weights @ theirs.counts)
        )
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return Difference(ours.value - theirs.value, float(low), float(high))


def _metrics(examples: Sequence[Example], arm: Arm) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    if arm.responses:
        references = [[e.given_reply, *(e.other_replies or ())] for e in examples]
        metrics |= text_metrics(arm.responses, references)
    if arm.scores:
        metrics |= likelihood_metrics(arm.scores)
    if arm.wins:
        metrics[JUDGE_WINS] = mean([None if win is None else 100 * win for win in arm.wins])
    return {name: metric for name, metric in metrics.items() if not math.isnan(metric.value)}

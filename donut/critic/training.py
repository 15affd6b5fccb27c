"""Trains a critic on examples, and sets its threshold on held-out dialogues."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from doctor import critic
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.manifest import Manifest, Measure
from doctor.models.classifier import Classifier
from doctor.training.card import About
from doctor.training.critic import train_critic
from doctor.training.run import hold_out
from doctor.training.start import Start
from donut.critic import CriticSettings, negatives
from donut.critic.negatives import Kind

MOST_HELD_OUT = 500
FEWEST_TO_VALIDATE = 2
ABOUT = About(
    "DONUT critic",
    """\
A LoRA classifier that gives the chance that a rationale rests on its dialogue's history. It is the
rationale-to-context filter of Chae et al., *Dialogue Chain-of-Thought Distillation for
Commonsense-aware Conversational Agents* (EMNLP 2023), and was trained with dialogue-cot. Use it
with `donut build --critic path/to/this/folder`.""",
    """\
It checks a rationale against the history, not against the world. Its threshold suits rationales
like those that it was trained on.""",
    "text-classification",
)


def split(
    examples: Sequence[Example], validation: Sequence[Example] | None, seed: int
) -> tuple[list[Example], list[Example]]:
    """The examples to train and to validate on, with no dialogue in both and no empty rationale."""
    examples = [example for example in examples if example.given_rationale]
    if validation is None:
        examples, validation = hold_out(examples, seed, MOST_HELD_OUT)
    validation = [example for example in validation if example.given_rationale]
    held = {example.context[0] for example in validation}
    examples = [example for example in examples if example.context[0] not in held]
    if (
        min(len({e.context[0] for e in part}) for part in (examples, validation))
        < FEWEST_TO_VALIDATE
    ):
        raise DoctorError(
            "A critic needs rationales for at least 40 dialogues, or for 2 others beside 2 in "
            "--validation."
        )
    return examples, validation


def train(
    examples: Sequence[Example],
    validation: Sequence[Example],
    out: Path,
    settings: CriticSettings,
    start: Start | None = None,
) -> Manifest:
    chance = random.Random(settings.seed)
    groups = []
    for example in examples:
        pair = partial(critic.pair, example.dialogue, blind=settings.blind)
        unsound = negatives.for_training(example, examples, chance)
        if settings.blind:  # the control has only to tell counterfactuals, and learns just that
            unsound = [r for r in unsound if r.hops == example.counterfactual]
        if unsound:
            groups.append(
                [(pair(example.given_rationale), True), *((pair(r), False) for r in unsound)]
            )
    if not groups:
        raise DoctorError("No example has a `counterfactual` that differs from its rationale.")
    calibrate = partial(_calibrate, validation, settings)
    sources = Counter(example.source for example in examples)
    return train_critic(groups, calibrate, out, settings, critic.FORMAT, ABOUT, sources, start)


def _calibrate(
    validation: Sequence[Example], settings: CriticSettings, model: Classifier
) -> tuple[dict[str, float], list[Measure]]:
    chance = random.Random(settings.seed)
    real: list[float] = []
    compared: dict[Kind, list[tuple[float, float]]] = {kind: [] for kind in Kind}
    for example in validation:
        unsound = negatives.for_validation(example, validation, chance)
        rationales = (example.given_rationale, *unsound.values())
        own, *others = model.score(
            critic.pair(example.dialogue, rationale, settings.blind) for rationale in rationales
        )
        real.append(own)
        for kind, other in zip(unsound, others, strict=True):
            compared[kind].append((own, other))

    threshold = best_threshold(real, [other for pairs in compared.values() for _, other in pairs])
    outcomes = {
        f"Ranks the real rationale above {kind}": [own > other for own, other in pairs]
        for kind, pairs in compared.items()
    }
    outcomes["Plain accuracy on rationales and their counterfactuals"] = [
        right
        for own, other in compared[Kind.COUNTERFACTUAL]
        for right in (own >= threshold, other < threshold)
    ]
    outcomes["Real rationales kept"] = [own >= threshold for own in real]
    return {"keep": threshold}, [
        Measure(name=name, share=sum(cases) / len(cases), count=len(cases))
        for name, cases in outcomes.items()
        if cases
    ]


def best_threshold(sound: Sequence[float], unsound: Sequence[float]) -> float:
    """The cut at which the two classes' shares of errors have the least sum."""
    cuts = np.unique([*sound, *unsound])
    lost = np.searchsorted(np.sort(sound), cuts) / len(sound)
    caught = np.searchsorted(np.sort(unsound), cuts) / len(unsound)
    best = int(np.argmax(caught - lost))
    return float(cuts[max(best - 1, 0) : best + 1].mean())

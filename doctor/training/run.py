"""`doctor train`: from examples to a reasoner's folder."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from doctor import format as text_format
from doctor import progress
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.manifest import Manifest
from doctor.models import hub
from doctor.models.libraries import load_template
from doctor.models.weights import Weights
from doctor.rationale import HOPS
from doctor.training import mix
from doctor.training.card import About
from doctor.training.folder import Workplace, plan_run, train_into
from doctor.training.language import NEXT_TOKEN
from doctor.training.lora import fit
from doctor.training.settings import TrainSettings
from doctor.training.start import Start

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 50
SUMMARY = """\
A LoRA adapter that reads a dialogue and writes up to {hops} question-answer hops about what it
implies{replies}. It follows Chae et al., *Dialogue Chain-of-Thought Distillation for
Commonsense-aware Conversational Agents* (EMNLP 2023), and was trained with dialogue-cot.

```python
from doctor import Doctor

print(Doctor.load("path/to/this/folder").reason(["I've been up since four."]))
```"""
LIMITS = """\
A rationale is a small model's guess. It can invent details or contradict the dialogue, so do not
rely on it for medical, legal or safety decisions."""


def train(
    examples: Sequence[Example],
    out: Path,
    settings: TrainSettings,
    validation: Sequence[Example] | None = None,
    start: Weights | None = None,
    replayed: Sequence[Example] = (),
) -> Manifest:
    """Train a reasoner into `out`. The same call resumes a run that was cut short.

    It goes on from the adapter `start`, if given, whose base, rank and layers then hold.
    `replayed` teaches again what that had learnt.
    """
    earlier = Start.of(start, text_format.NAME, "a reasoner") if start else None
    if earlier:
        if earlier.manifest.replies and not (settings.reply or settings.reply_source or replayed):
            raise DoctorError(
                f"{earlier.weights.name} also writes replies, and would unlearn that; add --reply."
            )
        settings = earlier.shape(settings)
    if validation is None:
        examples, validation = hold_out(examples, settings.seed)
    fmt = text_format.Format(load_template(hub.fetch(settings.base)))
    rows = mix.training_rows(examples, fmt, settings)
    if earlier:
        learnt = earlier.manifest
        share = settings.direct_share * learnt.replies_without_reasoning
        as_before = replace(settings, reply=learnt.replies, reply_source=(), direct_share=share)
        rows += mix.training_rows(replayed, fmt, as_before)
    validation_rows = [mix.encode(example, fmt, settings) for example in validation]
    plan = plan_run(
        settings,
        [*((row.prompt, row.target) for row in rows), *([start.sha256] if start else [])],
        prompt_format=text_format.NAME,
        hops=max(HOPS, *(len(example.given_rationale) for example in examples)),
        replies=any(mix.teaches_reply(example, settings) for example in examples),
        replies_without_reasoning=bool(mix.without_reasoning(examples, settings)),
        examples=Counter(example.source for example in examples),
    )
    if earlier:
        earlier.carry_over(plan)

    def work(place: Workplace) -> dict[str, Any]:
        progress.say(f"Training on {len(examples):,} examples, validating on {len(validation)}.")
        loss = fit(
            NEXT_TOKEN, rows, validation_rows, settings, place, start.adapter if start else None
        )
        return {"validation_loss": loss, "validation_examples": len(validation)}

    summary = SUMMARY.format(hops=plan.hops, replies=", and then the reply" * plan.replies)
    return train_into(out, plan, About("DOCTOR reasoner", summary, LIMITS), work)


def hold_out(
    examples: Sequence[Example], seed: int, most: int = MOST_HELD_OUT
) -> tuple[list[Example], list[Example]]:
    """Split off a few whole dialogues, known by how they open, to validate on."""
    openings = sorted({example.context[0] for example in examples})
    count = min(int(len(openings) * HELD_OUT_SHARE), most)
    held = set(random.Random(seed).sample(openings, count))
    return (
        [example for example in examples if example.context[0] not in held],
        [example for example in examples if example.context[0] in held],
    )

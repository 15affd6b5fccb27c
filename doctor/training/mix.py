"""Decides what each example teaches: its rationale, its reply, or its reply with no reasoning."""

import random
from collections.abc import Sequence

from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.format import Format, TrainingExample
from doctor.rationale import MAX_HOPS
from doctor.training.settings import TrainSettings


def training_rows(
    examples: Sequence[Example], text_format: Format, settings: TrainSettings
) -> list[TrainingExample]:
    """One row an example, more for empty rationales, and a share again without reasoning."""
    if unknown := set(settings.reply_source) - {example.source for example in examples}:
        raise DoctorError(f"--reply-source: no example's id starts with {min(unknown)}/.")
    rows = []
    for example in examples:
        copies = 1 if example.rationale else settings.empty_weight
        rows += [encode(example, text_format, settings)] * copies
    direct = without_reasoning(examples, settings)
    return rows + [encode(example, text_format, settings, reasoning=False) for example in direct]


def without_reasoning(examples: Sequence[Example], settings: TrainSettings) -> list[Example]:
    """The examples whose reply is taught a second time, with reasoning switched off."""
    replying = [example for example in examples if teaches_reply(example, settings)]
    count = round(len(replying) * settings.direct_share)
    return random.Random(settings.seed).sample(replying, count)


def teaches_reply(example: Example, settings: TrainSettings) -> bool:
    return example.source in settings.reply_source if settings.reply_source else settings.reply


def encode(
    example: Example, text_format: Format, settings: TrainSettings, reasoning: bool = True
) -> TrainingExample:
    rationale = example.given_rationale
    if len(rationale) > MAX_HOPS:
        raise DoctorError(f"{example.place} has {len(rationale)} hops; the limit is {MAX_HOPS}.")
    if not all(hop.question and hop.answer for hop in rationale):
        raise DoctorError(f"{example.place} has a hop with an empty question or answer.")
    reply = example.given_reply if teaches_reply(example, settings) else None
    try:
        return text_format.training_example(
            example.dialogue, rationale if reasoning else None, reply, settings.max_length
        )
    except DoctorError:
        raise DoctorError(
            f"{example.place} does not fit in {settings.max_length:,} tokens even with only its "
            "last turn; raise --max-length."
        ) from None

"""`doctor train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from doctor.training.settings import TrainSettings
from ui.commands.groups import Group, grouped
from ui.commands.lora import LORA_OPTIONS, StartFrom, option
from ui.commands.options import Config
from ui.commands.sources import ReadingOptions, Sources, Validation, ValidationLimit

_OPTIONS = {
    "reply": option(bool, "Also learn the reply after the rationale."),
    "reply_source": option(
        list[str] | None, "Learn replies only where the id starts with this source."
    ),
    "direct_share": option(float, "Share of replies also learnt with reasoning off.", min=0, max=1),
    "empty_weight": option(int, "How many times an empty rationale is shown.", min=1),
}
TrainOptions = Annotated[
    TrainSettings, Group(TrainSettings, LORA_OPTIONS | _OPTIONS, {"reply_source": tuple})
]


@grouped
def train(
    data: Sources,
    out: Annotated[Path, Option(help="The folder for the adapter. The same command resumes.")],
    reading: ReadingOptions,
    settings: TrainOptions,
    start: StartFrom = None,
    validation: Validation = None,
    validation_limit: ValidationLimit = 200,
    config: Config = None,
) -> None:
    """Train a reasoner with LoRA or QLoRA, on examples that have a `rationale`."""
    from doctor import progress
    from donut.sources.reader import Reader, read_validation

    examples = list(Reader(data, reading).examples())
    held_out = read_validation(validation, reading, validation_limit)
    settings = replace(settings, reply=settings.reply or bool(settings.reply_source))

    from doctor.models.weights import Weights
    from doctor.training import run

    run.train(examples, out, settings, held_out, Weights.find(start) if start else None)
    progress.say(f"Try it with: doctor chat --reasoner {out}")

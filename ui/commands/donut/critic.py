"""`donut critic`."""

from dataclasses import replace
from typing import Annotated

from doctor.models.loading import EngineChoice
from donut.critic import CriticSettings
from donut.run import RationaleSettings
from ui.commands.donut import options
from ui.commands.groups import Group, grouped
from ui.commands.lora import LORA_OPTIONS, StartFrom, option
from ui.commands.options import Config
from ui.commands.sources import ReadingOptions, Sources, Validation, ValidationLimit

_BLIND = {"blind": option(bool, "Train a control that never sees the history.")}


@grouped
def critic(
    data: Sources,
    out: options.Out,
    reading: ReadingOptions,
    teaching: options.TeacherOptions,
    asked: Annotated[
        RationaleSettings, Group(RationaleSettings, options.ASKED_OPTIONS, options.ASKED_PARSERS)
    ],
    settings: Annotated[CriticSettings, Group(CriticSettings, LORA_OPTIONS | _BLIND)],
    start: StartFrom = None,
    validation: Validation = None,
    validation_limit: ValidationLimit = 1000,
    engine: options.Engine = EngineChoice.AUTO,
    yes: options.Yes = False,
    config: Config = None,
) -> None:
    """Train a critic on examples with a `rationale`. The teacher adds missing counterfactuals."""
    from doctor import progress
    from donut.sources.reader import Reader, read_validation

    examples = list(Reader(data, reading).examples())
    held_out = read_validation(validation, reading, validation_limit)

    from doctor.critic import FORMAT
    from doctor.models.weights import Weights
    from doctor.training.start import Start
    from donut.critic import counterfactuals, training

    earlier = Start.of(Weights.find(start), FORMAT, "a critic") if start else None
    examples, held_out = training.split(examples, held_out, settings.seed)
    both = counterfactuals.completed(
        [*examples, *held_out],
        out / "counterfactuals",
        teaching,
        replace(asked, candidates=1),
        engine,
        options.confirmation(yes),
    )
    if not teaching.dry_run:
        examples, held_out = both[: len(examples)], both[len(examples) :]
        manifest = training.train(examples, held_out, out, settings, earlier)
        print(manifest.findings())
        progress.say(f"Use it with: donut build --critic {out}")

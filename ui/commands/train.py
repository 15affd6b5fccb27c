"""`doctor train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from doctor.training.settings import TrainSettings as Defaults
from ui.commands.options import Config, Limit, Seed


def train(
    data: Annotated[list[str], Argument(help="Examples with a `rationale`; - is standard input.")],
    out: Annotated[Path, Option(help="The folder for the adapter. The same command resumes.")],
    base: Annotated[str, Option(help="A causal model: hub name or folder.")] = Defaults.base,
    validation: Annotated[
        str | None, Option(help="Examples to validate on, in place of a few held out of DATA.")
    ] = None,
    validation_limit: Annotated[
        int, Option(min=1, help="Use only the first N of --validation.")
    ] = 200,
    reply: Annotated[
        bool, Option(help="Also learn the reply after the rationale.")
    ] = Defaults.reply,
    reply_source: Annotated[
        list[str] | None, Option(help="Learn replies only where the id starts with this source.")
    ] = None,
    direct_share: Annotated[
        float, Option(min=0, max=1, help="Share of replies also learnt with reasoning off.")
    ] = Defaults.direct_share,
    empty_weight: Annotated[
        int, Option(min=1, help="How many times an empty rationale is shown.")
    ] = Defaults.empty_weight,
    qlora: Annotated[bool, Option(help="Hold the base model in 4 bits.")] = Defaults.qlora,
    rank: Annotated[int, Option(min=1, help="LoRA rank.")] = Defaults.rank,
    layers: Annotated[
        int | None, Option(min=1, help="Adapt only the top N layers, which trains faster.")
    ] = Defaults.layers,
    learning_rate: Annotated[
        float, Option(min=0, help="Peak learning rate.")
    ] = Defaults.learning_rate,
    epochs: Annotated[float, Option(min=0.01, help="Passes over the data.")] = Defaults.epochs,
    batch_size: Annotated[
        int, Option(min=1, help="Examples to an optimiser step.")
    ] = Defaults.batch_size,
    max_length: Annotated[
        int, Option(min=32, help="Tokens to an example; the oldest turns go first.")
    ] = Defaults.max_length,
    limit: Limit = None,
    seed: Seed = Defaults.seed,
    config: Config = None,
) -> None:
    """Train a reasoner with LoRA or QLoRA."""
    from doctor import progress
    from doctor.examples import read_examples

    examples = read_examples(data, limit)
    held_out = read_examples([validation], validation_limit) if validation else None
    settings = Defaults(
        base=base,
        reply=reply or bool(reply_source),
        reply_source=tuple(reply_source or ()),
        direct_share=direct_share,
        empty_weight=empty_weight,
        qlora=qlora,
        rank=rank,
        layers=layers,
        learning_rate=learning_rate,
        epochs=epochs,
        batch_size=batch_size,
        max_length=max_length,
        seed=seed,
    )

    from doctor.training import run

    run.train(examples, out, settings, held_out)
    progress.say(f"Try it with: doctor chat --reasoner {out}")

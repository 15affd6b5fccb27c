"""The options of the LoRA trainer, shared by every command that trains."""

from typing import Annotated

from typer import Option

from ui.commands.groups import panel
from ui.commands.options import Seed

StartFrom = Annotated[
    str | None, Option(help="Go on from this adapter, with its base, rank and layers.")
]
option = panel("Training")
LORA_OPTIONS = {
    "base": option(str, "The model to adapt: hub name or folder."),
    "qlora": option(bool, "Hold the base model in 4 bits."),
    "rank": option(int, "LoRA rank.", min=1),
    "layers": option(int | None, "Adapt only the top N layers, which trains faster.", min=1),
    "learning_rate": option(float, "Peak learning rate.", min=0),
    "epochs": option(float, "Passes over the data.", min=0.01),
    "batch_size": option(int, "Examples to an optimiser step.", min=1),
    "max_length": option(int, "Tokens to an example; the oldest turns go first.", min=32),
    "seed": Seed,
}

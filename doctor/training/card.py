"""The model card of a trained adapter."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from doctor.credits import NON_COMMERCIAL, credits_table, restricted, settings_table
from doctor.manifest import Manifest

TEXT = """---
{metadata}
---

# {about.title} on {base}

{about.summary}

The folder also opens with plain `peft`. Its prompt format is `{prompt_format}`, described in
dialogue-cot's docs/formats.md.

## Data

{sources}

{terms}

## Training

{settings}

{validation}

## Limits

{about.limits}
"""


@dataclass(frozen=True)
class About:
    """What a card says of one kind of model."""

    title: str
    summary: str
    limits: str
    pipeline: str = "text-generation"


def write_card(manifest: Manifest, about: About, folder: Path) -> None:
    non_commercial = restricted(manifest.examples)
    on_hub = manifest.base_revision is not None
    metadata = ModelCardData(
        base_model=manifest.base if on_hub else None,
        library_name="peft",
        pipeline_tag=about.pipeline,
        license=NON_COMMERCIAL if non_commercial else None,
        tags=["lora", "dialogue", "commonsense", "dialogue-cot"],
    )
    settings = {name: value for name, value in manifest.settings.items() if name != "base"}
    text = TEXT.format(
        metadata=metadata.to_yaml(),
        about=about,
        base=manifest.base if on_hub else Path(manifest.base).name,
        prompt_format=manifest.prompt_format,
        sources=credits_table(manifest.examples),
        terms="Because of this data, the adapter is for **non-commercial use only**."
        if non_commercial
        else "The terms of the base model and of the data apply to the adapter.",
        settings=settings_table(settings),
        validation=_validation(manifest),
    )
    ModelCard(text).save(folder / "README.md")


def _validation(manifest: Manifest) -> str:
    if manifest.measures:
        return f"On held-out data:\n\n{manifest.findings()}"
    if manifest.validation_loss is None:
        return "No validation data was given."
    return (
        f"Validation loss: {manifest.validation_loss:.3f} nats a token, on "
        f"{manifest.validation_examples} examples."
    )

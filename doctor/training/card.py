"""The model card of a trained reasoner."""

from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from doctor.credits import CREDITS
from doctor.manifest import Manifest

TEXT = """---
{metadata}
---

# DOCTOR reasoner on {base}

A LoRA adapter that reads a dialogue and writes up to three question-answer hops about what it
implies{replies}. It follows Chae et al., *Dialogue Chain-of-Thought Distillation for
Commonsense-aware Conversational Agents* (EMNLP 2023), and was trained with dialogue-cot.

```python
from doctor import Doctor

print(Doctor.load("path/to/this/folder").reason(["I've been up since four."]))
```

The folder also opens with plain `peft`. Its prompt format is `{prompt_format}`, described in
dialogue-cot's docs/formats.md.

## Data

| source | examples | credit | terms |
| --- | --- | --- | --- |
{sources}

{terms}

## Training

| setting | value |
| --- | --- |
{settings}

{validation}

## Limits

A rationale is a small model's guess. It can invent details or contradict the dialogue, so do not
rely on it for medical, legal or safety decisions.
"""


def write_card(manifest: Manifest, folder: Path) -> None:
    credits = {source: CREDITS.get(source) for source in manifest.examples}
    restricted = any(credit and not credit.commercial for credit in credits.values())
    on_hub = manifest.base_revision is not None
    metadata = ModelCardData(
        base_model=manifest.base if on_hub else None,
        library_name="peft",
        pipeline_tag="text-generation",
        license="cc-by-nc-sa-4.0" if restricted else None,
        tags=["lora", "dialogue", "commonsense", "dialogue-cot"],
    )
    sources = [
        f"| {source} | {manifest.examples[source]:,} | "
        + (f"{credit.authors} | {credit.terms} |" if credit else "the trainer's own | not stated |")
        for source, credit in credits.items()
    ]
    settings = {name: value for name, value in manifest.settings.items() if name != "base"}
    text = TEXT.format(
        metadata=metadata.to_yaml(),
        base=manifest.base if on_hub else Path(manifest.base).name,
        replies=", and then the reply" if manifest.replies else "",
        prompt_format=manifest.prompt_format,
        sources="\n".join(sources),
        terms="Because of this data, the adapter is for **non-commercial use only**."
        if restricted
        else "The terms of the base model and of the data apply to the adapter.",
        settings="\n".join(f"| {name} | {value} |" for name, value in settings.items()),
        validation="No validation data was given."
        if manifest.validation_loss is None
        else f"Validation loss: {manifest.validation_loss:.3f} nats a token, on "
        f"{manifest.validation_examples} examples.",
    )
    ModelCard(text).save(folder / "README.md")

"""The dataset card of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from huggingface_hub import DatasetCardData

from doctor.credits import NON_COMMERCIAL, cell, credits_table, restricted, settings_table
from donut.filters.selection import KEPT, funnel
from donut.run.folder import RationaleRecord

TEXT = """---
{metadata}
---

# Dialogue rationales

{kept:,} rationales for {turns:,} turns, each a chain of questions and answers that leads from a
dialogue to its reply. {origin} The method is DONUT's (Chae et al., *Dialogue Chain-of-Thought
Distillation for Commonsense-aware Conversational Agents*, EMNLP 2023), as built by dialogue-cot.
{unfinished}
In `context`, the last turn is Person A's, and Person B says the `reply`. `critic` is the chance
that the rationale rests on the history, and `helpfulness` is how many times likelier it makes each
token of the reply. `extra` holds any other fields of the source, as JSON.

## Sources

{sources}

{terms}

{dialogues}

## Filters

| filter | removed | left |
| --- | --- | --- |
| (all candidates) | | {total:,} |
{funnel}

## Settings

{settings}"""


def card(record: RationaleRecord, splits: Sequence[str]) -> str:
    counts = Counter(record.counts)
    non_commercial = restricted([*record.kept_by_source, *record.sources])
    files = [{"split": split, "path": f"data/{split}.parquet"} for split in splits]
    metadata = DatasetCardData(
        license=NON_COMMERCIAL if non_commercial else None,
        annotations_creators=["machine-generated"] if record.teacher else None,
        task_categories=["text-generation"],
        tags=["dialogue", "commonsense", "dialogue-cot"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    models = {
        "teacher": record.teacher or "none",
        "critic": record.critic or "none: this filter was switched off",
        "helpfulness scorer": record.scorer or "none: this filter was switched off",
    }
    return TEXT.format(
        metadata=metadata.to_yaml(),
        kept=counts[KEPT],
        turns=record.turns,
        origin="A language model wrote them, and no person has checked them."
        if record.teacher
        else "They came with the sources, and were only filtered here.",
        unfinished="\n**The build is unfinished.**\n" if record.unfinished else "",
        sources=credits_table(record.kept_by_source),
        terms="Because of these sources, the dataset is for **non-commercial use only**."
        if non_commercial
        else "The terms of the sources and of the teacher apply.",
        dialogues="\n".join(
            f"- {cell(name)}, dialogues: " + "; ".join(f"{n:,} {fate}" for fate, n in fates.items())
            for name, fates in record.sources.items()
        ),
        total=counts.total(),
        funnel="\n".join(
            f"| {name} | {gone:,} | {left:,} |" for name, gone, left in funnel(counts)
        ),
        settings=settings_table(models | record.settings | asdict(record.thresholds)),
    )

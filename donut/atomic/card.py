"""The size and diversity of a set of triples, and the card of a triple run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from huggingface_hub import DatasetCardData

from doctor.credits import settings_table
from doctor.examples import letters
from donut.atomic.rows import Row
from donut.filters.selection import KEPT
from donut.run.folder import TripleRecord

# An inference is softly unique if its BLEU-2 against the others of its event and relation is lower.
MOST_BLEU = 50
# BLEU is slow, so of a larger set the share is measured on the first this many.
MOST_COMPARED = 20_000
TEXT = """---
{metadata}
---

# Commonsense triples

If-then inferences about {events:,} everyday events, in ATOMIC10x's format, after West et al.,
*Symbolic Knowledge Distillation* (NAACL 2022), as built by dialogue-cot. {origin}
{unfinished}
{sizes}

Left out in the clean-up: {removed}.

{ratings[0]:,} triples have a person's rating (`valid`), and {ratings[1]:,} are model-labelled
(`valid_by_model`). `likelihood` is the teacher's mean token log-probability.

## Settings

{settings}"""


def sizes_table(sets: dict[str, Iterable[Row]]) -> str:
    lines = ["| set | triples | unique inferences | softly unique |", "| --- | --- | --- | --- |"]
    for name, rows in sets.items():
        lines.append(f"| {name} | {' | '.join(f'{count:,}' for count in diversity(rows))} |")
    return "\n".join(lines)


def diversity(rows: Iterable[Row]) -> tuple[int, int, int]:
    """How many triples there are, how many different inferences, and how many softly unique."""
    from sacrebleu import BLEU

    bleu = BLEU(lowercase=True, max_ngram_order=2, effective_order=True, smooth_method="none")
    distinct: set[int] = set()
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    size = 0
    for size, row in enumerate(rows, 1):
        distinct.add(hash(letters(row.tail)))
        if size <= MOST_COMPARED:
            others = groups[row.head, row.relation]
            if not others or bleu.sentence_score(row.tail, others).score < MOST_BLEU:
                others.append(row.tail)
    share = sum(map(len, groups.values())) / max(min(size, MOST_COMPARED), 1)
    return size, len(distinct), round(share * size)


def card(record: TripleRecord, rows: Callable[[], Iterable[Row]]) -> str:
    def above(cut: float) -> Iterable[Row]:
        return (row for row in rows() if (row.p_valid_model or 0) >= cut)

    cuts = {
        f"{name}: `p_valid_model` from {cut:.3f}": above(cut) for name, cut in record.cuts.items()
    }
    ratings: Counter[int] = Counter()
    extra = False
    for row in rows():
        extra |= bool(row.model_extra)
        ratings.update(n for n, by in enumerate((row.valid, row.valid_by_model)) if by is not None)
    files = [{"config_name": "default", "data_files": "triples.jsonl"}]
    # datasets would take the columns from the first rows, which may all be unrated.
    columns = [
        {"name": name, "dtype": "string" if field.annotation is str else "float64"}
        for name, field in Row.model_fields.items()
    ]
    info = None if extra else {"features": columns}
    tags = ["commonsense", "dialogue-cot"]
    return TEXT.format(
        metadata=DatasetCardData(tags=tags, configs=files, dataset_info=info).to_yaml(),
        events=record.events,
        origin="A language model wrote them." if record.teacher else "Their sources' terms apply.",
        unfinished="\n**The build is unfinished.**\n" if record.unfinished else "",
        sizes=sizes_table({"all": rows(), **cuts}),
        removed="; ".join(f"{n:,} {why}" for why, n in record.counts.items() if why != KEPT)
        or "none",
        ratings=[ratings[0], ratings[1]],
        settings=settings_table({"teacher": record.teacher or "none"} | record.settings),
    )

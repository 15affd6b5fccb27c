"""`donut atomic train`: from the triples that pass a cut-off to a student's folder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from doctor import progress, student
from doctor.errors import DoctorError
from doctor.manifest import Manifest
from doctor.models import hub
from doctor.models.libraries import load_template
from doctor.training.card import About
from doctor.training.folder import Workplace, plan_run, train_into
from donut.atomic import Cut, StudentSettings, graph
from donut.atomic.card import sizes_table
from donut.atomic.rows import Row, read_rows
from donut.run.folder import TripleRecord

MOST_TO_VALIDATE = 200
SUMMARY = """\
A LoRA adapter that is given an everyday event and one of seven relations, and writes an inference.
It is the student of West et al., *Symbolic Knowledge Distillation* (NAACL 2022), and was trained
with dialogue-cot.

```python
from doctor import Student

print(Student.load("path/to/this/folder").infer("PersonX misses the bus", "xWant"))
```

{sizes}"""
LIMITS = "It knows what its triples say, which is sometimes wrong and can carry their stereotypes."


def chosen(source: str, cut: Cut | None, min_valid: float | None) -> list[Row]:
    """The triples of a run or file that pass. By default the cut is a run's strict one, if any."""
    record = TripleRecord.read(Path(source)) if Path(source).is_dir() else None
    cuts = record.cuts if record else {}
    if cut and min_valid is not None:
        raise DoctorError("Give --cut or --min-valid, not both.")
    if cut not in (None, Cut.NONE, *cuts):
        raise DoctorError(
            f"{source} has no {cut} cut-off; `donut atomic critic` sets those of a run."
        )
    least = cuts.get(cut or Cut.STRICT) if min_valid is None else min_valid
    rows: Iterable[Row] = graph.rows_of(Path(source)) if record else read_rows([source], Counter())
    if least is None:
        progress.say(f"The triples of {source} are not filtered by a critic.")
        return list(rows)
    kept = []
    for row in rows:
        if row.p_valid_model is None:
            raise DoctorError(f"{source} has triples with no `p_valid_model` to filter by.")
        kept += [row] * (row.p_valid_model >= least)
    progress.say(
        f"{len(kept):,} triples of {source} have a `p_valid_model` of {least:.3f} or more."
    )
    return kept


def train(rows: Sequence[Row], out: Path, settings: StudentSettings) -> Manifest:
    """On the train split, validating on `val`. The same call resumes."""
    if not (learnt := [row for row in rows if row.split == "train"]):
        raise DoctorError("No triple of the train split is left to train on.")
    held_out = [row for row in rows if row.split == "val"][:MOST_TO_VALIDATE]
    template = load_template(hub.fetch(settings.base))
    examples, validation = (
        [student.training_example(template, row.triple) for row in part]
        for part in (learnt, held_out)
    )

    def work(place: Workplace) -> dict[str, Any]:
        from doctor.training.language import NEXT_TOKEN
        from doctor.training.lora import fit

        progress.say(f"Training on {len(examples):,} triples, validating on {len(validation)}.")
        loss = fit(NEXT_TOKEN, examples, validation, settings, place)
        return {"validation_loss": loss, "validation_examples": len(validation)}

    tokens = [(example.prompt, example.target) for example in examples]
    plan = plan_run(
        settings, tokens, prompt_format=student.FORMAT, examples={"triples": len(learnt)}
    )
    summary = SUMMARY.format(sizes=sizes_table({"what it learnt from": learnt}))
    return train_into(out, plan, About("Triple student", summary, LIMITS), work)

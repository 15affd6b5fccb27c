"""The kept examples in the forms that other tools read."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from doctor import subquestions
from doctor.dialogue import Dialogue
from doctor.examples import SPLITS, split_of
from doctor.files import replacing, write_lines
from doctor.rationale import Rationale
from donut.run.card import card
from donut.run.folder import RationaleRecord
from donut.sources.overlap import fingerprint

ROWS_A_GROUP = 2000


def lines(examples: Iterable[dict[str, Any]], form: str) -> Iterator[str]:
    """JSON Lines: examples as they are, or prompts with the paper's `Subquestion` text."""
    from doctor.reasoners.prompted import INSTRUCTIONS

    for example in examples:
        row = example
        if form != "jsonl":
            history = Dialogue(tuple(example["context"])).transcript()
            text = subquestions.write(Rationale.from_json(example["rationale"]))
            row = {"id": example["id"], "prompt": f"{history}\n", "completion": text}
        if form == "chat":
            asked = Dialogue((history,), INSTRUCTIONS).messages()
            row = {"messages": [*asked, {"role": "assistant", "content": text}]}
        yield json.dumps(row, ensure_ascii=False)


def split_off(example: dict[str, Any], hold_out: float = 0) -> str:
    """The id's split, but a share of the training dialogues, by their opening, is validation."""
    split = split_of(example["id"]) or "train"
    lot = fingerprint(example["context"][0]) % 10_000 / 10_000 if hold_out else 1
    return "validation" if split == "train" and lot < hold_out else split


def write_dataset(
    examples: Iterable[dict[str, Any]], record: RationaleRecord, out: Path, hold_out: float = 0
) -> None:
    """A folder that `datasets.load_dataset` opens: parquet for each split, and the card."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    text = pa.string()
    hops = pa.list_(pa.struct(dict.fromkeys(("relation", "question", "answer"), text)))
    texts, number = pa.list_(text), pa.float64()
    columns = {"id": text, "context": texts, "system": text, "reply": text, "rationale": hops}
    columns |= {"other_replies": texts, "distractors": texts, "counterfactual": hops}
    columns |= {"critic": number, "helpfulness": number, "leak": pa.bool_()}
    schema = pa.schema(columns | {"extra": text})

    (data := out / "data").mkdir(parents=True, exist_ok=True)
    writers = {}
    examples = iter(examples)
    with ExitStack() as files:
        while group := list(islice(examples, ROWS_A_GROUP)):
            rows = defaultdict(list)
            for example in group:
                extra = {name: value for name, value in example.items() if name not in columns}
                own = {"id": str(example["id"]), "extra": json.dumps(extra) if extra else None}
                rows[split_off(example, hold_out)].append(example | own)
            for split, part in rows.items():
                if split not in writers:
                    draft = files.enter_context(replacing(data / f"{split}.parquet"))
                    writers[split] = files.enter_context(pq.ParquetWriter(draft, schema))
                writers[split].write_table(pa.Table.from_pylist(part, schema))
    for split in set(SPLITS) - set(writers):
        (data / f"{split}.parquet").unlink(missing_ok=True)
    write_lines(out / "README.md", [card(record, [s for s in SPLITS if s in writers])])

"""Writes sheets on which a judge grades systems blind, and tallies the grades.

python -m benchmarks.quality write benchmarks/probes.jsonl runs/probes base off doctor
python -m benchmarks.quality tally runs/probes
"""

import json
import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from enum import StrEnum
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import typer
import yaml
from scipy.stats import binomtest

from agent import Agent
from agent.evaluation.metrics import mean
from agent.evaluation.summary import paired_bootstrap
from agent.responders import load_responder
from doctor.cache import Cache
from doctor.chat import Turn
from doctor.examples import Example
from doctor.models.decoding import Sampling
from doctor.rationale import Rationale
from doctor.training.settings import DEFAULT_BASE
from donut.sources import Reading
from donut.sources.reader import Reader

GREEDY = Sampling(temperature=0)
HEEDFUL = (
    "You are a thoughtful companion. Pay attention to what the user's earlier messages imply, "
    "and reply in a sentence or two."
)
CHATS_A_SHEET = 60
ANSWER_FORM = "Answer with a line for each chat: its number, then a grade for each text, in order."


class System(StrEnum):
    PLAIN = "plain"  # the base model as it comes
    BASE = "base"  # the base model, told to heed what is implied
    OFF = "off"
    DOCTOR = "doctor"
    RATIONALE = "rationale"


app = typer.Typer(help=__doc__)


@app.command()
def write(
    data: str,
    out: Path,
    systems: list[System],
    rubric: str = "cue",
    reasoner: str | None = None,
    dialogues: int | None = None,
) -> None:
    """The judge gets each `sheet-N.txt` alone, and answers in `grades-N.txt`."""
    instructions = yaml.safe_load(Path(__file__).with_name("rubrics.yaml").read_bytes())[rubric]
    examples = list(Reader([data], Reading(dialogues=dialogues)).examples())
    with closing(Cache(out / "cache.sqlite")) as stored:
        texts = _texts(systems, examples, Agent.load(reasoner=reasoner), stored)
    chance, key, blocks = random.Random(0), [], []
    for number, example in enumerate(examples):
        extra = example.model_extra or {}
        own = {system: texts[system][number] for system in chance.sample(systems, len(systems))}
        reasoned = bool(texts[System.RATIONALE][number])
        key.append({"kind": extra.get("kind"), "reasoned": reasoned, "texts": own})
        cue = [f"Cue: {extra['cue']}"] if "cue" in extra else []
        shown = [f"Text {n}: {' '.join(text.split())}" for n, text in enumerate(own.values(), 1)]
        blocks.append("\n".join([f"Chat {number}", example.dialogue.transcript(), *cue, *shown]))
    (out / "key.json").write_text(json.dumps(key), encoding="utf-8")
    for sheet, first in enumerate(range(0, len(blocks), CHATS_A_SHEET)):
        text = "\n\n".join([instructions + ANSWER_FORM, *blocks[first : first + CHATS_A_SHEET]])
        (out / f"sheet-{sheet}.txt").write_text(text, encoding="utf-8")


def _texts(
    systems: Sequence[System], examples: Sequence[Example], agent: Agent, stored: Cache
) -> dict[System, list[str]]:
    dialogues = [example.dialogue for example in examples]
    turns = stored.map(
        "Reasoning and replying",
        agent.reasoner.identity,
        dialogues,
        lambda missing: (
            (reply.rationale.to_json(), reply.text)
            for reply in agent.reply_batch(missing, sampling=GREEDY)
        ),
    )
    rationales = [Rationale.from_json(hops) for hops, _ in turns]
    texts = {
        System.DOCTOR: [reply for _, reply in turns],
        System.RATIONALE: [rationale.text for rationale in rationales],
    }
    heedful = [replace(dialogue, system=HEEDFUL) for dialogue in dialogues]
    base = cache(lambda: load_responder(DEFAULT_BASE))
    for system in set(systems) - texts.keys():
        chat = agent.responder if system == System.OFF else base()
        histories = heedful if system == System.BASE else dialogues

        def answer(missing: list[Turn], chat: Any = chat) -> Iterator[str]:
            return (completion.text for completion in chat.complete(missing, GREEDY))

        asked = list(map(Turn, histories))
        texts[system] = stored.map(f"Replying: {system}", chat.identity, asked, answer)
    return texts


@app.command()
def tally(out: Path) -> None:
    """Shares have Wilson intervals, and differences paired bootstrap ones."""
    key = json.loads((out / "key.json").read_bytes())
    for sheet in out.glob("grades-*.txt"):
        for line in filter(str.strip, sheet.read_text(encoding="utf-8").splitlines()):
            number, *grades = map(int, line.split())
            key[number]["grades"] = dict(zip(key[number]["texts"], grades, strict=True))
    if ungraded := [number for number, row in enumerate(key) if "grades" not in row]:
        raise typer.BadParameter(f"Chat {ungraded[0]} has no grades.")
    _report("all", key)
    for kind in sorted({row["kind"] for row in key} - {None}):
        _report(kind, [row for row in key if row["kind"] == kind])


def _report(title: str, rows: list[dict[str, Any]]) -> None:
    skipped = sum(not row["reasoned"] for row in rows)
    print(f"\n{title}: {len(rows)} chats, {skipped} with an empty rationale")
    grades = {s: [row["grades"][s] for row in rows] for s in System if s in rows[0]["grades"]}
    for system, own in grades.items():
        print(f"{system:<18}", *(f"{n}: {_share(own.count(n), len(own))}" for n in (2, 1, 0)))
    for rival, system in combinations(grades, 2):
        found = []
        for name, worth in (("2", (0, 0, 100)), ("0", (100, 0, 0)), ("mean", (0, 1, 2))):
            ours, theirs = (mean([worth[grade] for grade in grades[s]]) for s in (system, rival))
            gain = paired_bootstrap(ours, theirs, range(len(rows)), seed=0)
            found.append(f"{name}: {gain.value:+.2f} [{gain.low:.2f}, {gain.high:.2f}]")
        print(f"{f'{system} - {rival}':<18}", *found)


def _share(count: int, total: int) -> str:
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count:>3} = {count / total:5.1%} [{low:.1%}, {high:.1%}] "


if __name__ == "__main__":
    app()

"""Times the shipped model through every interface. Run it on an idle machine."""

import shutil
from enum import StrEnum
from pathlib import Path
from statistics import mean
from typing import Annotated

import torch
import typer

from agent import Agent
from benchmarks import building, commands, scale, training, turns
from benchmarks.measure import long_dialogues, seconds, show
from benchmarks.rivals import PlainTransformers
from doctor.examples import Example, read_examples
from doctor.models.torch_model import TorchModel
from doctor.reasoners.tuned import TunedReasoner


class Part(StrEnum):
    TURN = "turn"
    BATCH = "batch"
    LOSS = "loss"
    DEMO = "demo"
    SERVE = "serve"
    EVAL = "eval"
    CONVERSION = "conversion"
    BUILD = "build"
    SCALE = "scale"
    TRAIN = "train"


def main(
    parts: Annotated[
        list[Part] | None, typer.Argument(help="What to time; all by default.")
    ] = None,
    data: Annotated[Path, typer.Option(help="Examples with a `reply`.")] = Path(
        "benchmarks/probes.jsonl"
    ),
    validation: Annotated[
        Path | None, typer.Option(help="Examples with a `rationale`, for the loss.")
    ] = None,
    dialogues: Annotated[
        int, typer.Option(help="Short turns to time, and twice the long ones.")
    ] = 8,
    batch_size: Annotated[
        list[int] | None, typer.Option(help="For transformers; the best counts.")
    ] = None,
    llama_server: Annotated[str, typer.Option(help="llama.cpp's server.")] = "llama-server",
) -> None:
    chosen = set(parts or Part)
    examples = read_examples([data])
    short = [example.dialogue for example in examples[:dialogues]]
    long = long_dialogues(examples[dialogues:], max(1, dialogues // 2))
    if Part.CONVERSION in chosen:
        commands.conversion(examples[0])
    if Part.BUILD in chosen:
        building.scoring(building.generation(examples[:dialogues]))
    if Part.SCALE in chosen:
        scale.builds()
    if Part.TRAIN in chosen:
        training.short_runs(2 * dialogues)
    if not chosen - {Part.CONVERSION, Part.BUILD, Part.SCALE, Part.TRAIN}:
        return

    agent = Agent.load(engine="openvino")
    reasoner = agent.reasoner
    assert isinstance(reasoner, TunedReasoner)
    if Part.LOSS in chosen:
        _loss(reasoner, read_examples([validation], 50) if validation else examples[:50])
    if chosen & {Part.TURN, Part.BATCH}:
        plain = PlainTransformers(reasoner.chat.weights, reasoner.model.template)
        if Part.TURN in chosen:
            if not (llama := shutil.which(llama_server)):
                print(f"llama.cpp is not timed: {llama_server} was not found.")
            turns.whole_turns(agent, plain, llama, {"short": short, "long": long})
            turns.first_tokens(agent, long)
        if Part.BATCH in chosen:
            _batch(reasoner, plain, examples[:100], batch_size or [25, 50, 100])
        del plain
    if Part.DEMO in chosen:
        show("doctor --help", commands.timed("--help"), "s")
        commands.demo(long[0])
    if Part.SERVE in chosen:
        commands.server({"short": short, "long": long})
    if Part.EVAL in chosen:
        commands.evaluation(examples[:dialogues])


def _batch(
    reasoner: TunedReasoner, plain: PlainTransformers, examples: list[Example], sizes: list[int]
) -> None:
    ours = commands.timed("reason", "-", examples=examples)
    show("doctor reason, with its start", ours, "s", f"n={len(examples)}")
    prompts = [reasoner.chat.format.prompt(example.dialogue, 3000) for example in examples]
    for size in sizes:
        taken = seconds(plain.rationales, prompts, size)
        show(f"transformers, loaded, batches of {size}", taken, "s", f"{taken / ours:.2f}x ours")


def _loss(reasoner: TunedReasoner, examples: list[Example]) -> None:
    """On each example's rationale or, where it has none, on its reply."""
    rows = [
        reasoner.chat.format.training_example(e.dialogue, e.given_rationale, None, 3000)
        if e.rationale is not None
        else reasoner.chat.format.training_example(e.dialogue, None, e.given_reply, 3000)
        for e in examples
    ]
    exact = TorchModel(
        reasoner.chat.weights, reasoner.model.template, torch.device("cpu"), torch.float32
    )
    for model in (reasoner.model, exact):
        scores = model.score((row.prompt, row.target) for row in rows)
        loss = -mean(score for row in scores for score in row)
        show(f"loss, {model.description}", loss, "nats", f"n={len(rows)}")


if __name__ == "__main__":
    typer.run(main)

"""`doctor reason`."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from ui.commands.groups import grouped
from ui.commands.models import ModelOptions
from ui.commands.options import Config, Limit, Seed


@grouped
def reason(
    models: ModelOptions,
    file: Annotated[str, Argument(help="Examples, as JSON Lines; - is standard input.")],
    reply: Annotated[
        bool, Option("--reply", help="Also add `response`. Naming a responder implies it.")
    ] = False,
    temperature: Annotated[
        float | None, Option(min=0, help="Sample, in place of taking the likeliest text.")
    ] = None,
    limit: Limit = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Print each example of a file with its `rationale`."""
    from doctor import progress
    from doctor.examples import naming_long_lines, read_examples
    from doctor.models.decoding import Sampling

    examples = read_examples([file], limit)
    dialogues = (example.dialogue for example in examples)
    sampling = Sampling(temperature, seed=seed if temperature else None)
    results: Iterator[dict[str, Any]]
    if reply or models.responder or models.base_url:
        replies = models.load_agent().reply_batch(dialogues, sampling=sampling)
        results = ({"rationale": r.rationale.to_json(), "response": r.text} for r in replies)
    else:
        rationales = models.load_reasoner().reason(dialogues, sampling)
        results = ({"rationale": rationale.to_json()} for rationale in rationales)
    with progress.task("Reasoning", len(examples)) as task, naming_long_lines(examples):
        for example, fields in zip(examples, results, strict=True):
            print(example.line(**fields), flush=True)
            task.advance()

"""`donut show`, `build` and `score`."""

from typing import Annotated

from typer import Argument, Option

from doctor.models.loading import EngineChoice
from donut.filters import DEFAULT_SCORER
from ui.commands.donut import options
from ui.commands.groups import grouped
from ui.commands.options import Config, Limit, Seed
from ui.commands.sources import ReadingOptions, Sources


@grouped
def show(sources: Sources, reading: ReadingOptions, config: Config = None) -> None:
    """Print the examples of some sources, as JSON Lines."""
    from donut.sources.reader import Reader

    for example in Reader(sources, reading).examples():
        print(example.line())


@grouped
def build(
    sources: Sources,
    out: options.Out,
    reading: ReadingOptions,
    teaching: options.TeacherOptions,
    asked: options.AskedOptions,
    thresholds: options.ThresholdOptions,
    critic: options.CriticName = None,
    scorer: options.ScorerName = DEFAULT_SCORER,
    engine: options.Engine = EngineChoice.AUTO,
    ray: Annotated[
        str | None, Option(help="The address of a Ray cluster, to run local models on.")
    ] = None,
    yes: options.Yes = False,
    config: Config = None,
) -> None:
    """Have a teacher write rationales for dialogues, filter them, and write the dataset."""
    from donut.cluster import connected
    from donut.filters.scoring import Scorers
    from donut.run import build as run
    from donut.sources.reader import Reader

    reader, confirm = Reader(sources, reading), options.confirmation(yes)
    scorers = Scorers(critic, scorer, engine)
    with connected(None if teaching.dry_run else ray) as cluster:
        record = run.build(
            reader, out, teaching, asked, scorers, thresholds, engine, confirm, cluster
        )
    if record:
        record.report(out)


def score(
    file: Annotated[
        str, Argument(help="Examples with a `reply` and a `rationale`; - is standard input.")
    ],
    critic: options.CriticName = None,
    scorer: options.ScorerName = DEFAULT_SCORER,
    engine: options.Engine = EngineChoice.AUTO,
    limit: Limit = None,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Print each example of a file with its `critic`, `helpfulness` and `leak`."""
    from doctor import progress
    from doctor.examples import read_examples
    from donut.filters.scoring import Scorers

    examples = read_examples([file], limit)
    scored = Scorers(critic, scorer, engine).of_examples(examples)
    with progress.task("Scoring", len(examples)) as task:
        for example, scores in zip(examples, scored, strict=True):
            print(example.line(**scores), flush=True)
            task.advance()

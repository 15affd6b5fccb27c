"""`doctor eval`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from doctor.errors import DoctorError
from ui.commands.groups import grouped
from ui.commands.models import ModelOptions
from ui.commands.options import JUDGE_KEY_VARIABLE, Config
from ui.commands.sources import ReadingOptions, Sources


@grouped
def evaluate(
    models: ModelOptions,
    data: Sources,
    reading: ReadingOptions,
    knowledge: Annotated[
        str, Option(help="Beside none: doctor,self-cot,comet,unrelated,answers,oracle.")
    ] = "none,doctor,unrelated",
    out: Annotated[
        Path, Option(help="The folder for the report, and for the answers that let a run resume.")
    ] = Path("doctor-eval"),
    generate: Annotated[
        bool, Option(help="Write replies. Without, only the far quicker likelihoods are measured.")
    ] = True,
    scorer: Annotated[
        str | None, Option(help="A local model for the likelihoods, if not the responder.")
    ] = None,
    judge: Annotated[str | None, Option(help="A model that compares the replies.")] = None,
    judge_url: Annotated[
        str | None, Option(help=f"The judge's server. Key: {JUDGE_KEY_VARIABLE}.")
    ] = None,
    student: Annotated[str | None, Option(help="For comet, in place of the shipped one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    config: Config = None,
) -> None:
    """Measure whether reasoning helps a responder, against controls."""
    from rich.console import Console

    from agent.evaluation import knowledge as sources
    from agent.evaluation.experiment import Experiment
    from agent.evaluation.report import save_report, tables
    from agent.evaluation.summary import summarise
    from agent.responders import load_responder
    from doctor import progress
    from doctor.cache import Cache
    from doctor.examples import naming_long_lines
    from doctor.notes import Notes
    from doctor.student import Student
    from donut.sources.reader import Reader

    examples, seed = list(Reader(data, reading, "validation").examples()), reading.seed
    names = sources.check(knowledge.split(","), examples)
    if judge_url and not judge:
        raise DoctorError(f"Name the model on {judge_url} that is to judge (--judge).")
    if judge and not generate:
        raise DoctorError("A judge needs replies to compare; leave out --no-generate.")
    notes = Notes(models.notes, models.notes_in)
    with closing(Cache(out / "cache.sqlite")) as cache, naming_long_lines(examples):
        experiment = Experiment(
            models.load_agent(),
            cache,
            generate=generate,
            scorer=load_responder(scorer, None, models.engine, notes) if scorer else None,
            judge=load_responder(judge, judge_url, models.engine, key_variable=JUDGE_KEY_VARIABLE)
            if judge
            else None,
            seed=seed,
            student=lambda: Student.load(student, engine=models.engine),
        )
        arms = experiment.run(examples, names)
    summary = summarise(examples, arms, experiment.models(), seed)
    report = save_report(out, examples, arms, summary)
    if as_json:
        print(json.dumps(summary.to_json(), indent=2))
    else:
        Console().print(*tables(summary))
    progress.say(f"The report is {report}")

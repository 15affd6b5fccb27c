"""`donut atomic build`, `label`, `critic`, `train` and `infer`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from doctor.errors import DoctorError
from doctor.models.loading import EngineChoice
from doctor.triples import LEAD_INS, stem
from donut.atomic import Cut, GraphSettings, StudentSettings, TripleCriticSettings
from donut.teacher import TeacherSettings
from ui.commands.donut import options
from ui.commands.groups import Group, grouped, panel
from ui.commands.lora import LORA_OPTIONS
from ui.commands.options import JUDGE_KEY_VARIABLE, Config, Limit, Port, Seed, check_port

atomic = typer.Typer(no_args_is_help=True, help="Distil if-then triples from a language model.")
_graph = panel("Graph")
_GRAPH_OPTIONS = {
    "events": _graph(int, "New events to come up with.", min=1),
    "inferences": _graph(int, "To ask for, for each event and relation.", min=1, max=128),
    "relations": _graph(str | None, f"Only these of {','.join(LEAD_INS)}."),
    "seed_events": _graph(str | None, "A file of events, one a line, in place of our 100."),
    "temperature": _graph(float, "The teacher's sampling temperature.", min=0, max=2),
    "top_p": _graph(float, "The teacher's nucleus.", min=0.01, max=1),
    "max_tokens": _graph(int, "Tokens to an answer, thinking too.", min=1),
    "seed": Seed,
}
_JUDGE_OPTIONS = {
    k: v for k, v in options.TEACHER_OPTIONS.items() if k not in ("teacher", "base_url")
}
_STUDENT_OPTIONS = {k: v for k, v in LORA_OPTIONS.items() if k != "max_length"}


@atomic.command()
@grouped
def build(
    out: options.Out,
    settings: Annotated[GraphSettings, Group(GraphSettings, _GRAPH_OPTIONS, options.ASKED_PARSERS)],
    teaching: options.TeacherOptions,
    files: Annotated[
        list[str] | None,
        Argument(help="Triples to take in place of a teacher: ATOMIC10x or ATOMIC-2020 files."),
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="At most N events, or triples of FILES.")
    ] = None,
    engine: options.Engine = EngineChoice.AUTO,
    yes: options.Yes = False,
    config: Config = None,
) -> None:
    """Have a teacher write events and inferences, and clean them into a graph of triples."""
    from donut.atomic import build as run

    if files and teaching.dry_run:
        raise DoctorError("Files of triples cost nothing, so there is no --dry-run of them.")
    if files:
        run.adopt(files, out, limit).report(out)
        return
    settings = replace(settings, events=min(settings.events, limit or settings.events))
    if record := run.build(out, settings, teaching, engine, options.confirmation(yes)):
        record.report(out)


@atomic.command()
@grouped
def label(
    run: options.Run,
    judging: Annotated[TeacherSettings, Group(TeacherSettings, _JUDGE_OPTIONS)],
    limit: Annotated[int, Option(min=1, help="The size of the sample to rate.")] = 1000,
    name: Annotated[str, Option(help="Your name, to record with your ratings.")] = "",
    judge: Annotated[str | None, Option(help="A model to rate them, in place of you.")] = None,
    judge_url: Annotated[
        str | None, Option(help=f"The judge's server. Key: {JUDGE_KEY_VARIABLE}.")
    ] = None,
    port: Port = 7862,
    engine: options.Engine = EngineChoice.AUTO,
    yes: options.Yes = False,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Rate a sample of a run's triples, on a page or with a judge model."""
    from donut.atomic import graph, labels

    if judge_url and not judge:
        raise DoctorError(f"Name the model on {judge_url} that is to judge (--judge).")
    sample = labels.sample(lambda: graph.rows_of(run), limit, seed)
    try:
        if judge:
            from donut.atomic.judge import judge as rate

            judging = replace(
                judging, teacher=judge, base_url=judge_url, key_variable=JUDGE_KEY_VARIABLE
            )
            unrated = [row.triple for row in sample if row.accepted is None]
            rate(run, unrated, judging, engine, options.confirmation(yes))
        else:
            check_port("127.0.0.1", port)
            from ui import labelling, pages

            page = labelling.build_page(run, [row.triple for row in sample], name)
            pages.serve(page, port, labelling.CSS)
    finally:
        graph.refresh(run)


@atomic.command()
@grouped
def critic(
    run: options.Run,
    settings: Annotated[TripleCriticSettings, Group(TripleCriticSettings, LORA_OPTIONS)],
    out: Annotated[Path | None, Option(help="The critic's folder; by default RUN/critic.")] = None,
    config: Config = None,
) -> None:
    """Train a critic on a run's ratings, set its cut-offs, and score every triple."""
    from doctor import progress
    from donut.atomic.critic import train

    manifest = train(run, out := out or run / "critic", settings)
    print(manifest.findings())
    progress.say(f"The plot is {out / 'precision.png'}")


@atomic.command()
@grouped
def train(
    data: Annotated[list[str], Argument(help="Runs, or ATOMIC10x or ATOMIC-2020 files.")],
    out: options.Out,
    settings: Annotated[StudentSettings, Group(StudentSettings, _STUDENT_OPTIONS)],
    cut: Annotated[
        Cut | None, Option(help="A run's cut-off; by default strict, if it has a critic.")
    ] = None,
    min_valid: Annotated[
        float | None, Option(min=0, max=1, help="The least `p_valid_model`, in place of --cut.")
    ] = None,
    limit: Limit = None,
    config: Config = None,
) -> None:
    """Train a student, from an event and a relation to an inference."""
    from doctor import progress
    from donut.atomic import student

    rows = [row for source in data for row in student.chosen(source, cut, min_valid)]
    student.train(rows[:limit], out, settings)
    progress.say(f'Try it with: donut atomic infer "PersonX misses the bus" --student {out}')


@atomic.command()
def infer(
    events: Annotated[list[str], Argument(help="Events about PersonX; - reads one a line.")],
    relation: Annotated[list[str] | None, Option(help="By default all seven.")] = None,
    student: Annotated[str | None, Option(help="A student, in place of the shipped one.")] = None,
    engine: options.Engine = EngineChoice.AUTO,
    config: Config = None,
) -> None:
    """Print a student's inferences about some events, as JSON Lines."""
    from doctor.files import read_lines
    from doctor.student import Student

    lines = (line for event in events for line in (read_lines(event) if event == "-" else [event]))
    queries = [(line.strip(), r) for line in lines if line.strip() for r in relation or LEAD_INS]
    for query in queries or [("", "xWant")]:
        stem(*query)  # a bad one fails now, and not after the model has loaded
    tails = Student.load(student, engine=engine).infer_batch(queries)
    for (head, name), tail in zip(queries, tails, strict=True):
        print(json.dumps({"head": head, "relation": name, "tail": tail}, ensure_ascii=False))

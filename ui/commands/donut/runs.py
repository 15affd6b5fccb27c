"""`donut filter`, `export` and `view`, which work on a finished run and need no model."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ui.commands.donut import options
from ui.commands.groups import grouped
from ui.commands.options import Config, Port, check_port
from ui.commands.sources import Split


class Form(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"
    SUBQUESTIONS = "subquestions"
    CHAT = "chat"


@grouped
def refilter(
    context: typer.Context,
    run: options.Run,
    thresholds: options.ThresholdOptions,
    out: Annotated[Path | None, Option(help="Write to this folder, and leave the run.")] = None,
    config: Config = None,
) -> None:
    """Choose again from a run's candidates. Options that you leave out stay as in its build."""
    from doctor import progress
    from donut.run import dataset

    changes = {
        name: value
        for name, value in vars(thresholds).items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    progress.say(dataset.refilter(run, out or run, changes).describe())


def export(
    run: options.Run,
    form: Annotated[Form, Option("--format", help="docs/datasets.md shows each.")] = Form.JSONL,
    out: Annotated[
        Path | None, Option(help="A file, in place of standard output; for parquet, a new folder.")
    ] = None,
    split: Annotated[Split | None, Option(help="Only the examples of this split.")] = None,
    hold_out: Annotated[
        float, Option(min=0, max=1, help="Move this share of training dialogues to validation.")
    ] = 0,
    config: Config = None,
) -> None:
    """Write a run's kept examples in a form that other tools read."""
    from donut.run import dataset

    for line in dataset.export_run(run, form, out, split, hold_out):
        print(line)


def view(run: options.Run, port: Port = 7861, config: Config = None) -> None:
    """Browse a run: its funnel, its scores, and each dialogue beside its rationales."""
    check_port("127.0.0.1", port)
    from donut.atomic.browsing import TripleView
    from donut.run.browsing import RationaleView
    from donut.run.folder import Record

    opened = TripleView(run) if Record.read(run).kind == "triples" else RationaleView(run)

    from ui.pages import serve
    from ui.viewer.drawing import CSS
    from ui.viewer.page import build_page

    serve(build_page(opened), port, CSS)

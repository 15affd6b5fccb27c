"""The `donut` command line."""

import typer

from ui.commands.donut.atomic import atomic
from ui.commands.donut.build import build, score, show
from ui.commands.donut.critic import critic
from ui.commands.donut.runs import export, refilter, view
from ui.commands.options import run

donut = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (show, build, score):
    donut.command()(command)
donut.command("filter")(refilter)
for command in (export, view, critic):
    donut.command()(command)
donut.add_typer(atomic, name="atomic")


@donut.callback()
def about() -> None:
    """Build a dataset of dialogue rationales with a teacher model and filters."""


def main() -> None:
    run(donut)

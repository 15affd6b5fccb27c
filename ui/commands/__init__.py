"""The command line. Heavy libraries load inside each command, so that `--help` is instant."""

import typer

from ui.commands.chat import chat
from ui.commands.evaluate import evaluate
from ui.commands.improve import improve
from ui.commands.options import run
from ui.commands.reason import reason
from ui.commands.serve import serve
from ui.commands.train import train

doctor = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (chat, reason, serve, train, improve):
    doctor.command()(command)
doctor.command("eval")(evaluate)


@doctor.callback()
def about() -> None:
    """Make chat models notice what people imply."""


def main() -> None:
    run(doctor)

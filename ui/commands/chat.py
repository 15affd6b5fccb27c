"""`doctor chat`."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

from typer import Option

from doctor.errors import DoctorError
from ui.commands.groups import grouped
from ui.commands.models import ModelOptions
from ui.commands.options import Config, Port, check_port


class Knowledge(StrEnum):
    DOCTOR = "doctor"
    COMET = "comet"


@grouped
def chat(
    models: ModelOptions,
    port: Port = 7860,
    terminal: Annotated[bool, Option("--terminal", help="Chat in the shell.")] = False,
    knowledge: Annotated[
        Knowledge, Option(help="comet infers from the last turn alone.")
    ] = Knowledge.DOCTOR,
    system: Annotated[str, Option(help="The system prompt to start with.")] = "",
    seed: Annotated[int | None, Option(min=0, help="Seed for the sampling of retries.")] = None,
    config: Config = None,
) -> None:
    """Chat with a model that shows its reasoning and then replies."""
    if knowledge == Knowledge.COMET:
        if models.reasoner:
            raise DoctorError("Give --knowledge comet or a --reasoner, which may be a student.")
        models = replace(models, reasoner=knowledge)
    if terminal:
        from ui.terminal import TerminalChat

        TerminalChat(models.load_agent(), system, seed).run()
    else:
        check_port("127.0.0.1", port)
        from ui.demo import serve_demo

        serve_demo(models.load_agent, port, system, seed)

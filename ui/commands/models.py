"""The options that choose the models, shared by every command that runs them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from doctor.models.loading import EngineChoice
from doctor.notes import DEFAULT_NOTES, Content, Notes, Place
from ui.commands.groups import Group

if TYPE_CHECKING:
    from agent import Agent
    from doctor.reasoners import Reasoner


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Models")


@dataclass(frozen=True)
class Models:
    reasoner: Annotated[
        str | None, _option("Who reasons, if not the shipped adapter: folder, hub name or comet.")
    ] = None
    responder: Annotated[
        str | None,
        _option("Who replies, if not the reasoner: folder, hub name or FILE.py:FUNCTION."),
    ] = None
    base_url: Annotated[
        str | None, _option("The responder's OpenAI-compatible server. Key: OPENAI_API_KEY.")
    ] = None
    reasoner_url: Annotated[
        str | None, _option("The reasoner's server. Key: DOCTOR_REASONER_API_KEY.")
    ] = None
    base: Annotated[str | None, _option("A local copy of the adapter's base model.")] = None
    engine: Annotated[EngineChoice, _option("What runs local models.")] = EngineChoice.AUTO
    notes: Annotated[Content, _option("What a responder gets of a rationale.")] = (
        DEFAULT_NOTES.content
    )
    notes_in: Annotated[Place, _option("The message that the notes go into.")] = DEFAULT_NOTES.place

    def load_agent(self) -> "Agent":
        from agent import Agent

        return Agent.load(
            self.responder,
            self.reasoner,
            base_url=self.base_url,
            reasoner_url=self.reasoner_url,
            base=self.base,
            engine=self.engine,
            notes=Notes(self.notes, self.notes_in),
        )

    def load_reasoner(self) -> "Reasoner":
        from doctor.api import load_reasoner

        return load_reasoner(self.reasoner, self.base, self.reasoner_url, self.engine)


ModelOptions = Annotated[Models, Group(Models, Models.__annotations__)]

"""`Doctor`: reasoning for any chat model, in three lines."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from doctor import format as text_format
from doctor import shipped, student
from doctor.chat import LocalChat
from doctor.dialogue import Dialogue, History, Message, awaits_reasoning, messages_of
from doctor.errors import DoctorError
from doctor.models.libraries import load_config, load_template
from doctor.models.loading import EngineChoice, load_model
from doctor.models.weights import Weights
from doctor.notes import DEFAULT_NOTES, Notes
from doctor.rationale import Rationale
from doctor.reasoners import Reasoner, comet
from doctor.reasoners.prompted import PromptedReasoner, PublishedReasoner
from doctor.reasoners.tuned import TunedChat, TunedReasoner
from doctor.student import Student

REASONER_KEY_VARIABLE = "DOCTOR_REASONER_API_KEY"


class Doctor:
    """Reasons about dialogues. It keeps no conversation, and threads may share it."""

    def __init__(self, reasoner: Reasoner, notes: Notes = DEFAULT_NOTES) -> None:
        self.reasoner = reasoner
        self.notes = notes

    @classmethod
    def load(
        cls,
        reasoner: str | Path | None = None,
        *,
        base: str | Path | None = None,
        base_url: str | None = None,
        engine: str = EngineChoice.AUTO,
        notes: Notes = DEFAULT_NOTES,
    ) -> "Doctor":
        """The shipped reasoner, a folder or hub name, or with `base_url` a model on that server.

        `base` is a copy of an adapter's base model, to use in place of downloading it.
        """
        return cls(load_reasoner(reasoner, base, base_url, engine), notes)

    def reason(self, messages: History) -> Rationale:
        """What the dialogue implies. Takes OpenAI-style messages, or turns as strings."""
        return self.reason_batch([messages])[0]

    def reason_batch(self, dialogues: Iterable[History]) -> list[Rationale]:
        """`reason` for many dialogues, several times faster than one by one."""
        return list(self.reasoner.reason([Dialogue.of(history) for history in dialogues]))

    def augment(self, messages: History) -> list[Message]:
        """A new list of messages, with the rationale in it as the model's private notes."""
        return self.augment_batch([messages])[0]

    def augment_batch(self, dialogues: Iterable[History]) -> list[list[Message]]:
        """`augment` for many dialogues. One that ends in a tool's result is copied as it is."""
        copies = [messages_of(history) for history in dialogues]
        rationales = iter(self.reason_batch(m for m in copies if awaits_reasoning(m)))
        return [self.notes.add(m, next(rationales)) if awaits_reasoning(m) else m for m in copies]


def load_reasoner(
    name: str | Path | None, base: str | Path | None, base_url: str | None, engine: str
) -> Reasoner:
    if base_url:
        from doctor.remote import RemoteChat, Server

        if name is None:
            raise DoctorError(f"Name the model on {base_url} that is to reason (--reasoner).")
        return PromptedReasoner(RemoteChat(str(name), Server(base_url, REASONER_KEY_VARIABLE)))

    if name == comet.NAME:
        return comet.CometReasoner(Student.load(engine=engine))
    weights = Weights.find(name or shipped.REASONER, base)
    weights = weights if name else replace(weights, name="DOCTOR")
    if weights.adapter and not weights.manifest:
        raise DoctorError(
            f"{name} is an adapter that `doctor train` did not make, so its prompt is unknown."
        )
    if weights.manifest and weights.manifest.prompt_format == student.FORMAT:
        return comet.CometReasoner(Student.load(name, base=base, engine=engine))
    if weights.manifest:
        weights.manifest.expect(text_format.NAME, "a reasoner", weights.name)
        return TunedReasoner(TunedChat(load_model(weights, engine), weights, weights.manifest))
    if load_template(weights.base).is_chat:
        chat = LocalChat(load_model(weights, engine), weights.name, weights.sha256)
        return PromptedReasoner(chat)
    if load_config(weights.base).model_type == "opt":
        return PublishedReasoner(load_model(weights, engine), weights.name, weights.sha256)
    raise DoctorError(
        f"{name} is not a reasoner: use an adapter from `doctor train`, a chat model, or the "
        "published OPT checkpoint."
    )

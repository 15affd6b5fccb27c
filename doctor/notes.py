"""Puts a rationale into a chat model's prompt, as that model's own private notes."""

import re
from dataclasses import dataclass
from enum import StrEnum

from doctor.dialogue import SYSTEM_ROLES, Message
from doctor.errors import DoctorError
from doctor.rationale import PERSON, Rationale

HEADING = (
    "Your private notes on what the user implies. You are the assistant. Let them guide your "
    "reply where they are right, and do not mention them:"
)
NAMES = {"A": "the user", "B": "the assistant"}


class Content(StrEnum):
    HOPS = "hops"
    ANSWERS = "answers"
    CONCLUSION = "conclusion"


class Place(StrEnum):
    SYSTEM = "system"
    USER = "user"


@dataclass(frozen=True)
class Notes:
    """How much of a rationale is handed on, and where. docs/results.md compares the choices."""

    content: Content = Content.HOPS
    place: Place = Place.USER

    def __post_init__(self) -> None:
        for value, known in ((self.content, Content), (self.place, Place)):
            if value not in set(known):
                raise DoctorError(f"Unknown notes setting {value!r}; use {', '.join(known)}.")

    def text(self, rationale: Rationale) -> str:
        hops = rationale if self.content == Content.HOPS else rationale.answers()
        lines = [f"{hop.question} {hop.answer}".strip() for hop in hops]
        return " ".join(map(_renamed, lines[-1:] if self.content == Content.CONCLUSION else lines))

    def add(self, messages: list[Message], rationale: Rationale | None) -> list[Message]:
        """A new list with the notes in it. It never has a second system message."""
        if not rationale:
            return list(messages)
        notes = f"{HEADING} {self.text(rationale)}"
        if self.place == Place.USER:
            index = max(i for i, message in enumerate(messages) if message["role"] == "user")
            notes = f"[{notes}]"
        elif messages[0]["role"] in SYSTEM_ROLES:
            index = 0
        else:
            return [{"role": "system", "content": notes}, *messages]
        content = messages[index].get("content") or ""
        if isinstance(content, str):
            content = f"{content}\n\n{notes}"
        else:
            content = [*content, {"type": "text", "text": notes}]
        return [*messages[:index], {**messages[index], "content": content}, *messages[index + 1 :]]


DEFAULT_NOTES = Notes()


def _renamed(line: str) -> str:
    def name(match: re.Match[str]) -> str:
        opens_sentence = re.search(r"(^|[.?!] )$", line[: match.start()])
        return NAMES[match[1]].capitalize() if opens_sentence else NAMES[match[1]]

    return PERSON.sub(name, line)

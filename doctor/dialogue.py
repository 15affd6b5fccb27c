"""A dialogue that awaits its reply, and its conversion from and to OpenAI-style messages."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

from doctor.errors import DoctorError

Message: TypeAlias = dict[str, Any]
History: TypeAlias = "Dialogue | Sequence[str] | Sequence[Mapping[str, Any]]"

SYSTEM_ROLES = ("system", "developer")
TOOL_ROLES = ("tool", "function")
# Many chat templates insist that the user speaks first.
SILENT_OPENING = "..."
EMPTY = "The message is empty; write something to reply to."


@dataclass(frozen=True)
class Dialogue:
    """Alternating turns. The last is Person A's (the user's), and Person B replies."""

    turns: tuple[str, ...]
    system: str = ""

    def __post_init__(self) -> None:
        if not self.turns:
            raise DoctorError("The dialogue has no message from the user to reply to.")
        if not self.turns[-1].strip():
            raise DoctorError(EMPTY)

    @classmethod
    def of(cls, history: History) -> "Dialogue":
        """Read a list of strings or of OpenAI-style messages. Tool traffic is left out."""
        if isinstance(history, Dialogue):
            return history
        items = _listed(history)
        if all(isinstance(item, str) for item in items):
            return cls(tuple(items))

        messages = [_checked(item, number) for number, item in enumerate(items, 1)]
        system = "\n\n".join(text_of(m) for m in messages if m["role"] in SYSTEM_ROLES)
        spoken = [
            (m["role"], text_of(m))
            for m in messages
            if m["role"] == "user" or (m["role"] == "assistant" and not m.get("tool_calls"))
        ]
        if spoken and spoken[-1][0] != "user":
            raise DoctorError("The last message is the assistant's; end with the user's.")
        if spoken and not spoken[-1][1].strip():
            raise DoctorError(EMPTY)
        runs = groupby((turn for turn in spoken if turn[1].strip()), key=lambda turn: turn[0])
        return cls(tuple("\n".join(text for _, text in run) for _, run in runs), system)

    def messages(self) -> list[Message]:
        """The dialogue as OpenAI-style messages, with Person A as the user."""
        turns = self.turns if len(self.turns) % 2 else (SILENT_OPENING, *self.turns)
        messages = [{"role": "system", "content": self.system}] if self.system else []
        for index, turn in enumerate(turns):
            messages.append({"role": "assistant" if index % 2 else "user", "content": turn})
        return messages

    def transcript(self, last: str = "Person A", other: str = "Person B") -> str:
        """One `Name: words` line a turn, so that nothing in a turn can pass for another."""
        names = (other, last) if len(self.turns) % 2 == 0 else (last, other)
        return "\n".join(
            f"{names[index % 2]}: {' '.join(turn.split())}" for index, turn in enumerate(self.turns)
        )


def messages_of(history: History) -> list[Message]:
    """A checked copy of the history as messages, with every role, field and part that it has."""
    if isinstance(history, Dialogue) or all(isinstance(m, str) for m in _listed(history)):
        return Dialogue.of(history).messages()
    return [deepcopy(dict(_checked(m, number))) for number, m in enumerate(_listed(history), 1)]


def awaits_reasoning(messages: Sequence[Message]) -> bool:
    """A tool's result is part of a turn that has been reasoned about already."""
    return not messages or messages[-1]["role"] not in TOOL_ROLES


def text_of(message: Mapping[str, Any]) -> str:
    """A message's words. Parts that are not text stand as their kind, such as `[image]`."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(
        part["text"] if "text" in part else f"[{part['type'].removesuffix('_url')}]"
        for part in content
    )


def _listed(history: object) -> list[Any]:
    if isinstance(history, str) or not isinstance(history, Sequence):
        raise DoctorError(
            f"A dialogue is a list of messages or of strings, not {type(history).__name__}."
        )
    # The openai client's own message objects are commonly appended to a history as they are.
    return [m.model_dump(exclude_none=True) if hasattr(m, "model_dump") else m for m in history]


def _checked(message: object, number: int) -> Mapping[str, Any]:
    roles = ("user", "assistant", *SYSTEM_ROLES, *TOOL_ROLES)
    if not isinstance(message, Mapping) or message.get("role") not in roles:
        raise DoctorError(f"Message {number} needs a role, one of {', '.join(roles)}.")
    try:
        text_of(message)
    except (TypeError, KeyError, AttributeError):
        raise DoctorError(
            f"The content of message {number} must be a string or a list of typed parts."
        ) from None
    return message

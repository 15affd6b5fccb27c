"""A chat as an interface keeps it: what was said and thought, turn by turn."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from agent.agent import Agent, Reply, Thought
from doctor.dialogue import Dialogue, Message
from doctor.examples import Example
from doctor.models.decoding import DEFAULT_SAMPLING, Finish, Sampling
from doctor.rationale import Rationale


def retries(seed: int | None) -> Iterator[Sampling]:
    """Settings for each new try. The likeliest reply is always the same, so these sample."""
    for number in count():
        yield Sampling(temperature=0.7, top_p=0.9, seed=None if seed is None else seed + number)


@dataclass(frozen=True)
class Exchange:
    """A message and its answer so far. With reasoning off, the rationale is None."""

    message: str
    reply: str = ""
    rationale: Rationale | None = None
    finish: Finish | None = None


def answer(
    agent: Agent,
    earlier: Sequence[Exchange],
    message: str,
    system: str = "",
    reasoning: bool = True,
    sampling: Sampling = DEFAULT_SAMPLING,
) -> Iterator[Exchange]:
    """The next exchange, each time that it grows."""
    exchange = Exchange(message, rationale=Rationale() if reasoning else None)
    dialogue = _dialogue(earlier, message, system)
    for event in agent.stream(dialogue, reasoning=reasoning, sampling=sampling):
        if isinstance(event, Thought):
            exchange = replace(exchange, rationale=event.rationale)
        elif isinstance(event, Reply):
            exchange = replace(exchange, reply=event.text, finish=event.finish)
        else:
            exchange = replace(exchange, reply=exchange.reply + event.text)
        yield exchange


def to_examples(exchanges: Sequence[Exchange], system: str = "") -> str:
    """JSON Lines with one example for each reply that was written to its end."""
    lines = []
    for index, exchange in enumerate(exchanges):
        if exchange.finish == Finish.STOP:
            turns = _dialogue(exchanges[:index], exchange.message, system).turns
            fields: dict[str, object] = {"system": system} if system.strip() else {}
            fields["reply"] = exchange.reply
            if exchange.rationale is not None:
                fields["rationale"] = exchange.rationale.to_json()
            opening = hashlib.sha256(exchanges[0].message.encode()).hexdigest()[:8]
            example = Example(id=f"chat/train/{opening}/{len(turns)}", context=turns)
            lines.append(example.line(**fields) + "\n")
    return "".join(lines)


def _dialogue(earlier: Sequence[Exchange], message: str, system: str) -> Dialogue:
    """Only what was said: rationales never come back as history."""
    messages: list[Message] = [{"role": "system", "content": system.strip()}]
    for exchange in earlier:
        messages.append({"role": "user", "content": exchange.message})
        messages.append({"role": "assistant", "content": exchange.reply})
    return Dialogue.of([*messages, {"role": "user", "content": message}])

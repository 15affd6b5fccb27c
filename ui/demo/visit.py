"""One visitor's chat, and how it is drawn.

The dialogue is kept here and never read back from the page, where it is a list of blocks with
the thoughts among them.
"""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from agent import Agent, Sampling
from agent.transcript import Exchange, answer
from ui.display import reply_text, thought_text

NOT_COMPARED = "(not compared)"


@dataclass
class Visit:
    exchanges: list[Exchange] = field(default_factory=list)
    # What was said with reasoning off, given the same history, by the number of the exchange.
    plain: dict[int, Exchange] = field(default_factory=dict)
    # Goes up with each action, which tells an answer still being written to stop.
    action: int = 0

    def start(self, turns: Sequence[str] = ()) -> None:
        """Begin anew, from whole exchanges of an example if given."""
        pairs = zip(turns[::2], turns[1::2], strict=False)
        self.exchanges = [Exchange(message, reply) for message, reply in pairs]
        self.plain = {}
        self.action += 1

    def ask(
        self,
        agent: Agent,
        number: int,
        message: str,
        system: str,
        sides: Sequence[bool],
        sampling: Sampling,
    ) -> Iterator[None]:
        """Make `message` exchange `number`, dropping all later ones. Yields at each change.

        `sides` says whether the chat, and then the pane beside it, are to reason. A message that is
        refused changes nothing.
        """
        self.action = action = self.action + 1
        earlier = self.exchanges[:number]
        kept = {n: exchange for n, exchange in self.plain.items() if n < number}
        streams = [answer(agent, earlier, message, system, side, sampling) for side in sides]
        latest: dict[int, Exchange] = {}
        for grown in zip_longest(*streams):
            if self.action != action:
                return
            latest |= {side: exchange for side, exchange in enumerate(grown) if exchange}
            self.exchanges = [*earlier, latest[0]]
            self.plain = kept | ({number: latest[1]} if 1 in latest else {})
            yield

    def number_at(self, index: int) -> int:
        """The exchange that a message on the page belongs to."""
        return sum(message["role"] == "user" for message in self.chat()[: index + 1]) - 1

    def chat(self) -> list[dict[str, Any]]:
        return [message for exchange in self.exchanges for message in _messages(exchange)]

    def plain_chat(self) -> list[dict[str, Any]]:
        def plain(number: int, exchange: Exchange) -> Exchange:
            if exchange.rationale is None:
                return exchange
            return self.plain.get(number, Exchange(exchange.message, NOT_COMPARED))

        return [m for pair in enumerate(self.exchanges) for m in _messages(plain(*pair))]


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    def message(role: str, text: str) -> dict[str, Any]:
        # Gradio reads a message as HTML, even with Markdown off.
        return {"role": role, "content": html.escape(text, quote=False)}

    yield message("user", exchange.message)
    if exchange.rationale is not None:
        yield message("assistant", thought_text(exchange)) | {"metadata": {"title": "Reasoning"}}
    if exchange.reply:
        yield message("assistant", reply_text(exchange))

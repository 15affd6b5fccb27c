"""The reasoner's text format: its prompt, its training example, its stop rule and its parser.

The history goes through the base model's chat template, and Person B's turn then reads:

    Reasoning: on                      (or `off`: the caller's choice, so part of the prompt)
    xAttr: How heavy is the tank?      (zero to three hops, of two lines each)
    It weighs several hundred pounds.
    Reply: That needs a proper stand.
"""

from dataclasses import dataclass

from doctor.dialogue import Dialogue
from doctor.models.decoding import Finish, Rule
from doctor.models.rules import FreshLines, choose, force, free_text
from doctor.models.template import Template
from doctor.rationale import HOPS, RELATIONS, Hop, Rationale

NAME = "hops-1"
DEFAULT_SYSTEM = "You are a thoughtful companion."
REPLY = "Reply"
MOST_TOKENS_A_LINE = 48
# Phones and word processors type these, and they split words into tokens that a model seldom sees.
PLAIN_TYPOGRAPHY = str.maketrans("\u00a0\u2018\u2019\u201c\u201d", " ''\"\"")


@dataclass(frozen=True)
class TrainingExample:
    """The loss is on `target` alone, by position, and `prompt` is the inference prompt."""

    prompt: list[int]
    target: list[int]


class Format:
    """The format, in the tokens of one model."""

    def __init__(self, template: Template, hops: int = HOPS) -> None:
        self.template, self.hops = template, hops
        self.newline = template.encode("\n")
        self.labels = {name: template.encode(f"{name}:") for name in (*RELATIONS, REPLY)}
        label = max(map(len, self.labels.values()))
        line = MOST_TOKENS_A_LINE + len(self.newline)
        self.longest_rationale = hops * (label + 2 * line) + label

    def prompt(self, dialogue: Dialogue, budget: int, reasoning: bool = True) -> list[int]:
        """At most `budget` tokens, after which comes the rationale or, without it, the reply."""
        gap = "" if self.template.is_chat else " "
        switch = self.template.encode(f"{gap}Reasoning: {'on' if reasoning else 'off'}")
        switch += self.newline if reasoning else self.newline + self.labels[REPLY]
        turns = tuple(turn.translate(PLAIN_TYPOGRAPHY).strip() for turn in dialogue.turns)
        dialogue = Dialogue(turns, dialogue.system or DEFAULT_SYSTEM)
        return self.template.prompt(dialogue, budget - len(switch)) + switch

    def rationale(self, rationale: Rationale) -> list[int]:
        """A rationale's tokens, up to where the reply starts."""
        tokens: list[int] = []
        for hop in rationale:
            tokens += self.labels[hop.relation] + self.template.encode(f" {hop.question}")
            tokens += self.newline + self.template.encode(hop.answer) + self.newline
        return tokens + self.labels[REPLY]

    def reply(self, reply: str) -> list[int]:
        """A reply's tokens, without the end of the turn."""
        return self.template.encode(f" {reply}")

    def rationale_rule(self) -> Rule:
        """Allows only what `rationale` could have written, and nothing that repeats itself."""
        fresh = FreshLines(self.template, MOST_TOKENS_A_LINE)
        for _ in range(self.hops):
            if (yield from choose(self.labels)) == REPLY:
                return Finish.STOP
            yield from fresh.line()
            yield from fresh.line()
        yield from force(self.labels[REPLY])
        return Finish.STOP

    def turn_rule(self, most_reply_tokens: int) -> Rule:
        """The rationale, and then the reply."""
        yield from self.rationale_rule()
        return (yield from free_text(self.template, most_reply_tokens))

    def training_example(
        self, dialogue: Dialogue, rationale: Rationale | None, reply: str | None, length: int
    ) -> TrainingExample:
        """At most `length` tokens. With no rationale, reasoning is switched off."""
        target = [] if rationale is None else self.rationale(rationale)
        if reply is not None:
            target += [*self.reply(reply), self.template.end_of_turn]
        prompt = self.prompt(dialogue, length - len(target), reasoning=rationale is not None)
        return TrainingExample(prompt, target)


def parse(text: str) -> tuple[Rationale, str | None]:
    """Split what follows the prompt into the rationale and, once it has begun, the reply.

    The text may stop anywhere, so that a stream can be shown as it grows.
    """
    hops: list[Hop] = []
    while not text.startswith(f"{REPLY}:"):
        heading, _, text = text.partition("\n")
        answer, _, text = text.partition("\n")
        relation, colon, question = heading.partition(":")
        if not colon:
            return Rationale(tuple(hops)), None
        hops.append(Hop(relation, question, answer))
    return Rationale(tuple(hops)), text.removeprefix(f"{REPLY}:").strip()

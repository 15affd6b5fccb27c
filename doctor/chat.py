"""Any model that writes a dialogue's next turn, and the local kind of it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean

from doctor.dialogue import Dialogue, History, Message, messages_of
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Generation, Rule, Sampling
from doctor.models.guessing import Phrases
from doctor.models.model import Model
from doctor.models.rules import free_text, one_line
from doctor.notes import DEFAULT_NOTES, Notes
from doctor.rationale import Rationale

REPLY_TOKENS = 512


@dataclass(frozen=True)
class Turn:
    """A history to reply to, and the rationale to reply with, if any."""

    history: History
    rationale: Rationale | None = None


class Chat(ABC):
    """A kind of model implements `stream`.

    `identity` stands for the model and what runs it, so that with `notes` it can key a cache.
    """

    def __init__(self, name: str, identity: str, notes: Notes = DEFAULT_NOTES) -> None:
        self.name = name
        self.description = name
        self.identity = identity
        self.notes = notes

    def with_notes(self, notes: Notes) -> "Chat":
        """The same model, handed its rationales in another way."""
        twin = copy(self)
        twin.notes = notes
        return twin

    @abstractmethod
    def stream(
        self, turn: Turn, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Completion, None, None]:
        """The reply so far, each time that it grows. Closing the generator stops the work."""

    def complete(
        self, turns: Iterable[Turn], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Completion]:
        """A reply to each turn, in order."""
        return (self.reply(turn, sampling) for turn in turns)

    def reply(self, turn: Turn, sampling: Sampling = DEFAULT_SAMPLING) -> Completion:
        return deque(self.stream(turn, sampling), maxlen=1).pop()

    def messages(self, turn: Turn) -> list[Message]:
        return self.notes.add(messages_of(turn.history), turn.rationale)


class LocalChat(Chat):
    """A causal or encoder-decoder model on this machine. A subclass lays its prompt out anew."""

    phrases: Phrases | None = None

    def __init__(
        self, model: Model, name: str, identity: str, notes: Notes = DEFAULT_NOTES
    ) -> None:
        super().__init__(name, f"{identity} {model.description}", notes)
        self.model = model
        self.description = f"{name} ({model.description})"
        # With no chat template a turn is one line, and the model would go on to write the user's.
        self.one_line = not model.template.is_chat and not model.is_encoder_decoder

    def prompt(self, turn: Turn, budget: int) -> list[int]:
        template = self.model.template
        ending = [template.end_of_turn] if self.model.is_encoder_decoder else []
        return template.prompt(Dialogue.of(self.messages(turn)), budget - len(ending)) + ending

    def reply_tokens(self, reply: str) -> list[int]:
        """The tokens of a reply, as they would follow the prompt."""
        return self.model.template.encode(f" {reply}" if self.one_line else reply)

    def stream(
        self, turn: Turn, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Completion, None, None]:
        for completion in self.model.stream(self._job(turn, sampling)):
            yield self._trimmed(completion)

    def complete(
        self, turns: Iterable[Turn], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Completion]:
        return map(self._trimmed, self.model.generate(self._job(t, sampling) for t in turns))

    def score(self, replies: Iterable[tuple[Turn, str]]) -> Iterator[float]:
        """The mean log-probability of the tokens of each reply."""

        def pair(turn: Turn, reply: str) -> tuple[list[int], list[int]]:
            tokens = self.reply_tokens(reply)[: self.model.context // 2]
            return self.prompt(turn, self._budget(len(tokens))), tokens

        for scores in self.model.score(pair(turn, reply) for turn, reply in replies):
            yield fmean(scores)

    def _job(self, turn: Turn, sampling: Sampling) -> Generation:
        length = reply_length(self.model, sampling)
        prompt = self.prompt(turn, self._budget(length))
        return Generation(prompt, self._rule(length), sampling, self.phrases)

    def _budget(self, reply_length: int) -> int:
        return self.model.context - (0 if self.model.is_encoder_decoder else reply_length)

    def _rule(self, length: int) -> Rule:
        return (one_line if self.one_line else free_text)(self.model.template, length)

    def _trimmed(self, completion: Completion) -> Completion:
        text = completion.text.strip()
        return replace(completion, text=text.partition("\n")[0].strip() if self.one_line else text)


def reply_length(model: Model, sampling: Sampling) -> int:
    """The most tokens that a reply may have, which leaves the history at least half the context."""
    return min(sampling.max_tokens or min(REPLY_TOKENS, model.context // 4), model.context // 2)

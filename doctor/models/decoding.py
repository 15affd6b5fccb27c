"""Chooses tokens from logits. Every back end drives these same jobs, so all decode alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from doctor.models.guessing import Phrases

Logits: TypeAlias = NDArray[np.float32]
# What may come next: one of some tokens, or any that passes a test. A single token is forced.
Allowed: TypeAlias = tuple[int, ...] | Callable[[int], bool]


class Finish(StrEnum):
    """Why a generation ended."""

    STOP = "stop"
    LENGTH = "length"


# A rule yields what is allowed, is sent the token that was chosen, and returns to end the text.
Rule: TypeAlias = Generator[Allowed, int, Finish]


@dataclass(frozen=True)
class Sampling:
    """How to write. With no temperature, a local model always takes the likeliest token, and a
    server uses its own default."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    logprobs: bool | None = None  # whether a completion is to have its `likelihood`


DEFAULT_SAMPLING = Sampling()


@dataclass(frozen=True)
class Completion:
    """What a model has written so far. `finish` is set once that is all."""

    text: str
    finish: Finish | None = None
    prompt_tokens: int = 0
    written_tokens: int = 0
    likelihood: float | None = None  # the mean log-probability of the tokens that it chose

    def until(self, stops: Sequence[str]) -> "Completion":
        """The text before the first stop string, holding back what may be the start of one."""
        if not stops:
            return self
        if found := [self.text.index(stop) for stop in stops if stop in self.text]:
            return replace(self, text=self.text[: min(found)].rstrip(), finish=Finish.STOP)
        begun = (n for stop in stops for n in range(len(stop)) if self.text.endswith(stop[:n]))
        held = 0 if self.finish else max(begun, default=0)
        return replace(self, text=self.text[: len(self.text) - held].rstrip())


class Job(ABC):
    """A sequence of tokens that grows by one or more each time it is shown the next logits."""

    phrases: "Phrases | None" = None

    def __init__(self, prompt: Sequence[int]) -> None:
        self.tokens = list(prompt)
        self.start = len(prompt)
        self.finish: Finish | None = None
        self.log_probabilities: list[float] = []

    @abstractmethod
    def take(self, logits: Logits) -> None:
        """Advance, given the logits of the token that follows `tokens`."""


class Generation(Job):
    """Writes what a rule allows. Forced tokens are appended without asking the model."""

    def __init__(
        self,
        prompt: Sequence[int],
        rule: Rule,
        sampling: Sampling = DEFAULT_SAMPLING,
        phrases: "Phrases | None" = None,
    ) -> None:
        super().__init__(prompt)
        self.phrases = phrases
        self._rule = rule
        self._sampling = sampling
        self._random = np.random.default_rng(sampling.seed)
        self._follow(next(rule))

    @property
    def written(self) -> list[int]:
        return self.tokens[self.start :]

    def take(self, logits: Logits) -> None:
        token = self._choose(logits)
        if self._sampling.logprobs:
            self.log_probabilities.append(float(log_softmax(logits)[token]))
        self._follow((token,))

    def _follow(self, allowed: Allowed) -> None:
        try:
            while isinstance(allowed, tuple) and len(allowed) == 1:
                self.tokens.append(allowed[0])
                allowed = self._rule.send(allowed[0])
        except StopIteration as end:
            self.finish = end.value
        self._allowed = allowed

    def _choose(self, logits: Logits) -> int:
        temperature = self._sampling.temperature
        scores = self._perturbed(logits / temperature) if temperature else logits
        if isinstance(self._allowed, tuple):
            return max(self._allowed, key=lambda token: scores[token])
        # Testing candidates from the best down costs one test a token, not one a vocabulary entry.
        if self._allowed(best := int(scores.argmax())):
            return best
        return next(filter(self._allowed, map(int, np.argsort(-scores))))

    def _perturbed(self, scaled: Logits) -> NDArray[np.float64]:
        """The best of these among any set of tokens is a fair sample from that set (Gumbel-max)."""
        scores = scaled + self._random.gumbel(size=len(scaled))
        if self._sampling.top_p is not None:
            order = np.argsort(-scaled)
            mass = np.exp(log_softmax(scaled)[order]).cumsum()
            scores[order[np.searchsorted(mass, self._sampling.top_p) + 1 :]] -= 1e6
        return scores


class Scoring(Job):
    """Follows a given text, noting the log-probability of each of its tokens."""

    def __init__(self, prompt: Sequence[int], text: Sequence[int]) -> None:
        super().__init__(prompt)
        self.text = list(text)
        self.finish = None if text else Finish.STOP

    @property
    def ahead(self) -> list[int]:
        """The tokens that a model must yet read to score the whole text."""
        return self.text[len(self.log_probabilities) : -1]

    def take(self, logits: Logits) -> None:
        token = self.text[len(self.log_probabilities)]
        self.log_probabilities.append(float(log_softmax(logits)[token]))
        self.tokens.append(token)
        if len(self.log_probabilities) == len(self.text):
            self.finish = Finish.STOP


def log_softmax(logits: Logits) -> Logits:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))

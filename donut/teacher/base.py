"""What all teachers share: the cache of raw answers, the estimate, and stopping early."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeAlias

from doctor import progress
from doctor.cache import Cache, key_of
from doctor.dialogue import Dialogue
from doctor.models.decoding import Sampling
from donut.teacher import TeacherSettings
from donut.teacher.budget import Budget, Usage, money

CHARACTERS_A_TOKEN = 4
# The teacher is stopped when this share of its latest answers is of no use.
HOPELESS_SHARE = 0.9
FEWEST_REQUESTS_JUDGED, MOST_REQUESTS_JUDGED, FEWEST_ANSWERS_JUDGED = 5, 30, 20
NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Request:
    """`count` samples for a prompt whose turns, but for the last, are demonstrations."""

    prompt: Dialogue
    sampling: Sampling
    count: int = 1


@dataclass(frozen=True)
class Answer:
    """The raw text. `finish` is why it ended, as a server would say, or `NO_ANSWER`."""

    text: str
    finish: str = "stop"
    reasoning: str = ""
    likelihood: float | None = None


Requests: TypeAlias = Callable[[], Iterable[Request]]
# What is wrong with an answer, if anything.
Check: TypeAlias = Callable[[Answer], str | None]


class Order:
    """A request, and its answers so far. Each sample is cached by itself, under its number."""

    def __init__(self, request: Request, identity: str, cache: Cache) -> None:
        self.request = request
        # Only settings that are set, so that adding a kind of setting leaves stored answers valid.
        settings = {k: v for k, v in vars(request.sampling).items() if v not in (None, ())}
        self.key = key_of(identity, [request.prompt.messages(), settings])[:32]
        stored = ((number, cache.get(f"{self.key}/{number}")) for number in range(request.count))
        self.answers = {number: Answer(**answer) for number, answer in stored if answer}
        self.failed_before = bool(self.missing and cache.get(f"{self.key}/failed"))

    @property
    def missing(self) -> list[int]:
        return [number for number in range(self.request.count) if number not in self.answers]

    def sampling(self, number: int) -> Sampling:
        """Each sample has a seed of its own, so it is the same whenever it is asked for."""
        sampling = self.request.sampling
        return replace(sampling, seed=((sampling.seed or 0) * 10_007 + number) % 2**31)

    def give_up(self, cause: str) -> None:
        """This is not stored, so the next run asks again."""
        self.answers |= dict.fromkeys(self.missing, Answer(cause, NO_ANSWER))


class Teacher(ABC):
    """`identity` is the model and where it runs. `stopped` says why it is asked no more."""

    paid = False
    tuned = False  # a reasoner, which takes no prompt but the dialogue

    def __init__(
        self, name: str, identity: str, cache: Cache, budget: Budget, check: Check
    ) -> None:
        self.name, self.identity = name, identity
        self.cache, self.budget, self.check = cache, budget, check
        self.stopped: str | None = None
        self._latest: deque[list[str | None]] = deque(maxlen=MOST_REQUESTS_JUDGED)

    def estimate(self, requests: Requests, typical_tokens: int) -> str | None:
        """What is left to ask for, in words; None if nothing is."""
        usage, samples, most = Usage(), 0, 0
        for order in self.orders(requests):
            if count := len(order.missing):
                prompt = order.request.prompt
                size = len(prompt.system) + sum(map(len, prompt.turns))
                usage = usage.plus(Usage(1, size // CHARACTERS_A_TOKEN, count * typical_tokens))
                samples += count
                most += count * (order.request.sampling.max_tokens or 0)
        if not samples:
            return None
        text = (
            f"To ask {self.name}: {usage.requests:,} requests for {samples:,} samples, with about "
            f"{usage.input:,} input and {usage.output:,} output tokens (at most {most:,})."
        )
        repeated = replace(usage, input=usage.input * samples // usage.requests)
        if self.budget.has_prices:
            text += f" That costs about {money(self.budget.priced(usage).cost)}."
        if self.paid and samples > usage.requests:
            cost = f", or {money(self.budget.priced(repeated).cost)}" * self.budget.has_prices
            text += f" If the server gives one sample a request: {repeated.input:,} input{cost}."
        return text

    def answers(self, requests: Requests) -> Generator[list[Answer], None, None]:
        """Each request's answers, in order. Once stopped, only those that were stored."""
        with closing(self._filled(requests)) as orders:
            for order in orders:
                yield [order.answers[number] for number in sorted(order.answers)]

    def stored(self, requests: Requests) -> Generator[list[Answer], None, None]:
        """The same, but asking for nothing."""
        for order in self.orders(requests):
            yield [order.answers[number] for number in sorted(order.answers)]

    def orders(self, requests: Requests) -> Iterator[Order]:
        return (Order(request, self.identity, self.cache) for request in requests())

    def stop(self, reason: object) -> None:
        self.stopped = self.stopped or str(reason)

    def give_up(self, order: Order, cause: str) -> None:
        """A resumed run meets its old failures in a row, so those say nothing of the teacher."""
        count = len(order.missing)
        order.give_up(cause)
        if not order.failed_before:
            self.cache.put({f"{order.key}/failed": True})
            self.watch([Answer(cause, NO_ANSWER)] * count)

    def watch(self, answers: Iterable[Answer]) -> None:
        """Take note of one request's new answers, and stop if nearly all of late were useless."""
        if not (answers := list(answers)):
            return
        self._latest.append([(problem := self.check(a)) and quoted(problem, a) for a in answers])
        latest = list(self._latest)
        seen = [problem for problems in latest for problem in problems]
        problems = list(filter(None, seen))
        enough = len(latest) >= FEWEST_REQUESTS_JUDGED and len(seen) >= FEWEST_ANSWERS_JUDGED
        if enough and len(problems) >= HOPELESS_SHARE * len(seen):
            self.stop(
                f"Stopped early: {len(problems)} of {self.name}'s last {len(seen)} answers were of "
                f"no use. For example, {problems[-1]}"
            )

    @abstractmethod
    def _filled(self, requests: Requests) -> Generator[Order, None, None]:
        """Each request's order, with its missing answers asked for, stored and watched."""


def announce(
    teacher: Teacher,
    requests: Requests,
    typical_tokens: int,
    settings: TeacherSettings,
    confirm: Callable[[], None],
) -> None:
    """Show what is about to be spent, and let `confirm` veto it if it is money."""
    estimate = teacher.estimate(requests, typical_tokens)
    progress.say(estimate or f"All of {teacher.name}'s answers are stored already.")
    if estimate and teacher.paid and not settings.dry_run:
        confirm()


def quoted(problem: str, answer: Answer) -> str:
    return f"{problem}: {(answer.text or answer.reasoning)[:300]!r}"

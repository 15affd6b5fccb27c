"""Teachers on this machine: any chat model, held to a form, and a tuned reasoner."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from doctor import format as text_format
from doctor import subquestions
from doctor.cache import Cache
from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.models.decoding import Completion, Generation, Rule, Sampling
from doctor.models.loading import load_model
from doctor.models.model import Model
from doctor.models.template import Template
from doctor.models.weights import Weights
from doctor.models.window import TooLongError
from doctor.reasoners.tuned import TunedChat, TunedReasoner
from donut.teacher.base import Answer, Check, Order, Requests, Teacher
from donut.teacher.budget import Budget, Usage

# Enough to keep a model's batch full nearly all the time.
ORDERS_AT_ONCE = 256


@dataclass(frozen=True)
class Form:
    """What an answer must be like. A local model is held to `rule`, which `name` stands for."""

    name: str
    rule: Callable[[Template], Rule]
    check: Check


class LocalTeacher(Teacher):
    def __init__(
        self, weights: Weights, engine: str, form: Form, cache: Cache, budget: Budget
    ) -> None:
        super().__init__(weights.name, f"{weights.sha256} {form.name}", cache, budget, form.check)
        self.weights, self._engine, self._form = weights, engine, form

    @cached_property
    def model(self) -> Model:
        return load_model(self.weights, self._engine)

    def _filled(self, requests: Requests) -> Generator[Order, None, None]:
        return self.fill(self.orders(requests))

    def fill(self, orders: Iterator[Order]) -> Generator[Order, None, None]:
        while waiting := deque(islice(orders, ORDERS_AT_ONCE)):
            if not self.stopped and any(order.missing for order in waiting):
                asked: deque[tuple[Order, int]] = deque()
                new = []
                for completion in self.model.generate(self._jobs(list(waiting), asked)):
                    order, number = asked.popleft()
                    order.answers[number] = answer = self._answer(completion)
                    usage = Usage(output=completion.written_tokens)
                    self.budget.record(usage, {f"{order.key}/{number}": answer})
                    new.append(answer)
                    if not order.missing:
                        self.watch(new)
                        new = []
                        while order in waiting:
                            yield waiting.popleft()
            yield from waiting

    def _jobs(self, orders: list[Order], asked: deque[tuple[Order, int]]) -> Iterator[Generation]:
        for order in orders:
            if self.stopped or not (numbers := order.missing):
                continue
            if refusal := self.budget.refusal(Usage(1)):
                self.stop(refusal)
                return
            try:
                jobs = self._generations(order.request.prompt, list(map(order.sampling, numbers)))
            except TooLongError:
                self.give_up(order, f"The dialogue is too long for {self.name}.")
            else:
                self.budget.record(Usage(1, jobs[0].start), {})
                asked.extend((order, number) for number in numbers)
                yield from jobs

    def _generations(self, prompt: Dialogue, samplings: list[Sampling]) -> list[Generation]:
        """If the model's context is short, the first demonstrations are left out."""
        model = self.model
        tokens = model.template.prompt(prompt, model.context - (samplings[0].max_tokens or 0))
        tokens += [model.template.end_of_turn] if model.is_encoder_decoder else []
        return [Generation(tokens, self._form.rule(model.template), each) for each in samplings]

    def _answer(self, completion: Completion) -> Answer:
        return Answer(completion.text.strip(), str(completion.finish), "", completion.likelihood)


class ReasonerTeacher(LocalTeacher):
    """An adapter from `doctor train`. Its prompt is the dialogue itself, without the reply."""

    tuned = True

    @cached_property
    def _reasoner(self) -> TunedReasoner:
        if self.weights.manifest is None:
            raise DoctorError(f"{self.name} is not an adapter from `doctor train`.")
        return TunedReasoner(TunedChat(self.model, self.weights, self.weights.manifest))

    def _generations(self, prompt: Dialogue, samplings: list[Sampling]) -> list[Generation]:
        return [self._reasoner.rationale_job(prompt, sampling) for sampling in samplings]

    def _answer(self, completion: Completion) -> Answer:
        return Answer(subquestions.write(text_format.parse(completion.text)[0]))

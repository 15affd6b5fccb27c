"""A local teacher whose work is spread over a Ray cluster."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from doctor import progress
from donut.cluster import Cluster, same_model
from donut.teacher.base import NO_ANSWER, Order, Requests, Teacher
from donut.teacher.budget import Usage
from donut.teacher.local import LocalTeacher

# The workers load their models anew for each window, which bounds the memory that this takes.
ORDERS_A_WINDOW = 20_000
SAMPLES_A_TASK = 64


class SpreadTeacher(Teacher):
    """`make` gives each worker a teacher like `local`."""

    def __init__(
        self, local: LocalTeacher, make: Callable[[], LocalTeacher], cluster: Cluster
    ) -> None:
        super().__init__(local.name, local.identity, local.cache, local.budget, local.check)
        self.tuned = local.tuned
        self._stage, self._cluster = partial(_stage, make, local.identity), cluster

    def _filled(self, requests: Requests) -> Generator[Order, None, None]:
        """All is written before any is scored, since each stage needs the whole cluster."""
        failures: dict[str, str] = {}
        wanted = islice(
            (o for o in self.orders(requests) if o.missing), self.budget.requests_left()
        )
        total = sum(1 for order in self.orders(requests) if order.missing)
        with progress.task(f"Asking {self.name}", total) as task:
            while not self.stopped and (window := list(islice(wanted, ORDERS_A_WINDOW))):
                together = max(SAMPLES_A_TASK // window[0].request.count, 1)
                with closing(self._cluster.map(self._stage, window, together)) as results:
                    for asked, (answered, usage) in zip(window, results, strict=True):
                        new = {number: answered.answers[number] for number in asked.missing}
                        entries = {f"{asked.key}/{number}": a for number, a in new.items()}
                        if (first := new[asked.missing[0]]).finish == NO_ANSWER:
                            failures[asked.key] = first.text
                            self.give_up(asked, first.text)
                        else:
                            self.budget.record(usage, entries)
                            self.watch(new.values())
                        task.advance()
                        if self.stopped:
                            break
        for order in self.orders(requests):
            if order.missing and order.key in failures:
                order.give_up(failures[order.key])
            elif order.missing:
                self.stop(self.budget.refusal(Usage(1)) or "The run was stopped.")
            yield order


def _stage(
    make: Callable[[], LocalTeacher], identity: str
) -> Callable[[list[Order]], Iterator[tuple[Order, Usage]]]:
    teacher = make()
    same_model(teacher.identity, identity, teacher.name)

    def answer(orders: list[Order]) -> Iterator[tuple[Order, Usage]]:
        before = teacher.budget.spent
        for order in teacher.fill(iter(orders)):
            used, before = teacher.budget.spent.plus(before, -1), teacher.budget.spent
            yield order, used

    return answer

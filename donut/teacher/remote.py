"""A teacher on any OpenAI-compatible server."""

import math
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import httpx2
import openai

from doctor import progress
from doctor.cache import Cache
from doctor.dialect import REFUSALS
from doctor.remote import Server
from donut.teacher import TeacherSettings
from donut.teacher.base import NO_ANSWER, Check, Order, Requests, Teacher
from donut.teacher.batches import Batches
from donut.teacher.budget import Budget, StopError, Usage
from donut.teacher.pace import Pace
from donut.teacher.wire import Wire, is_fatal

TRIES_A_REQUEST = 8
# Failures in a row that stop the run, with pauses that double: about 15 seconds if the server has
# never answered, 10 minutes if it has, and 20 if it only asks for patience.
FAILURES_AT_FIRST, FAILURES_LATER, FAILURES_WHEN_LIMITED = 9, 20, 30
LONGEST_RETRY_AFTER = 600.0
ORDERS_A_WORKER = 4


class RemoteTeacher(Teacher):
    paid = True

    def __init__(
        self, settings: TeacherSettings, server: Server, check: Check, cache: Cache, budget: Budget
    ) -> None:
        name = settings.teacher
        super().__init__(name, f"{server.url.rstrip('/')} {name}", cache, budget, check)
        self._settings, self._server = settings, server
        self._wire = Wire(name, server, budget)
        self._pace = Pace(settings.concurrency)
        options = server.client_options()
        self._client = openai.OpenAI(max_retries=0, timeout=settings.timeout, **options)

    def _filled(self, requests: Requests) -> Generator[Order, None, None]:
        batches = Batches(self, self._wire, self._client)
        batches.collect()  # what an earlier run has paid for, with or without --batch now
        if self._settings.batch:
            yield from batches.fill(requests)
            return
        pending: deque[Order | Future[Order]] = deque()
        workers, asked = self._settings.concurrency, 0
        with ThreadPoolExecutor(workers) as pool:
            try:
                for order in self.orders(requests):
                    wanted = bool(order.missing) and not self.stopped
                    pending.append(pool.submit(self._fill, order) if wanted else order)
                    asked += wanted
                    # Looking only a little ahead at first, a hopeless teacher costs little.
                    while len(pending) > min(2 + asked // 2, ORDERS_A_WORKER * workers):
                        yield _result(pending.popleft())
                yield from map(_result, pending)
            except BaseException:
                self.stop("Interrupted.")
                if any(isinstance(each, Future) and each.running() for each in pending):
                    progress.say("Waiting for the requests in flight, to keep their answers.")
                raise

    def _fill(self, order: Order) -> Order:
        wanted, tries = order.missing, 0
        try:
            while order.missing:
                with self._pace.turn(lambda: self.stopped) as began:
                    if self.stopped:
                        break
                    failure = self._ask(order, None if order.failed_before else began)
                if failure and ((tries := tries + 1) == TRIES_A_REQUEST or self.stopped):
                    self.give_up(order, failure)
            new = (order.answers[number] for number in wanted if number in order.answers)
            self.watch(answer for answer in new if answer.finish != NO_ANSWER)
        except StopError as stop:
            self.stop(stop)
        except Exception as error:  # such as a full disk, on which nothing more must be bought
            self.stop(error)
            raise
        return order

    def _ask(self, order: Order, began: int | None) -> str | None:
        """Send one request. Returns the failure, if it is one that uses up a try.

        With no round that it `began` in, its failure is not held against the server.
        """
        body, numbers, booked = self._wire.body(order)
        self.budget.book(booked)
        used: Usage | None = None  # if nobody says, the server may have charged in full
        entries: dict[str, object] = {}
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
            answers, used = self._wire.read(_json(response), numbers)
            if not answers:
                text = self._server.redact(response.text)[:200]
                return self._failed(began, f"{self._server.url} answered with no choices: {text}")
            written = sum(len((a.text + a.reasoning).encode()) for a in answers.values())
            used = used or self.budget.at_worst(booked.input, min(booked.output, written))
            order.answers |= answers
            entries = {f"{order.key}/{number}": answer for number, answer in answers.items()}
            self._pace.succeeded()
            return None
        except openai.APIStatusError as error:
            used = Usage(1)
            return self._refused(error, order, body, began)
        except (openai.APIError, httpx2.HTTPError) as error:
            used = Usage(1) if isinstance(error.__cause__, httpx2.ConnectError) else None
            return self._failed(began, self._server.explain(error))
        finally:
            self.budget.settle(booked, used or booked, entries)

    def _refused(
        self, error: openai.APIStatusError, order: Order, body: dict[str, object], began: int | None
    ) -> str | None:
        status, explanation = error.status_code, self._server.explain(error)
        complaint = error.response.text
        if status in REFUSALS and self._wire.dialect.adapt(complaint, body):
            pass
        elif is_fatal(status, complaint):
            self.stop(explanation)
        elif status == 429:
            self._failed(began, explanation, _retry_after(error.response), limited=True)
        elif status < 500 and status not in (408, 409):
            self.give_up(order, explanation)
        else:
            return self._failed(began, explanation, _retry_after(error.response))
        return None

    def _failed(
        self,
        began: int | None,
        explanation: str,
        retry_after: float | None = None,
        limited: bool = False,
    ) -> str:
        pace = self._pace
        pace.failed(pace.round if began is None and limited else began, limited, retry_after)
        most = FAILURES_LATER if pace.ever_succeeded else FAILURES_AT_FIRST
        if pace.failures >= (FAILURES_WHEN_LIMITED if limited else most):
            self.stop(f"Stopped after {pace.failures} failures in a row. {explanation}")
        elif (retry_after or 0) > LONGEST_RETRY_AFTER:
            self.stop(f"Stopped, since the server asks to wait {retry_after:,.0f} s. {explanation}")
        return explanation


def _result(order: Order | Future[Order]) -> Order:
    return order.result() if isinstance(order, Future) else order


def _json(response: httpx2.Response) -> object:
    with suppress(ValueError):
        return response.json()
    return None


def _retry_after(response: httpx2.Response) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(response.headers[header]) * unit):
                return seconds
    return None

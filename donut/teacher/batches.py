"""The Batch API: split, submit, poll, and match the unordered results by id.

A batch is noted in the cache before it is created, so that no kill can orphan a paid one.
"""

import json
import random
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import httpx2
import openai

from doctor import progress
from doctor.dialect import REFUSALS
from doctor.errors import DoctorError
from donut.teacher.base import NO_ANSWER, Answer, Order, Requests, Teacher
from donut.teacher.budget import Usage
from donut.teacher.wire import Wire, is_fatal

MOST_REQUESTS, MOST_BYTES = 50_000, 190_000_000
# A job of over LARGE requests starts with a small batch, in case the teacher's answers are useless.
TRIAL_REQUESTS, LARGE = 30, 1000
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.25, 60.0
FRUITLESS_ROUNDS = 3
RETRIES = 8
ENDED = ("completed", "failed", "expired", "cancelled")


class Batches:
    def __init__(self, teacher: Teacher, wire: Wire, client: openai.OpenAI) -> None:
        self._teacher, self._wire, self._budget = teacher, wire, teacher.budget
        self._once, self._client = client, client.with_options(max_retries=RETRIES)
        self._key = f"batches {teacher.identity}"
        self._open: list[dict[str, Any]] = teacher.cache.get(self._key, [])
        self._most = MOST_REQUESTS
        self._queue_is_short = False
        self._failure = "The batches gave no answer."

    def fill(self, requests: Requests) -> Iterator[Order]:
        teacher, fruitless = self._teacher, 0
        wanted = (order for order in teacher.orders(requests) if order.missing)
        trial = next(islice(wanted, LARGE, None), None) is not None
        while not teacher.stopped and fruitless < FRUITLESS_ROUNDS:
            wanted = (order for order in teacher.orders(requests) if order.missing)
            if not self._submit(islice(wanted, TRIAL_REQUESTS if trial else None)):
                break
            answered, adapted = self.collect()
            fruitless = 0 if answered or adapted else fruitless + 1
            trial &= not answered
        for order in teacher.orders(requests):
            if not teacher.stopped:
                order.give_up(self._failure)
            yield order

    def collect(self) -> tuple[bool, bool]:
        """Wait for the open batches. Says whether any answer came, and any setting was adapted."""
        answered = adapted = False
        try:
            while self._open:
                note = self._open[0]
                batch = self._wait(note)
                used, entries, changed = self._results(batch, note)
                self._open.pop(0)
                change = used.plus(Usage(**note["booked"]), -1)
                self._budget.record(change, entries | {self._key: self._open})
                answered, adapted = answered or bool(entries), adapted or changed
        except openai.NotFoundError as error:
            raise self._lost(error) from None
        except (openai.APIError, httpx2.HTTPError) as error:
            raise self._interrupted(error) from None
        return answered, adapted

    def _submit(self, orders: Iterable[Order]) -> bool:
        """As many of the orders as the caps allow. Says whether any was sent."""
        lines: list[bytes] = []
        booked, size = Usage(), 0
        settings: dict[str, Any] = {}
        sent: set[str] = set()  # two turns can make the same request, and ids must differ
        for order in orders:
            repeated = order.key in sent
            sent.add(order.key)
            while order.missing and not repeated:
                body, numbers, usage = self._wire.body(order)
                name = f"{order.key}-{numbers.start}-{numbers.stop}"
                request = {"custom_id": name, "method": "POST", "url": "/v1/chat/completions"}
                line = json.dumps(request | {"body": body}, ensure_ascii=False).encode() + b"\n"
                if lines and (len(lines) >= self._most or size + len(line) > MOST_BYTES):
                    self._send(lines, booked, settings)
                    if self._queue_is_short:
                        return True
                    lines, booked, size = [], Usage(), 0
                if self._budget.refusal(booked.plus(usage)):
                    if lines:
                        self._send(lines, booked, settings)
                    elif not self._open:  # else what is booked may yet turn out cheaper
                        self._teacher.stop(self._budget.refusal(usage))
                    return bool(self._open)
                lines.append(line)
                booked, size = booked.plus(usage), size + len(line)
                settings = {k: v for k, v in body.items() if k != "messages"} | settings
                order.answers |= dict.fromkeys(numbers, Answer("", NO_ANSWER))  # as asked for
        if lines:
            self._send(lines, booked, settings)
        return bool(self._open)

    def _send(self, lines: list[bytes], booked: Usage, settings: dict[str, Any]) -> None:
        try:
            file = self._client.files.create(file=("donut.jsonl", b"".join(lines)), purpose="batch")
            self._open.append({"file": file.id, "booked": vars(booked), "settings": settings})
            self._budget.record(booked, {self._key: self._open})
            self._create(self._open[-1])
        except (openai.APIError, httpx2.HTTPError) as error:
            raise self._interrupted(error) from None

    def _create(self, note: dict[str, Any], look_first: bool = False) -> None:
        """Never retried blindly: a request that seemed to fail may have made a batch."""
        made = self._client.batches.list(limit=100) if look_first else ()
        batch = next((batch for batch in made if batch.input_file_id == note["file"]), None)
        try:
            batch = batch or self._once.batches.create(
                input_file_id=note["file"], endpoint="/v1/chat/completions", completion_window="24h"
            )
        except (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError):
            if look_first:
                raise
            return  # `_wait` looks for it
        except openai.APIStatusError:
            self._open.remove(note)
            self._budget.record(Usage().plus(Usage(**note["booked"]), -1), {self._key: self._open})
            raise
        note["batch"] = batch.id
        self._teacher.cache.put({self._key: self._open})
        progress.say(f"Batch {batch.id} is submitted. It goes on if you stop this command.")

    def _wait(self, note: dict[str, Any]) -> Any:
        if "batch" not in note:
            self._create(note, look_first=True)
        pause = FIRST_POLL_SECONDS
        with progress.task(f"Batch {note['batch']}", note["booked"]["requests"]) as task:
            while (batch := self._client.batches.retrieve(note["batch"])).status not in ENDED:
                counts = batch.request_counts
                task.update(counts.completed + counts.failed if counts else 0, note=batch.status)
                time.sleep(pause)
                pause = min(pause * 1.5, LONGEST_POLL_SECONDS)
        return batch

    def _results(self, batch: Any, note: dict[str, Any]) -> tuple[Usage, dict[str, object], bool]:
        """What the batch used, its answers (an expired one has some too), and if we adapted."""
        booked = Usage(**note["booked"])
        used, adapted = Usage(booked.requests), False
        entries: dict[str, object] = {}
        outcomes: list[list[Answer]] = []
        for row in self._rows(batch):
            key, start, stop = row["custom_id"].split("-")
            response = row.get("response") or {}
            answers, usage = self._wire.read(response.get("body"), range(int(start), int(stop)))
            entries |= {f"{key}/{number}": answer for number, answer in answers.items()}
            if answers:
                share = Usage(cost=booked.cost / booked.requests)
                used = used.plus(replace(usage, requests=0) if usage else share)
                outcomes.append(list(answers.values()))
                continue
            status = response.get("status_code") or 0
            complaint = self._note_failure(row.get("error") or response.get("body"))
            if status in REFUSALS and self._wire.dialect.adapt(complaint, note["settings"]):
                adapted = True
            elif is_fatal(status, complaint):
                self._teacher.stop(self._failure)
            elif status:
                outcomes.append([Answer(self._failure, NO_ANSWER)])
        # Errors come in a file of their own, so only a random few rows tell how the batch went.
        for outcome in random.Random(0).sample(outcomes, min(len(outcomes), TRIAL_REQUESTS)):
            self._teacher.watch(outcome)
        if batch.status == "failed":
            errors = (batch.errors and batch.errors.data) or ()
            complaint = self._note_failure([f"{error.code}: {error.message}" for error in errors])
            if "token_limit_exceeded" in complaint and booked.requests > 1:
                # The account's queue holds less than this batch. Go on with one half at a time.
                self._most, self._queue_is_short = booked.requests // 2, True
                adapted = True
            else:
                progress.say(self._failure)
        elif batch.status == "cancelled":
            self._teacher.stop(f"Batch {batch.id} was cancelled.")
        return used, entries, adapted

    def _rows(self, batch: Any) -> Iterator[dict[str, Any]]:
        for file in filter(None, (batch.output_file_id, batch.error_file_id)):
            for line in self._client.files.content(file).content.splitlines():
                with suppress(ValueError):  # a damaged row's request is asked for again
                    yield json.loads(line)

    def _note_failure(self, cause: object) -> str:
        complaint = self._wire.server.redact(json.dumps(cause))
        self._failure = f"A batch on {self._wire.server.url} failed with {complaint[:300]}."
        return complaint

    def _lost(self, error: Exception) -> DoctorError:
        """Another account's key gets the same answer, so only a second miss gives a batch up."""
        note = self._open[0]
        advice = "Check the key. If the next run cannot find the batch either, it is given up."
        if note.get("missed"):
            self._open.pop(0)
            advice = "The batch is given up; the next run asks for its requests again."
        note["missed"] = True
        self._teacher.cache.put({self._key: self._open})
        return DoctorError(f"{self._wire.server.explain(error)} {advice}")

    def _interrupted(self, error: Exception) -> DoctorError:
        advice = " The same command picks the open batches up." if self._open else ""
        return DoctorError(self._wire.server.explain(error) + advice)

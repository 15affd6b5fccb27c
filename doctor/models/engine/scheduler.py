"""Runs jobs on the engine. Every pass serves all callers' jobs, with no padding.

A pass over a few tokens costs little more than a pass over one, since both wait for the weights to
come from memory. So each job also feeds its guess at what comes next, and keeps the part that the
model agrees with. A guess never decides a token.
"""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import takewhile

from doctor.errors import DoctorError
from doctor.models.decoding import Job, Logits, Scoring, common_length
from doctor.models.engine.pages import Pages, Slot
from doctor.models.engine.runtime import PAGE, Feed, Runtime
from doctor.models.guessing import Guesser
from doctor.models.lock import FairLock
from doctor.models.model import J, Model
from doctor.models.template import Template

MOST_JOBS = 32
MOST_TOKENS_A_FEED = 256
TOKENS_WORTH_A_WAIT = 4
# Pages kept free for each running job, so that few have to be put aside and read again.
SPARE_PAGES = 2
# Checking a guessed token must cost less than it is expected to save. The more jobs share a pass,
# the less a saved pass is worth to each: at this many, a guess has to be right half the time.
JOBS_AT_EVEN_ODDS = 8


@dataclass(eq=False)
class _Entry:
    job: Job
    guesser: Guesser | None = None
    slot: Slot | None = None


class Engine(Model):
    description = "OpenVINO on the CPU, 8-bit"
    guessing = True

    def __init__(self, template: Template, positions: int | None, runtime: Runtime) -> None:
        super().__init__(template, positions)
        self._runtime = runtime
        self._pages = Pages(runtime.pages, PAGE, runtime.copy_page)
        self._entries: list[_Entry] = []  # oldest first
        self._abandoned: list[_Entry] = []
        self._lock = FairLock()

    def run(self, jobs: Iterable[J]) -> Generator[J, None, None]:
        upcoming = iter(jobs)
        mine: dict[_Entry, tuple[J, int]] = {}  # each with the length that the caller last saw
        try:
            while True:
                # One job waits at a time, so a long batch takes turns with other callers.
                if all(entry.slot for entry in mine) and (job := next(upcoming, None)):
                    mine[entry := _Entry(job)] = job, -1
                    with self._lock:
                        self._entries.append(entry)
                        self._sweep()
                        self._admit()
                if not mine:
                    return
                with self._lock:
                    if all(len(job.tokens) == seen for job, seen in mine.values()):
                        self._step()
                    grown = [e for e, (job, seen) in mine.items() if len(job.tokens) != seen]
                    ready = [mine[entry][0] for entry in grown]
                    for entry, job in zip(grown, ready, strict=True):
                        mine[entry] = job, len(job.tokens)
                        if job.finish:
                            del mine[entry]
                yield from ready
        finally:
            # No lock: the garbage collector may close a generator in the middle of a pass.
            self._abandoned.extend(mine)

    def forget(self) -> None:
        """Drop what is cached of finished jobs."""
        with self._lock:
            self._sweep()
            self._pages.forget()

    def _sweep(self) -> None:
        while self._abandoned:
            self._retire(self._abandoned.pop())
        for entry in [entry for entry in self._entries if entry.job.finish]:
            self._retire(entry)

    def _step(self) -> None:
        self._sweep()
        self._admit()
        feeds: dict[_Entry, Feed] = {}
        running = [entry for entry in self._entries if entry.slot]
        for entry in running:
            if entry.slot and (feed := self._feed(entry, entry.slot, running)):
                feeds[entry] = feed
        if not feeds:
            raise DoctorError("The text is longer than the engine's cache.")
        for (entry, feed), logits in zip(
            feeds.items(), self._runtime.forward(list(feeds.values())), strict=True
        ):
            self._accept(entry, feed, logits)

    def _admit(self) -> None:
        """Start waiting jobs, oldest first, while the next pass has room for their prompts."""
        for waiting in [entry for entry in self._entries if not entry.slot]:
            running = [(entry.job, entry.slot) for entry in self._entries if entry.slot]
            reading = [
                (job, len(slot.tokens)) for job, slot in running if len(slot.tokens) < job.start
            ]
            unread = sum(len(job.tokens) - read for job, read in reading)
            # What another job is about to read, this one can share a pass later.
            shared = (common_length(job.tokens, waiting.job.tokens) - read for job, read in reading)
            full = len(running) >= MOST_JOBS or unread >= MOST_TOKENS_A_FEED
            if full or max(shared, default=0) > TOKENS_WORTH_A_WAIT:
                return
            waiting.slot = self._pages.open(waiting.job.tokens, SPARE_PAGES * len(running))
            if not waiting.slot:
                return

    def _feed(self, entry: _Entry, slot: Slot, running: list[_Entry]) -> Feed | None:
        past = len(slot.tokens)
        unread = entry.job.tokens[past:]
        guess = self._guess(entry, len(running))
        tokens = (unread + guess)[:MOST_TOKENS_A_FEED]
        while not self._pages.grow(slot, past + len(tokens)):
            youngest = next(other for other in reversed(running) if other.slot)
            self._put_aside(youngest)
            if youngest is entry:
                return None
        return Feed(tokens, past, slot.pages, max(0, len(tokens) - len(unread) + 1))

    def _guess(self, entry: _Entry, running: int) -> list[int]:
        job = entry.job
        if isinstance(job, Scoring):
            return job.ahead
        if not self.guessing:
            return []
        entry.guesser = entry.guesser or Guesser(job.phrases, job.start)
        least = running / (running + JOBS_AT_EVEN_ODDS)
        likely = takewhile(lambda guess: guess[1] >= least, entry.guesser.guess(job.tokens))
        return [token for token, _ in likely][: max(0, self.context - len(job.tokens))]

    def _accept(self, entry: _Entry, feed: Feed, logits: Logits) -> None:
        """Show the job each row of logits that was computed from tokens that it really has."""
        job, slot = entry.job, entry.slot
        assert slot is not None
        first = feed.past + len(feed.tokens) - feed.wanted  # the position of the first row

        def agreed() -> int:
            return common_length(job.tokens[feed.past :], feed.tokens)

        while not job.finish and feed.past + agreed() == len(job.tokens):
            job.take(logits[len(job.tokens) - 1 - first])
        slot.tokens += feed.tokens[: agreed()]
        if job.finish:
            self._retire(entry)

    def _put_aside(self, entry: _Entry) -> None:
        if entry.slot:
            self._pages.close(entry.slot)
            entry.slot = None

    def _retire(self, entry: _Entry) -> None:
        self._put_aside(entry)
        if entry in self._entries:
            self._entries.remove(entry)

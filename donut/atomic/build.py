"""`donut atomic build`: new events from seed events, then inferences for each. It resumes."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

from doctor import progress
from doctor.cache import Cache
from doctor.errors import DoctorError
from doctor.examples import letters
from doctor.files import name_of
from donut.atomic import GraphSettings, graph, prompts
from donut.atomic.graph import Inference, Query
from donut.atomic.rows import Row, read_rows, split_of
from donut.filters.selection import KEPT
from donut.run import folder
from donut.run.folder import CANDIDATES, TripleRecord, public_name
from donut.teacher import TeacherSettings
from donut.teacher.base import NO_ANSWER, Answer, Request, Teacher, announce
from donut.teacher.opening import open_teacher

LIKELIEST_SHARE = 0.8
# Events repeat, so more are asked for than are needed, in rounds that go by the yield so far.
SPARE, ROUNDS, MOST_GROWTH = 1.25, 4, 2.5
# One relation at a time for this many events, so that its demonstrations stay in a prompt cache.
EVENTS_A_BLOCK = 50


def build(
    out: Path,
    settings: GraphSettings,
    teaching: TeacherSettings,
    engine: str,
    confirm: Callable[[], None],
) -> TripleRecord | None:
    """Returns the run's record, or None from a dry run."""
    asking = prompts.Prompts(settings)
    with folder.opened(out, TripleRecord, teaching.dry_run) as cache:
        teacher = open_teacher(teaching, engine, asking.form, cache)
        needed = math.ceil(settings.events / LIKELIEST_SHARE)
        first = math.ceil(needed * SPARE / prompts.EVENTS_A_PROMPT)

        def for_events(count: int) -> Iterator[Request]:
            return map(asking.for_events, range(count))

        def for_inferences(events: Sequence[str]) -> Iterator[Request]:
            return (asking.for_inferences(*pair) for pair in _pairs(events, settings.relations))

        tell = partial(
            announce,
            teacher,
            typical_tokens=prompts.TYPICAL_TOKENS,
            settings=teaching,
            confirm=confirm,
        )
        if new := any(order.missing for order in teacher.orders(partial(for_events, first))):
            unknown = [f"PersonX does the thing numbered {n}" for n in range(settings.events)]
            tell(requests=lambda: chain(for_events(first), for_inferences(unknown)))
            if teaching.dry_run:
                return None
        found: dict[str, float | None] = {}
        count, ask = first, teacher.stored if teaching.dry_run else teacher.answers
        for _ in range(1 if teaching.dry_run else ROUNDS):
            found = _events(ask(partial(for_events, count)), count, asking.seeds, needed)
            if len(found) == needed or not found or teacher.stopped:
                break
            count = math.ceil(count * min(SPARE * needed / len(found), MOST_GROWTH))
        events = _likeliest(found, teacher)[: settings.events]
        if not new:
            tell(requests=partial(for_inferences, events))
        if teaching.dry_run:
            return None

        pairs = list(_pairs(events, settings.relations))
        shown = asdict(settings) | {"seed_events": public_name(settings.seed_events or "built in")}
        record = TripleRecord(teacher=public_name(teacher.name), settings=shown, events=len(events))
        with closing(teacher.answers(partial(for_inferences, events))) as answers:
            record.counts = _draft(out, _queries(pairs, answers), cache, record)
        record.spent, record.unfinished = teacher.budget.spent, teacher.stopped
        if not record.unfinished and (lacking := record.counts.get(NO_ANSWER)):
            record.unfinished = f"{lacking:,} answers are missing; the same command asks again."
        elif not record.unfinished and not record.counts.get(KEPT):
            record.unfinished = (
                f"{teacher.name} wrote no usable {'inference' if events else 'event'}."
            )
        elif not record.unfinished and len(events) < settings.events:
            progress.say(f"{teacher.name} came up with only {len(events):,} different events.")
        _publish(out, record)
    return record


def adopt(files: Sequence[str], out: Path, limit: int | None = None) -> TripleRecord:
    """A run from triples that exist already, in place of a teacher."""
    skipped: Counter[str] = Counter()
    rows = islice(read_rows(files, skipped), limit)
    events: set[str] = set()

    def queries() -> Iterator[Query]:
        for (head, relation), group in groupby(rows, lambda row: (row.head, row.relation)):
            events.add(head)
            yield Query(head=head, relation=relation, inferences=[Inference(row=r) for r in group])

    with folder.opened(out, TripleRecord) as cache:
        record = TripleRecord(settings={"files": [public_name(file) for file in files]})
        record.counts = _draft(out, queries(), cache, record) + skipped
        record.events = len(events)
        if not events:
            reasons = f" ({', '.join(skipped)})" if skipped else ""
            raise DoctorError(f"There are no triples in {', '.join(map(name_of, files))}{reasons}.")
        _publish(out, record)
    return record


def _pairs(events: Sequence[str], relations: Sequence[str]) -> Iterator[tuple[str, str]]:
    for start in range(0, len(events), EVENTS_A_BLOCK):
        block = events[start : start + EVENTS_A_BLOCK]
        yield from ((event, relation) for relation in relations for event in block)


def _events(
    answered: Generator[list[Answer], None, None], count: int, seeds: Sequence[str], most: int
) -> dict[str, float | None]:
    """The first `most` new events, each with its likelihood."""
    found: dict[str, float | None] = {}
    seen = set(map(letters, seeds))
    with progress.task("Events", count) as task, closing(answered):
        for answers in answered:
            for answer in answers:
                if (event := prompts.read_event(answer)) and letters(event) not in seen:
                    seen.add(letters(event))
                    found[event] = answer.likelihood
            task.advance()
    return dict(list(found.items())[:most])


def _likeliest(events: dict[str, float | None], teacher: Teacher) -> list[str]:
    if None in events.values():
        progress.say(
            f"{teacher.name} gives no log-probabilities, so unlikely events cannot be dropped."
        )
        return list(events)
    ranked = sorted(events, key=lambda event: -(events[event] or 0))
    kept = set(ranked[: round(len(ranked) * LIKELIEST_SHARE)])
    return [event for event in events if event in kept]


def _queries(pairs: Sequence[tuple[str, str]], answered: Iterable[list[Answer]]) -> Iterator[Query]:
    with progress.task("Inferences", len(pairs)) as task:
        for (event, relation), answers in zip(pairs, answered, strict=True):
            inferences, seen = [], set()
            for answer in answers:
                tail, problem = prompts.read_inference(answer, event, relation)
                problem = problem or ("a duplicate" if letters(tail) in seen else None)
                seen.add(letters(tail))
                row = (
                    None
                    if problem
                    else Row(
                        head=event,
                        relation=relation,
                        tail=tail,
                        split=split_of(event),
                        likelihood=answer.likelihood,
                    )
                )
                inferences.append(Inference(text=answer.text, row=row, rejected=problem))
            if inferences:
                yield Query(head=event, relation=relation, inferences=inferences)
            task.advance()


def _draft(out: Path, queries: Iterable[Query], cache: Cache, record: TripleRecord) -> Counter[str]:
    """If the run has a critic, that scores the new triples too."""
    if (out / folder.RECORD).exists() and (earlier := TripleRecord.read(out)).critic:
        from donut.atomic.critic import TripleCritic

        record.critic, record.cuts = earlier.critic, earlier.cuts
        queries = graph.scored(queries, TripleCritic(out / earlier.critic), cache)
    return graph.write_queries(out / f".{CANDIDATES}", queries)


def _publish(out: Path, record: TripleRecord) -> None:
    draft = out / f".{CANDIDATES}"
    if record.may_replace(out):
        draft.replace(out / CANDIDATES)
        graph.publish(out, record)
    draft.unlink(missing_ok=True)

"""`donut build`: sources, teacher, filters, dataset. The same call resumes."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from doctor import progress
from doctor.examples import Example
from doctor.rationale import Rationale
from donut.cluster import Cluster
from donut.filters import OFF, Thresholds, form
from donut.filters.candidate import Turn
from donut.filters.scoring import Scorers
from donut.filters.selection import KEPT, Filter
from donut.run import RationaleSettings, dataset, folder
from donut.run.folder import RationaleRecord, public_name
from donut.run.turns import Turns
from donut.sources.reader import Reader
from donut.teacher import TeacherSettings
from donut.teacher.base import HOPELESS_SHARE, Request, Teacher, announce
from donut.teacher.budget import money
from donut.teacher.opening import open_teacher
from donut.teacher.prompt import Prompt


def build(
    reader: Reader,
    out: Path,
    teaching: TeacherSettings,
    asked: RationaleSettings,
    scorers: Scorers,
    thresholds: Thresholds,
    engine: str,
    confirm: Callable[[], None] = lambda: None,
    cluster: Cluster | None = None,
) -> RationaleRecord | None:
    """Returns the run's record, or None from a dry run. `confirm` may veto a paid teacher."""
    prompt = Prompt(asked)
    own = teaching.teacher == OFF
    with (
        closing(Turns(reader.examples(in_turn=True), own)) as turns,
        folder.opened(out, RationaleRecord, teaching.dry_run) as cache,
    ):
        skipped = "".join(f"; {n:,} skipped: {reason}" for reason, n in turns.skipped.items())
        progress.say(f"{turns.count:,} turns{skipped}.")
        teacher = None if own else open_teacher(teaching, engine, prompt.form, cache, cluster)
        request = partial(prompt.request, tuned=bool(teacher and teacher.tuned))

        def requests() -> Iterator[Request]:
            return (request(Example.parse(example, example["id"])) for example in turns)

        if teacher:
            announce(teacher, requests, prompt.typical_tokens, teaching, confirm)
        if teaching.dry_run:
            return None
        if scorers.critic and thresholds.min_critic is None:
            thresholds = replace(thresholds, min_critic=scorers.critic.threshold)
        record = RationaleRecord(
            teacher=public_name(teacher.name) if teacher else None,
            settings=_settings(reader, None if own else asked),
            sources={public_name(name): counts for name, counts in reader.counts.items()},
            critic=public_name(scorers.critic.name) if scorers.critic else None,
            scorer=public_name(scorers.helpfulness.name) if scorers.helpfulness else None,
            built_with=thresholds,
            thresholds=thresholds,
        )
        found = _taught(turns, teacher, requests, asked) if teacher else _given(turns)
        with closing(found), dataset.Draft(out, record) as draft:
            failure = _fill(draft, scorers.scored(found, cache, cluster), turns.count, teacher)
            if teacher:
                record.spent, record.unfinished = teacher.budget.spent, teacher.stopped or failure
            if record.may_replace(out):
                draft.publish()
    return record


def _given(turns: Turns) -> Generator[Turn, None, None]:
    for example in turns:
        rationales = map(Rationale.from_json, turns.rationales(example))
        yield Turn(example, list(map(form.given, rationales)))


def _taught(
    turns: Turns,
    teacher: Teacher,
    requests: Callable[[], Iterable[Request]],
    asked: RationaleSettings,
) -> Generator[Turn, None, None]:
    with closing(teacher.answers(requests)) as answered:
        for example, answers in zip(turns, answered, strict=True):
            if answers:
                yield Turn(example, [form.read(answer, asked) for answer in answers])


def _fill(
    draft: dataset.Draft, turns: Iterable[Turn], total: int, teacher: Teacher | None
) -> str | None:
    """Add the turns to the draft. Returns what went wrong, if answers are lacking or useless."""
    began, counts = time.monotonic(), draft.counts
    examples: dict[str | None, str] = {}
    with progress.task("Turns", total) as task:
        for done, turn in enumerate(turns, 1):
            draft.add(turn)
            examples |= {
                c.rejected: f"{c.problem}: {c.text[:300]!r}" for c in turn.candidates if c.problem
            }
            rate = counts.total() / (time.monotonic() - began)
            task.update(done, note=f"{rate:.2f} candidates/s, {_status(counts, teacher)}")
    useless = counts[Filter.NO_ANSWER] + counts[Filter.FORM]
    if useless and useless >= HOPELESS_SHARE * counts.total():
        example = examples.get(Filter.FORM) or examples[Filter.NO_ANSWER]
        return f"{useless:,} of {counts.total():,} answers were of no use. For example, {example}"
    if lacking := counts[Filter.NO_ANSWER]:
        return (
            f"{lacking:,} candidates are missing, and the same command asks for them again. "
            f"For example, {examples[Filter.NO_ANSWER]}"
        )
    return None


def _status(counts: Counter[str], teacher: Teacher | None) -> str:
    status = f"{counts[KEPT] / counts.total():.0%} kept"
    if teacher and teacher.paid:
        spent, priced = teacher.budget.spent, teacher.budget.has_prices
        status += f", {money(spent.cost) if priced else f'{spent.input + spent.output:,} tokens'}"
    return status


def _settings(reader: Reader, asked: RationaleSettings | None) -> dict[str, object]:
    settings = asdict(reader.reading) | (asdict(asked) if asked else {})
    for name in ("rationales", "demonstrations"):
        settings[name] = settings.get(name) and public_name(settings[name])
    return {name: value for name, value in settings.items() if value not in (None, {})}

"""Has a model rate triples, in place of a person."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from doctor import progress
from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.models.decoding import Finish, Rule, Sampling
from doctor.models.rules import choose
from doctor.models.template import Template
from doctor.triples import Names, Triple
from donut.atomic import labels
from donut.atomic.labels import Label, Rating
from donut.filters.form import final_text
from donut.run import folder
from donut.run.folder import TripleRecord, public_name
from donut.teacher import TeacherSettings
from donut.teacher.base import Answer, Request, announce
from donut.teacher.local import Form
from donut.teacher.opening import open_teacher

INSTRUCTIONS = f"""\
You are given an event and an inference from it. Say how often the inference holds, by answering \
with exactly one of: {", ".join(Rating)}. It is invalid if it is garbled or does not fit the \
event."""
SHOWN = (
    *("Tom stubs a toe. As a result, Tom feels pain.", Rating.ALWAYS),
    *("Eva buys a kite. Before that, Eva needs to pass a law exam.", Rating.NEVER),
    *("Raj visits a zoo. Afterwards, Raj wants to buy a souvenir.", Rating.SOMETIMES),
    *("Mei mops the floor. Mei is seen as to the mop the.", Rating.INVALID),
)
# Room for a model that thinks first. Any other stops after a few tokens.
SAMPLING = Sampling(temperature=0, max_tokens=512)
_PATTERNS = dict(
    zip(
        Rating,
        (
            "always|often",
            "sometimes|likely",
            "far.?fetched|never|unlikely",
            "invalid",
            "can.?t judge|cannot judge",
        ),
        strict=True,
    )
)


def judge(
    run: Path,
    triples: Sequence[Triple],
    judging: TeacherSettings,
    engine: str,
    confirm: Callable[[], None],
) -> None:
    def requests() -> Iterator[Request]:
        for triple in triples:
            asked = Names(triple.head).put_in(" ".join(triple.sentences))
            yield Request(Dialogue((*SHOWN, asked), INSTRUCTIONS), SAMPLING)

    form = Form("a rating", _rule, lambda answer: None if _rating(answer) else "no rating")
    with folder.opened(run, TripleRecord) as cache:
        model = open_teacher(judging, engine, form, cache)
        announce(model, requests, 4, judging, confirm)
        if judging.dry_run:
            return
        rated, name = 0, public_name(model.name)
        with (
            progress.task("Rating", len(triples)) as task,
            closing(model.answers(requests)) as found,
        ):
            for triple, answers in zip(triples, found, strict=True):
                if answers and (rating := _rating(answers[0])):
                    label = Label(**vars(triple), rating=rating, labeller="model", name=name)
                    labels.add(run, [label])
                    rated += 1
                task.advance()
    progress.say(f"{name} rated {rated:,} of {len(triples):,} triples.")
    if model.stopped or (triples and not rated):
        raise DoctorError(model.stopped or f"No answer of {name} was one of the five ratings.")


def _rule(template: Template) -> Rule:
    yield from choose({str(rating): template.encode(rating) for rating in Rating})
    return Finish.STOP


def _rating(answer: Answer) -> Rating | None:
    text, problem = final_text(answer)
    named = [
        r for r, words in _PATTERNS.items() if re.search(rf"\b({words})\b", text, re.IGNORECASE)
    ]
    return named[0] if len(named) == 1 and not problem else None

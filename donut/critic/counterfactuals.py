"""Counterfactual rationales: those that the teacher writes when it sees only the last turn."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from doctor import progress
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.rationale import Rationale
from donut.filters import OFF, form
from donut.run import RationaleSettings, folder
from donut.teacher import TeacherSettings
from donut.teacher.base import Request, announce
from donut.teacher.opening import open_teacher
from donut.teacher.prompt import Prompt


def completed(
    examples: Sequence[Example],
    run: Path,
    teaching: TeacherSettings,
    asked: RationaleSettings,
    engine: str,
    confirm: Callable[[], None],
) -> list[Example]:
    """The examples, with a `counterfactual` where they lack one and have a history to hide."""
    # One for each turn, however many rationales it has.
    lacking = {
        (example.context[-1], example.given_reply): example
        for example in examples
        if teaching.teacher != OFF and example.counterfactual is None and example.context[1:]
    }
    if not lacking:
        return list(examples)
    prompt = Prompt(asked)
    with folder.opened(run, folder.Record, teaching.dry_run) as cache:
        teacher = open_teacher(teaching, engine, prompt.form, cache)
        request = partial(prompt.request, tuned=teacher.tuned)

        def requests() -> Iterator[Request]:
            return (request(Example(context=(last,), reply=reply)) for last, reply in lacking)

        announce(teacher, requests, prompt.typical_tokens, teaching, confirm)
        if teaching.dry_run:
            return list(examples)
        made = {}
        with progress.task("Counterfactuals", len(lacking)) as task:
            for turn, answers in zip(lacking, teacher.answers(requests), strict=True):
                if answers and (hops := form.read(answers[0], asked).rationale):
                    made[turn] = Rationale.from_json(hops).hops
                task.advance()
    if teacher.stopped or not made:
        cause = teacher.stopped or f"{teacher.name} wrote no well-formed counterfactual."
        raise DoctorError(f"{cause} Every answer so far is stored in {run}.")
    progress.say(f"{len(made):,} of {len(lacking):,} counterfactuals are well formed.")
    return [
        example.model_copy(update={"counterfactual": made[turn]})
        if example.counterfactual is None
        and example.context[1:]
        and (turn := (example.context[-1], example.given_reply)) in made
        else example
        for example in examples
    ]

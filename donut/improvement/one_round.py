"""One round: sample rationales, keep the best of each turn, and train on from the adapter."""

import random
from pathlib import Path

from doctor import progress, shipped
from doctor.errors import DoctorError
from doctor.examples import Example, read_examples
from doctor.manifest import Manifest
from doctor.models.weights import Weights
from doctor.training.settings import TrainSettings
from donut.filters import Thresholds
from donut.filters.scoring import Scorers
from donut.filters.selection import KEPT
from donut.improvement import ImproveSettings
from donut.run import RationaleSettings
from donut.run.build import build
from donut.run.folder import DATASET
from donut.sources.reader import Reader
from donut.teacher import TeacherSettings


def improve(
    reader: Reader, out: Path, settings: ImproveSettings, scorers: Scorers, engine: str
) -> Manifest:
    """Sample and filter into `out/run`, then train into `out/reasoner`. The same call resumes."""
    name = settings.reasoner or str(shipped.REASONER)
    start = Weights.find(name)
    if start.manifest is None:
        raise DoctorError(
            f"{name} is not an adapter from `doctor train`, so it cannot be improved."
        )
    replay = settings.replay or (None if settings.reasoner else str(shipped.STEPWISE_CHATS))
    if start.manifest.replies and replay is None:
        raise DoctorError(
            f"{name} also writes replies, and would unlearn that; name examples with a rationale "
            "and a reply, such as its training data, with --replay."
        )
    earlier = read_examples([replay]) if replay else []

    asked = RationaleSettings(
        settings.candidates,
        start.manifest.hops,
        temperature=settings.temperature,
        seed=settings.seed,
    )
    thresholds = Thresholds(min_helpfulness=settings.min_helpfulness, best=1)
    record = build(reader, out / "run", TeacherSettings(name), asked, scorers, thresholds, engine)
    assert record is not None
    if record.unfinished:
        record.report(out / "run")
    progress.say(record.describe())
    # No filter can check an empty rationale, so learning from those would only breed more.
    if not record.counts.get(KEPT) or not (new := _with_hops(out / "run")):
        raise DoctorError("The filters kept no rationale; give more dialogues or --candidates.")
    again = random.Random(settings.seed).sample(earlier, min(len(earlier), (len(new) + 1) // 2))

    from doctor.training.run import train

    training = TrainSettings(
        max_length=start.manifest.settings["max_length"],
        learning_rate=settings.learning_rate,
        epochs=settings.epochs,
        seed=settings.seed,
    )
    return train(new, out / "reasoner", training, start=start, replayed=again)


def _with_hops(run: Path) -> list[Example]:
    return [example for example in read_examples([run / DATASET]) if example.rationale]

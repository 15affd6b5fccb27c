"""`donut atomic critic`: learns from the ratings, sets cut-offs by recall, and scores the run."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from doctor import progress
from doctor.critic import TrainedCritic
from doctor.errors import DoctorError
from doctor.manifest import Manifest, Measure
from doctor.models.classifier import Classifier, Pair
from doctor.training.card import About
from doctor.training.critic import train_critic
from doctor.triples import Names, Triple
from donut.atomic import RECALLS, TripleCriticSettings, graph, precision
from donut.atomic.rows import Row
from donut.run import folder
from donut.run.folder import CANDIDATES, TripleRecord

FORMAT = "triple-critic-1"
TRIPLES_AT_ONCE = 16
ABOUT = About(
    "Triple critic",
    """\
A LoRA classifier that gives the chance that an if-then triple is acceptable, after West et al.,
*Symbolic Knowledge Distillation* (NAACL 2022). It was trained with dialogue-cot.""",
    "It agrees with its labels at best, and the table above says who made them.",
    "text-classification",
)


class TripleCritic(TrainedCritic):
    def __init__(self, name: str | Path) -> None:
        super().__init__(name, FORMAT, "donut atomic critic")

    def score(self, triples: Iterable[Triple]) -> Iterator[float]:
        return self.classifier.score(map(_pair, triples), TRIPLES_AT_ONCE)


def train(run: Path, out: Path, settings: TripleCriticSettings) -> Manifest:
    """Train a critic into `out`, and give every triple of the run its `p_valid_model`."""
    rated = [row for row in graph.rows_of(run) if row.accepted is not None]
    if not rated:
        raise DoctorError(f"No triple of {run} is rated yet; run `donut atomic label {run}`.")
    splits = {
        name: [row for row in rated if row.split == name] for name in ("train", "val", "test")
    }
    for name, rows in splits.items():
        if len({row.accepted for row in rows}) < 2:
            found = f"all {'' if rows[0].accepted else 'un'}acceptable" if rows else "lacking"
            raise DoctorError(
                f"A critic needs labels of both classes, and those of the {name} split are "
                f"{found}; label more triples."
            )
    groups = [[(_pair(row.triple), bool(row.accepted))] for row in splits["train"]]
    by = Counter(
        "model-labelled" if row.valid is None else "rated by people" for row in splits["train"]
    )
    calibrate = partial(_calibrate, splits["val"], splits["test"], out)
    with folder.opened(run, TripleRecord) as cache:
        manifest = train_critic(groups, calibrate, out, settings, FORMAT, ABOUT, by)
        record = TripleRecord.read(run)
        record.critic, record.cuts = os.path.relpath(out, run), manifest.thresholds
        with progress.task("Scoring every triple"):
            scored = graph.scored(graph.queries_of(run), TripleCritic(out), cache)
            graph.write_queries(run / CANDIDATES, scored)
        graph.publish(run, record)
    return manifest


def _pair(triple: Triple) -> Pair:
    event, inference = map(Names(triple.head).put_in, triple.sentences)
    return event, inference


def _calibrate(
    validation: Sequence[Row], test: Sequence[Row], out: Path, model: Classifier
) -> tuple[dict[str, float], list[Measure]]:
    def scores(rows: Iterable[Row]) -> list[float]:
        return list(model.score((_pair(row.triple) for row in rows), TRIPLES_AT_ONCE))

    acceptable = scores(row for row in validation if row.accepted)
    cuts = {str(cut): precision.cut_for(acceptable, recall) for cut, recall in RECALLS.items()}
    accepted, judged = [bool(row.accepted) for row in test], scores(test)
    curves = {"the critic": precision.curve(judged, accepted)}
    if None not in (likelihoods := [row.likelihood for row in test]):
        curves["the teacher's likelihood"] = precision.curve(
            [x or 0 for x in likelihoods], accepted
        )

    measures = [
        Measure(
            name="Acceptable test triples, unfiltered",
            share=sum(accepted) / len(test),
            count=len(test),
        )
    ]
    sizes = {name: sum(score >= cut for score in judged) for name, cut in cuts.items()}
    measures += [
        Measure(name=f"At the {name} cut-off's size, by {by}", share=curve[size - 1], count=size)
        for name, size in sizes.items()
        for by, curve in curves.items()
        if size
    ]
    precision.plot(curves, sizes, out / "precision.png")
    return cuts, measures

"""Gives every well-formed candidate all its scores, so that thresholds can change later."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import combinations
from typing import Any

from doctor.cache import Cache
from doctor.critic import Critic
from doctor.dialogue import Dialogue
from doctor.examples import Example
from doctor.rationale import Rationale
from donut.cluster import Cluster, same_model
from donut.filters import OFF
from donut.filters.candidate import Candidate, Turn
from donut.filters.helpfulness import Case, Helpfulness
from donut.filters.leak import Leaks
from donut.words import content_words

# Of the content words of two rationales, the share that both must have to be near-duplicates.
NEAR_DUPLICATE = 0.8
CANDIDATES_AT_ONCE = 32
# Its workers load their models anew for each such window.
CANDIDATES_FOR_A_CLUSTER = 100_000


class Scorers:
    """The models behind the filters, found when first needed. None is one that is switched off."""

    def __init__(self, critic: str | None, scorer: str, engine: str) -> None:
        self._critic, self._scorer, self._engine = critic, scorer, engine

    @cached_property
    def critic(self) -> Critic | None:
        return None if self._critic == OFF else Critic(self._critic)

    @cached_property
    def helpfulness(self) -> Helpfulness | None:
        return None if self._scorer == OFF else Helpfulness(self._scorer, self._engine)

    def of_examples(self, examples: Sequence[Example]) -> Iterator[dict[str, Any]]:
        """The scores of each example's own rationale. Every example is checked before any is."""
        turns = [
            Turn(
                {"context": example.context, "reply": example.given_reply},
                [Candidate("", rationale=example.given_rationale.to_json())],
            )
            for example in examples
        ]
        return (turn.candidates[0].scores for turn in self.scored(turns, Cache(None)))

    def scored(
        self, turns: Iterable[Turn], cache: Cache, cluster: Cluster | None = None
    ) -> Iterator[Turn]:
        waiting: list[Turn] = []
        count = 0
        for turn in turns:
            waiting.append(turn)
            count += len(turn.candidates)
            if count >= (CANDIDATES_FOR_A_CLUSTER if cluster else CANDIDATES_AT_ONCE):
                yield from self._score(waiting, cache, cluster)
                waiting, count = [], 0
        yield from self._score(waiting, cache, cluster)

    def _score(self, turns: list[Turn], cache: Cache, cluster: Cluster | None) -> list[Turn]:
        candidates: list[Candidate] = []
        cases: list[Case] = []
        for turn in turns:
            dialogue, reply = Dialogue(tuple(turn.example["context"])), turn.example["reply"]
            leaks = Leaks(" ".join(dialogue.turns), reply)
            formed = {
                number: Rationale.from_json(candidate.rationale)
                for number, candidate in enumerate(turn.candidates)
                if candidate.rationale is not None
            }
            _note_similar(turn.candidates, formed)
            for number, rationale in formed.items():
                turn.candidates[number].leak = leaks.found_in(rationale)
                if rationale:  # an empty one claims nothing, and changes nothing
                    candidates.append(turn.candidates[number])
                    cases.append(Case(dialogue, reply, rationale))
        pairs = [(case.dialogue, case.rationale) for case in cases]
        inputs: dict[str, Sequence[Any]] = {"critic": pairs, "helpfulness": cases}
        for name, asked in inputs.items():
            if scorer := getattr(self, name):
                score = scorer.score
                if cluster:
                    names = self._critic, self._scorer, self._engine
                    stage = partial(_stage, names, name, scorer.identity)
                    score = partial(cluster.map, stage, together=4 * CANDIDATES_AT_ONCE)
                title = f"Scoring {name}" if cluster else None
                scores = cache.map(title, scorer.identity, asked, score)
                for candidate, value in zip(candidates, scores, strict=True):
                    setattr(candidate, name, value)
        return turns


def _stage(names: tuple[str | None, str, str], kind: str, identity: str) -> Any:
    """One scorer's `score`, on a Ray worker."""
    scorer = getattr(Scorers(*names), kind)
    same_model(scorer.identity, identity, scorer.name)
    return scorer.score


def _note_similar(candidates: Sequence[Candidate], formed: dict[int, Rationale]) -> None:
    bags = {number: content_words(rationale.text) for number, rationale in formed.items()}
    for (first, own), (second, other) in combinations(bags.items(), 2):
        if len(own & other) >= NEAR_DUPLICATE * len(own | other):
            candidates[first].similar.append(second)
            candidates[second].similar.append(first)

"""Runs one responder on the same examples under each knowledge source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from agent.agent import Agent
from agent.evaluation import knowledge
from agent.evaluation.judge import compare
from doctor import progress
from doctor.cache import Cache
from doctor.chat import Chat, LocalChat, Turn
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.models.decoding import Sampling
from doctor.notes import HEADING, Notes
from doctor.rationale import Rationale
from doctor.reasoners.comet import CometReasoner
from doctor.student import Student

# The same for every source, since length moves the overlap metrics.
SYSTEM = "Continue the conversation with one short, natural reply of a sentence or two."
SAMPLING = Sampling(temperature=0)


@dataclass(frozen=True)
class Arm:
    """One source's results, with an entry for each example; None where nothing was measured."""

    rationales: Sequence[Rationale | None]
    responses: list[str] | None = None
    # Mean token log-probabilities: the true reply's, then each distractor's.
    scores: list[list[float]] | None = None
    wins: list[float | None] | None = None


class Experiment:
    """Every answer goes into the cache as it comes, so a run that is cut short resumes."""

    def __init__(
        self,
        agent: Agent,
        cache: Cache,
        generate: bool = True,
        scorer: Chat | None = None,
        judge: Chat | None = None,
        seed: int = 0,
        student: Callable[[], Student] = Student.load,
    ) -> None:
        self.agent, self.cache, self.generate = agent, cache, generate
        self.judge, self.seed, self._student = judge, seed, student
        candidate = scorer or agent.responder
        self.scorer = candidate if isinstance(candidate, LocalChat) else None
        if self.scorer is None:
            if scorer or not generate:
                raise DoctorError("Likelihoods need a local model; name one with --scorer.")
            progress.say("Likelihoods are not measured; they need a local model (--scorer).")

    def models(self) -> dict[str, str]:
        roles = {"responder": self.agent.responder, "scorer": self.scorer, "judge": self.judge}
        named = {role: chat.description for role, chat in roles.items() if chat}
        return {"reasoner": self.agent.reasoner.name, **named}

    def run(self, examples: Sequence[Example], sources: Sequence[str]) -> dict[str, Arm]:
        rationales = [self._gather(source, examples) for source in sources]
        # An example's turns go together, so that a model reads their common history only once.
        asked = [
            (example, Turn(replace(example.dialogue, system=example.system or SYSTEM), rationale))
            for example, *own in zip(examples, *rationales, strict=True)
            for rationale in own
        ]
        responses = self._respond([turn for _, turn in asked]) if self.generate else None
        scores = self._score(asked)
        arms = {}
        for number, source in enumerate(sources):
            its = slice(number, None, len(sources))
            arms[source] = Arm(
                rationales[number], responses and responses[its], scores and scores[its]
            )
        rivals = arms[knowledge.BASELINE].responses
        dialogues = [example.dialogue for example in examples]
        for source, arm in arms.items():
            if self.judge and rivals and arm.responses and source != knowledge.BASELINE:
                wins = compare(self.judge, dialogues, arm.responses, rivals, self.cache)
                arms[source] = replace(arm, wins=wins)
        return arms

    def _gather(self, source: str, examples: Sequence[Example]) -> Sequence[Rationale | None]:
        return knowledge.gather(
            source,
            examples,
            self.agent,
            self.cache,
            self.seed,
            lambda: CometReasoner(self._student()),
        )

    def _respond(self, turns: list[Turn]) -> list[str]:
        responder = self.agent.responder
        return self.cache.map(
            "Replying",
            f"reply {responder.identity}",
            [(turn, _notes(responder, turn)) for turn in turns],
            lambda missing: (
                reply.text for reply in responder.complete((t for t, _ in missing), SAMPLING)
            ),
        )

    def _score(self, asked: list[tuple[Example, Turn]]) -> list[list[float]] | None:
        if (scorer := self.scorer) is None:
            return None
        options = [
            [
                ((turn, text), _notes(scorer, turn))
                for text in (example.given_reply, *filter(str.strip, example.distractors or ()))
            ]
            for example, turn in asked
        ]
        scores = iter(
            self.cache.map(
                "Scoring",
                f"score {scorer.identity}",
                list(chain(*options)),
                lambda missing: scorer.score([pair for pair, _ in missing]),
            )
        )
        return [list(islice(scores, len(texts))) for texts in options]


def _notes(chat: Chat, turn: Turn) -> tuple[str, Notes] | None:
    """A turn with no rationale gets no notes, so all ways of handing them on share its answer."""
    return (HEADING, chat.notes) if turn.rationale else None

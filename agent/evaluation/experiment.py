"""Runs one responder on the same examples under each knowledge source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from agent.agent import Agent
from agent.evaluation import knowledge
from agent.evaluation.judge import compare
from doctor import progress
from doctor.cache import Cache
from doctor.chat import Chat, LocalChat, Turn
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.models.decoding import Sampling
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
        arms = {source: self._arm(source, examples) for source in sources}
        rivals = arms[knowledge.BASELINE].responses
        dialogues = [example.dialogue for example in examples]
        for source, arm in arms.items():
            if self.judge and rivals and arm.responses and source != knowledge.BASELINE:
                wins = compare(self.judge, dialogues, arm.responses, rivals, self.cache)
                arms[source] = replace(arm, wins=wins)
        return arms

    def _arm(self, source: str, examples: Sequence[Example]) -> Arm:
        rationales = knowledge.gather(
            source,
            examples,
            self.agent,
            self.cache,
            self.seed,
            lambda: CometReasoner(self._student()),
        )
        turns = [
            Turn(replace(example.dialogue, system=example.system or SYSTEM), rationale)
            for example, rationale in zip(examples, rationales, strict=True)
        ]
        responses = self._respond(source, turns) if self.generate else None
        return Arm(rationales, responses, self._score(source, turns, examples))

    def _respond(self, source: str, turns: list[Turn]) -> list[str]:
        responder = self.agent.responder
        return self.cache.map(
            f"Replying with {source}",
            f"reply {_identity(responder, source)}",
            turns,
            lambda missing: (reply.text for reply in responder.complete(missing, SAMPLING)),
        )

    def _score(
        self, source: str, turns: list[Turn], examples: Sequence[Example]
    ) -> list[list[float]] | None:
        if self.scorer is None:
            return None
        options = [[e.given_reply, *filter(str.strip, e.distractors or ())] for e in examples]
        pairs = [(turn, text) for turn, texts in zip(turns, options, strict=True) for text in texts]
        identity = f"score {_identity(self.scorer, source)}"
        scores = iter(self.cache.map(f"Scoring with {source}", identity, pairs, self.scorer.score))
        return [list(islice(scores, len(texts))) for texts in options]


def _identity(chat: Chat, source: str) -> str:
    """The baseline gets no notes, so all ways of handing them on share its answers."""
    notes = "" if source == knowledge.BASELINE else f"{chat.notes.content} {chat.notes.place}"
    return f"{chat.identity} {notes}"

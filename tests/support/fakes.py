"""Stand-ins for models, which record what they were asked."""

import time
import zlib

import numpy as np

from doctor import Hop, Rationale
from doctor.models.decoding import Scoring
from doctor.models.model import Model
from doctor.reasoners import Reasoner
from donut.filters.scoring import Scorers

RATIONALE = Rationale(
    (
        Hop("xAttr", "What is Person A allergic to?", "Person A cannot eat peanuts."),
        Hop("xWant", "What does Person B want?", "Person B wants to warn Person A."),
    )
)


class ScriptedModel(Model):
    """Wants to write each queued text in turn, and then to end its turn."""

    description = "a script"

    def __init__(self, template, *texts, context=4096):
        super().__init__(template, context)
        self.texts = list(texts)
        self.prompts = []
        self.asked = 0

    def run(self, jobs):
        for job in jobs:
            self.prompts.append(self.template.tokenizer.decode(job.tokens[: job.start]))
            script = [] if isinstance(job, Scoring) else self.template.encode(self.texts.pop(0))
            while not job.finish:
                logits = np.zeros(1008, np.float32)
                logits[[*script[len(job.tokens) - job.start :], self.template.end_of_turn][0]] = 9
                job.take(logits)
                self.asked += 1
                yield job


class FakeReasoner(Reasoner):
    name = identity = "fake"

    def __init__(self, rationale=RATIONALE, pause=0.0):
        self.write = rationale if callable(rationale) else lambda dialogue: rationale
        self.pause = pause
        self.dialogues = []

    def stream(self, dialogue, sampling=None):
        self.dialogues.append(dialogue)
        hops = self.write(dialogue).hops
        for count in range(len(hops) + 1):
            time.sleep(self.pause)
            yield Rationale(hops[:count])

    def reason(self, dialogues, sampling=None):
        return (list(self.stream(dialogue))[-1] for dialogue in dialogues)


class FakeScorer:
    """Gives each case a score between `low` and `high` that depends on nothing but the case."""

    name, threshold = "fake", 0.3

    def __init__(self, low, high):
        self.identity, self.low, self.high, self.asked = f"fake {low} {high}", low, high, 0

    def score(self, cases):
        for case in cases:
            self.asked += 1
            yield self.low + (self.high - self.low) * zlib.crc32(repr(case).encode()) / 2**32


def fake_scorers():
    scorers = Scorers(None, "", "")
    scorers.critic, scorers.helpfulness = FakeScorer(0, 1), FakeScorer(0.7, 1.5)
    return scorers

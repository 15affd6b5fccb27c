"""The helpfulness score: how much likelier the true reply becomes, given a rationale.

It is exp(the reply's mean token log-probability with the rationale - that without). The model reads
a plain transcript, and the answers come last, so all of a turn's candidates share its history:

    Person A: I've been up since four.
    (Person A is tired. Person B wants to sympathise.)
    Person B: You must be exhausted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from doctor.chat import Turn
from doctor.cosmo import CosmoChat, is_cosmo
from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.models.loading import load_model
from doctor.models.model import Model
from doctor.models.weights import Weights
from doctor.models.window import MOST_CHARACTERS_A_TOKEN, fit
from doctor.notes import Content, Notes
from doctor.rationale import Rationale

FORMAT = "helpfulness-1"
MOST_TOKENS = 1024


@dataclass(frozen=True)
class Case:
    dialogue: Dialogue
    reply: str
    rationale: Rationale


class Helpfulness:
    """Under a local causal or encoder-decoder model, which loads when it is first needed."""

    def __init__(self, name: str, engine: str) -> None:
        self._weights, self._engine = Weights.find(name), engine
        if self._weights.manifest:
            raise DoctorError(f"{name} is tuned for another prompt; --scorer takes a plain model.")
        self.name, self.identity = name, f"{FORMAT} {self._weights.sha256}"

    @cached_property
    def model(self) -> Model:
        return load_model(self._weights, self._engine)

    def score(self, cases: Sequence[Case]) -> Iterator[float]:
        turns = [list(run) for _, run in groupby(cases, lambda case: (case.dialogue, case.reply))]
        scored = self.model.score(pair for turn in turns for pair in self.pairs(turn))
        means = (sum(scores) / max(len(scores), 1) for scores in scored)
        for turn in turns:
            without = next(means)
            for _ in turn:
                yield math.exp(next(means) - without)

    def pairs(self, turn: Sequence[Case]) -> Iterable[tuple[list[int], list[int]]]:
        """The tokens of the prompt and the reply: with no rationale, and then with each."""
        model, template = self.model, self.model.template
        quarter = min(model.context, MOST_TOKENS) // 4
        *earlier, last = turn[0].dialogue.turns
        dialogue = Dialogue((*earlier, template.clip(last, quarter)))
        text = " ".join(turn[0].reply[: quarter * MOST_CHARACTERS_A_TOKEN].split())
        reply = template.encode(text if model.is_encoder_decoder else f" {text}")[:quarter]
        rationales = [Rationale(), *(case.rationale for case in turn)]
        if is_cosmo(self.name, model):
            cosmo = CosmoChat(model, self.name, "", Notes(Content.ANSWERS))
            return [(cosmo.prompt(Turn(dialogue, r), 4 * quarter), reply) for r in rationales]

        history = fit(dialogue, 2 * quarter, lambda d: template.encode(f"{d.transcript()}\n"))
        ending = template.encode("Person B:") + [template.end_of_turn] * model.is_encoder_decoder
        notes = (f"({' '.join(hop.answer for hop in r)})\n" if r else "" for r in rationales)
        room = quarter - len(template.opening + ending)
        return [
            (template.opening + history + template.encode(note)[-room:] + ending, reply)
            for note in notes
        ]

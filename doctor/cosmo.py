"""Cosmo, the paper's dialogue model, which is both a responder and a helpfulness scorer."""

import re

from doctor.chat import LocalChat, Turn
from doctor.dialogue import Dialogue
from doctor.models.model import Model
from doctor.models.template import ZERO_WIDTH_SPACE
from doctor.models.window import fit


class CosmoChat(LocalChat):
    """Cosmo reads `situation <sep> instruction <sep> turn <turn> turn`, with no speaker tags."""

    def prompt(self, turn: Turn, budget: int) -> list[int]:
        template = self.model.template
        situation = self.notes.text(turn.rationale) if turn.rationale else ""

        def plain(text: str) -> str:
            return re.sub("<(?=sep>|turn>)", f"<{ZERO_WIDTH_SPACE}", template.escape(text))

        def encode(recent: Dialogue) -> list[int]:
            parts = (
                plain(situation),
                plain(recent.system),
                " <turn> ".join(map(plain, recent.turns)),
            )
            return template.encode_whole(" <sep> ".join(filter(None, parts)))

        return fit(Dialogue.of(turn.history), budget, encode)


def is_cosmo(name: str, model: Model) -> bool:
    named = "cosmo" in name.casefold() or "<turn>" in model.template.controls.values()
    return model.is_encoder_decoder and named

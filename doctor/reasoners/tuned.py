"""A reasoner that `doctor train` made, which may also go on to write the reply."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from doctor import format as text_format
from doctor.chat import LocalChat, Turn, reply_length
from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.examples import read_examples
from doctor.manifest import Manifest
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Generation, Sampling
from doctor.models.guessing import Phrases
from doctor.models.model import Model
from doctor.models.weights import Weights
from doctor.rationale import Rationale
from doctor.reasoners import Reasoner
from doctor.shipped import STEPWISE_CHATS, stepwise_rationales


class TunedChat(LocalChat):
    """The adapter as a responder: it reads a given rationale as though it had written it."""

    def __init__(self, model: Model, weights: Weights, manifest: Manifest) -> None:
        manifest.expect(text_format.NAME, "a reasoner", weights.name)
        super().__init__(model, weights.name, weights.sha256)
        self.format = text_format.Format(model.template, manifest.hops)
        self.weights, self.manifest = weights, manifest
        self.one_line = False
        if model.guessing:
            fmt = self.format
            chats = read_examples([STEPWISE_CHATS])
            turns = [fmt.rationale(c.given_rationale) + fmt.reply(c.given_reply) for c in chats]
            rationales = map(fmt.rationale, stepwise_rationales())
            self.phrases = Phrases([*turns, *rationales], fmt.newline[0])

    def prompt(self, turn: Turn, budget: int) -> list[int]:
        dialogue = Dialogue.of(turn.history)
        if turn.rationale is not None:
            hops = self.format.rationale(turn.rationale)
            return self.format.prompt(dialogue, budget - len(hops)) + hops
        if not self.manifest.replies_without_reasoning:
            raise DoctorError(
                f"{self.name} was not trained to reply with reasoning off (--direct-share was 0)."
            )
        return self.format.prompt(dialogue, budget, reasoning=False)

    def reply_tokens(self, reply: str) -> list[int]:
        return self.format.reply(reply)


class TunedReasoner(Reasoner):
    def __init__(self, chat: TunedChat) -> None:
        self.chat, self.model = chat, chat.model
        self.name, self.identity = chat.name, chat.identity

    def stream(
        self, dialogue: Dialogue, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Rationale, None, None]:
        for completion in self.model.stream(self.rationale_job(dialogue, sampling)):
            yield _split(completion)[0]

    def reason(
        self, dialogues: Iterable[Dialogue], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Rationale]:
        jobs = (self.rationale_job(dialogue, sampling) for dialogue in dialogues)
        return (_split(completion)[0] for completion in self.model.generate(jobs))

    def stream_turn(
        self, dialogue: Dialogue, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[tuple[Rationale, Completion], None, None]:
        """The rationale and then the reply, as one text written from one cache."""
        for completion in self.model.stream(self._turn_job(dialogue, sampling)):
            yield _split(completion)

    def turns(
        self, dialogues: Iterable[Dialogue], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[tuple[Rationale, Completion]]:
        return map(_split, self.model.generate(self._turn_job(d, sampling) for d in dialogues))

    def rationale_job(self, dialogue: Dialogue, sampling: Sampling) -> Generation:
        fmt, clip = self.chat.format, self.model.template.clip
        budget = self.model.context - fmt.longest_rationale
        # Another model replies and will see all of a pasted document; the gist is enough here.
        turns = (*dialogue.turns[:-1], clip(dialogue.turns[-1], budget // 2))
        prompt = fmt.prompt(Dialogue(turns, clip(dialogue.system, budget // 4)), budget)
        return Generation(prompt, fmt.rationale_rule(), sampling, self.chat.phrases)

    def _turn_job(self, dialogue: Dialogue, sampling: Sampling) -> Generation:
        fmt, length = self.chat.format, reply_length(self.model, sampling)
        prompt = fmt.prompt(dialogue, self.model.context - fmt.longest_rationale - length)
        return Generation(prompt, fmt.turn_rule(length), sampling, self.chat.phrases)


def _split(completion: Completion) -> tuple[Rationale, Completion]:
    rationale, reply = text_format.parse(completion.text)
    return rationale, replace(completion, text=reply or "")

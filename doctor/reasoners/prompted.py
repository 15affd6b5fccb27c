"""Reasoners that answer in the paper's `Subquestion` lines: any chat model, and its checkpoint."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from itertools import tee

from doctor import progress, subquestions
from doctor.chat import Chat, LocalChat, Turn
from doctor.dialogue import Dialogue
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Finish, Rule, Sampling
from doctor.models.model import Model
from doctor.models.rules import free_text
from doctor.models.window import fit
from doctor.rationale import HOPS, RELATIONS, Rationale
from doctor.reasoners import Reasoner
from doctor.shipped import sample_chats

INSTRUCTIONS = f"""\
You explain what a dialogue implies, to help Person B reply to Person A's last turn. Do not write \
the reply. Write {HOPS} short questions with their answers: the first picks up a cue, the \
second draws the conclusion that nobody states, and the last says what Person B wants to do. Tag \
each question with one of {", ".join(RELATIONS)}. Use only what the dialogue supports. If the turn \
needs no reasoning, write {subquestions.NONE}."""
# A hidden worry, a plan that will fail, a farewell, and a plan that is fine.
DEMONSTRATIONS = ("chats/train/1/5", "chats/train/5/3", "chats/train/50/1", "chats/train/6/5")


class PromptedReasoner(Reasoner):
    """Any chat model, given instructions and a few demonstrations."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.name, self.identity = chat.name, f"prompted {chat.identity}"
        self._shown = [
            text
            for example in sample_chats()
            if example.id in DEMONSTRATIONS
            for text in (example.dialogue.transcript(), subquestions.write(example.given_rationale))
        ]

    def stream(
        self, dialogue: Dialogue, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Rationale, None, None]:
        for completion in self.chat.stream(self._turn(dialogue), _unbounded(sampling)):
            yield self._read(completion, dialogue)

    def reason(
        self, dialogues: Iterable[Dialogue], sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Rationale]:
        asked, answered = tee(dialogues)
        completions = self.chat.complete(map(self._turn, asked), _unbounded(sampling))
        return map(self._read, completions, answered)

    def _turn(self, dialogue: Dialogue) -> Turn:
        return Turn(Dialogue((*self._shown, dialogue.transcript()), INSTRUCTIONS))

    def _read(self, completion: Completion, dialogue: Dialogue) -> Rationale:
        ended = completion.finish == Finish.STOP
        text = completion.text if ended else subquestions.whole_lines(completion.text)
        rationale = subquestions.parse(text)
        if rationale is None and completion.finish:
            progress.say(f"{self.name} wrote no rationale, but: {completion.text[:80]!r}")
        return rationale or Rationale()


class PublishedReasoner(PromptedReasoner):
    """The paper's OPT checkpoint, which reads bare `A:` and `B:` lines and needs no prompting."""

    def __init__(self, model: Model, name: str, identity: str) -> None:
        super().__init__(_PublishedChat(model, name, identity))

    def _turn(self, dialogue: Dialogue) -> Turn:
        return Turn(dialogue)

    def _read(self, completion: Completion, dialogue: Dialogue) -> Rationale:
        rationale = super()._read(completion, dialogue)
        # Its A is whoever spoke first; ours is who spoke last.
        return rationale if len(dialogue.turns) % 2 else rationale.swapped()


class _PublishedChat(LocalChat):
    def __init__(self, model: Model, name: str, identity: str) -> None:
        super().__init__(model, name, identity)
        self.one_line = False

    def prompt(self, turn: Turn, budget: int) -> list[int]:
        dialogue = Dialogue(Dialogue.of(turn.history).turns)
        names = ("A", "B") if len(dialogue.turns) % 2 else ("B", "A")
        template = self.model.template

        def encode(recent: Dialogue) -> list[int]:
            return template.encode_whole(template.escape(recent.transcript(*names)))

        return fit(dialogue, budget, encode)

    def _rule(self, length: int) -> Rule:
        def complete(text: str) -> bool:  # it can run on past the last hop
            return len(subquestions.parse(subquestions.whole_lines(text)) or ()) == HOPS

        return free_text(self.model.template, length, complete)


def _unbounded(sampling: Sampling) -> Sampling:
    """A caller's token limit is meant for the reply."""
    return replace(sampling, max_tokens=None)

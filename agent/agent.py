"""The agent: a history in, a rationale and a reply out. It holds no conversation."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import tee
from pathlib import Path
from typing import TypeAlias

from agent.responders import ResponderSource, load_local, load_responder
from doctor import shipped
from doctor.api import load_reasoner
from doctor.chat import Chat, Turn
from doctor.dialogue import Dialogue, History, awaits_reasoning, messages_of
from doctor.errors import DoctorError
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Finish, Sampling
from doctor.models.loading import EngineChoice
from doctor.models.weights import Weights
from doctor.notes import DEFAULT_NOTES, Notes
from doctor.rationale import Rationale
from doctor.reasoners import Reasoner, comet
from doctor.reasoners.prompted import PromptedReasoner
from doctor.reasoners.tuned import TunedReasoner


@dataclass(frozen=True)
class Thought:
    """The rationale has grown. This is all of it so far; its last hop may be unfinished."""

    rationale: Rationale


@dataclass(frozen=True)
class Words:
    """The next piece of the reply."""

    text: str


@dataclass(frozen=True)
class Reply:
    """A whole turn, and a stream's last event. Only local models count their tokens."""

    text: str
    rationale: Rationale = field(default_factory=Rationale)
    finish: Finish = Finish.STOP
    prompt_tokens: int = 0
    written_tokens: int = 0


Event: TypeAlias = Thought | Words | Reply


class Agent:
    """A reasoner and a responder, which may be one model. Threads may share it."""

    def __init__(self, reasoner: Reasoner, responder: Chat) -> None:
        self.reasoner = reasoner
        self.responder = responder
        one_model = isinstance(reasoner, TunedReasoner) and reasoner.chat is responder
        self._both = reasoner if isinstance(reasoner, TunedReasoner) and one_model else None

    @classmethod
    def load(
        cls,
        responder: ResponderSource | None = None,
        reasoner: str | Path | None = None,
        *,
        base_url: str | None = None,
        reasoner_url: str | None = None,
        base: str | Path | None = None,
        engine: str = EngineChoice.AUTO,
        notes: Notes = DEFAULT_NOTES,
    ) -> "Agent":
        """By default the shipped model fills both roles; docs/plugging-in.md lists the others."""
        if base_url and responder is None:
            raise DoctorError(f"Name the model on {base_url} that is to reply (--responder).")
        chat = None if responder is None else load_responder(responder, base_url, engine, notes)
        thinker = load_reasoner(reasoner, base, reasoner_url, engine)
        shipped_base = base if reasoner == comet.NAME else None
        return cls(thinker, chat or _own_responder(thinker, shipped_base, engine, notes))

    @property
    def description(self) -> str:
        """Which models are in use, and what runs them."""
        if self._both:
            return f"{self.responder.description} reasons and replies."
        return f"{self.reasoner.name} reasons, and {self.responder.description} replies."

    def stream(
        self, messages: History, *, reasoning: bool = True, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Event, None, None]:
        """`Thought`s, then `Words`, then the `Reply`. Closing the generator stops the work."""
        shown, said = Rationale(), ""
        for rationale, grown in self._grow(messages, reasoning, sampling):
            completion = grown.until(sampling.stop)
            if rationale != shown:
                yield Thought(shown := rationale)
            if completion.text != said and completion.text.startswith(said):
                yield Words(completion.text[len(said) :])
                said = completion.text
            if completion.finish:
                yield _reply(rationale, completion)
                return

    def reply(
        self, messages: History, *, reasoning: bool = True, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Reply:
        events = self.stream(messages, reasoning=reasoning, sampling=sampling)
        return next(event for event in events if isinstance(event, Reply))

    def reply_batch(
        self, dialogues: Iterable[History], *, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Iterator[Reply]:
        """A reasoned reply to each dialogue, in order, several times faster than one by one."""
        turns: Iterator[tuple[Rationale, Completion]]
        if self._both:
            turns = self._both.turns(map(Dialogue.of, dialogues), sampling)
        else:
            to_reason, to_answer = tee(dialogues)
            handed_on, kept = tee(self.reasoner.reason(map(Dialogue.of, to_reason), sampling))
            completions = self.responder.complete(map(Turn, to_answer, handed_on), sampling)
            turns = zip(kept, completions, strict=True)
        return (_reply(rationale, whole.until(sampling.stop)) for rationale, whole in turns)

    def _grow(
        self, history: History, reasoning: bool, sampling: Sampling
    ) -> Iterator[tuple[Rationale, Completion]]:
        dialogue = Dialogue.of(history)
        rationale = None
        if reasoning and awaits_reasoning(messages_of(history)):
            if self._both:
                yield from self._both.stream_turn(dialogue, sampling)
                return
            for rationale in self.reasoner.stream(dialogue, sampling):
                yield rationale, Completion("")
        for completion in self.responder.stream(Turn(history, rationale), sampling):
            yield rationale or Rationale(), completion


def _reply(rationale: Rationale, completion: Completion) -> Reply:
    tokens = completion.prompt_tokens, completion.written_tokens
    return Reply(completion.text, rationale, completion.finish or Finish.STOP, *tokens)


def _own_responder(reasoner: Reasoner, base: str | Path | None, engine: str, notes: Notes) -> Chat:
    """Who replies when the caller names no responder."""
    if isinstance(reasoner, TunedReasoner):
        if reasoner.chat.manifest.replies:
            return reasoner.chat
        plain = replace(reasoner.chat.weights, name=reasoner.chat.manifest.base, adapter=None)
        return load_local(plain, engine, notes)
    if isinstance(reasoner, comet.CometReasoner):
        doctor = replace(Weights.find(shipped.REASONER, base), name="DOCTOR")
        return load_local(doctor, engine, notes)
    if type(reasoner) is PromptedReasoner:
        return reasoner.chat.with_notes(notes)
    raise DoctorError(f"{reasoner.name} only reasons; name a --responder to write the replies.")

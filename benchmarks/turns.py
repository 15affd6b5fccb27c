"""A whole chat turn, from Python, against both rivals; and the wait for the first token."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import mean, median

from agent import Agent
from benchmarks.measure import previous_turn, seconds, show
from benchmarks.rivals import MOST_TOKENS, PlainTransformers, llama_server
from doctor.dialogue import Dialogue
from doctor.models.engine.scheduler import Engine
from doctor.reasoners.tuned import TunedReasoner

OURS = "DOCTOR"
# Its own n-gram guessing speeds transformers up. That of llama.cpp slows it down, so it stays off.
LOOKUP_TOKENS = 3


def whole_turns(
    agent: Agent, plain: PlainTransformers, llama: str | None, sizes: dict[str, Sequence[Dialogue]]
) -> None:
    """A long chat's turn before is in every cache, as it is in a real chat. A short one is new."""
    reasoner = agent.reasoner
    assert isinstance(reasoner, TunedReasoner) and isinstance(reasoner.model, Engine)
    engine, fmt = reasoner.model, reasoner.chat.format

    def ours(guessing: bool, dialogue: Dialogue, warming: bool) -> int:
        engine.guessing = guessing
        if warming:
            next(agent.stream(dialogue))
            return 0
        return agent.reply(dialogue).written_tokens

    def theirs(write: Callable[[list[int], int], str], dialogue: Dialogue, warming: bool) -> int:
        text = write(fmt.prompt(dialogue, 3000), 1 if warming else MOST_TOKENS)
        return len(fmt.template.encode(text)) + 1

    with ExitStack() as stack:
        systems: dict[str, Callable[[Dialogue, bool], int]] = {
            OURS: partial(ours, True),
            f"{OURS} without guesses": partial(ours, False),
            "transformers": partial(theirs, plain.write),
            "transformers with lookup": partial(theirs, partial(plain.write, lookup=LOOKUP_TOKENS)),
        }
        if llama:
            server = stack.enter_context(llama_server(llama, reasoner.chat.weights))
            systems["llama.cpp"] = partial(theirs, server.write)
        for size, dialogues in sizes.items():
            results = {
                name: _time(turn, dialogues, size == "long", engine)
                for name, turn in systems.items()
            }
            our_time, our_tokens = results[OURS]
            for name, (taken, tokens) in results.items():
                ratio = taken / our_time
                note = f"n={len(dialogues)}, {tokens:.0f} tokens: {ratio:.2f}x ours"
                note += f", {ratio * our_tokens / tokens:.2f}x a token"
                show(f"turn, {size}, {name}", taken, "s", note)
    engine.guessing = True


def _time(
    turn: Callable[[Dialogue, bool], int],
    dialogues: Sequence[Dialogue],
    ongoing: bool,
    engine: Engine,
) -> tuple[float, float]:
    times, tokens = [], list[int]()
    for dialogue in dialogues:
        engine.forget()
        turn(previous_turn(dialogue) if ongoing else Dialogue(("Hello",)), True)
        times.append(seconds(lambda d: tokens.append(turn(d, False)), dialogue))
    return mean(times), mean(tokens)


def first_tokens(agent: Agent, chats: Sequence[Dialogue]) -> None:
    """Turns 2 and 20 add the same two messages, so that only the length of the history differs."""
    waits: dict[int, list[float]] = {2: [], 20: []}
    for chat in chats:
        for turn, dialogue in ((2, Dialogue(chat.turns[-3:])), (20, chat)):
            next(agent.stream(previous_turn(dialogue)))
            waits[turn].append(seconds(next, agent.stream(dialogue)))
    for turn, times in waits.items():
        show(f"first token, turn {turn}", median(times), "s", f"median, n={len(times)}")

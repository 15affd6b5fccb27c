"""Knowledge sources: what a responder is given along with the dialogue."""

import random
import re
from collections.abc import Callable, Iterable, Sequence

from agent.agent import Agent
from doctor.cache import Cache
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.rationale import Hop, Rationale
from doctor.reasoners import Reasoner
from doctor.reasoners.prompted import PromptedReasoner
from doctor.reasoners.tuned import TunedChat, TunedReasoner

BASELINE = "none"
SOURCES = (BASELINE, "doctor", "self-cot", "comet", "unrelated", "answers", "oracle")


def check(names: Iterable[str], examples: Sequence[Example]) -> list[str]:
    """The sources to run, the baseline first. Fails now if the examples cannot supply them."""
    sources = list(dict.fromkeys([BASELINE, *filter(None, map(str.strip, names))]))
    if unknown := [name for name in sources if name not in SOURCES]:
        raise DoctorError(f"Unknown knowledge source {unknown[0]}; use {', '.join(SOURCES)}.")
    for example in examples:
        _ = example.given_reply, "oracle" in sources and _oracle(example)
    if "unrelated" in sources:
        _strangers(examples, seed=0)
    return sources


def gather(
    source: str,
    examples: Sequence[Example],
    agent: Agent,
    cache: Cache,
    seed: int,
    comet: Callable[[], Reasoner],
) -> Sequence[Rationale | None]:
    """What the source gives for each example."""
    if source == BASELINE:
        return [None] * len(examples)
    if source == "oracle":
        return [_oracle(example) for example in examples]
    if source == "comet":
        return _reasoned(comet(), examples, cache)
    if source == "self-cot":
        own = agent.responder  # an adapter that was trained to reason needs no prompting
        reasoner = TunedReasoner(own) if isinstance(own, TunedChat) else PromptedReasoner(own)
        return _reasoned(reasoner, examples, cache)
    rationales = _reasoned(agent.reasoner, examples, cache)
    if source == "unrelated":
        return [rationales[other] for other in _strangers(examples, seed)]
    return [r.answers() for r in rationales] if source == "answers" else rationales


def _reasoned(reasoner: Reasoner, examples: Sequence[Example], cache: Cache) -> list[Rationale]:
    stored = cache.map(
        f"Reasoning with {reasoner.name}",
        f"rationale {reasoner.identity}",
        [example.dialogue for example in examples],
        lambda dialogues: map(Rationale.to_json, reasoner.reason(dialogues)),
    )
    return list(map(Rationale.from_json, stored))


def _oracle(example: Example) -> Rationale:
    cue = (example.model_extra or {}).get("cue")
    if example.rationale is not None or not isinstance(cue, str):
        return example.given_rationale
    # A cue calls the user "A". At the start of a sentence, that may also be the article.
    verb = r"(?:is|has|had|can|cannot|could|must|will|would|no|\w+[^s\W]s|\w+ed)\b"
    named = re.sub(rf"(?<!Person )(?:\bA(?='s| {verb})|(?<=[a-z,] )A\b)", "Person A", cue)
    return Rationale((Hop("Causes", "What matters most here?", named),))


def _strangers(examples: Sequence[Example], seed: int) -> list[int]:
    """For each example, one from another dialogue. Turns of a dialogue share their opening."""
    dialogues: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        dialogues.setdefault(example.context[0], []).append(index)
    if len(dialogues) < 2:
        raise DoctorError("The source `unrelated` needs at least two different dialogues.")
    ring = random.Random(seed).sample(list(dialogues.values()), len(dialogues))
    others = {
        index: neighbour[turn % len(neighbour)]
        for own, neighbour in zip(ring, ring[1:] + ring[:1], strict=True)
        for turn, index in enumerate(own)
    }
    return [others[index] for index in range(len(examples))]

"""What the teacher is asked for events and for inferences, and the clean-up of what it writes."""

import random
import re
from functools import partial
from pathlib import Path

from doctor.dialogue import Dialogue
from doctor.errors import DoctorError
from doctor.files import read_lines
from doctor.models.decoding import Sampling
from doctor.models.rules import one_line
from doctor.triples import LEAD_INS, MAX_CHARACTERS, Names, stem, with_plain_persons
from donut.atomic import GraphSettings
from donut.atomic.rows import SHORTEST_TAIL
from donut.filters.form import final_text
from donut.teacher.base import Answer, Request
from donut.teacher.local import Form

SEED_EVENTS = Path(__file__).with_name("seed_events.txt")
EVENTS_A_PROMPT = 10
TYPICAL_TOKENS = 8
FOR_EVENTS = (
    "Add one new everyday event to the list. Begin it with PersonX, call a second person PersonY, "
    "and write nothing else."
)
FOR_INFERENCES = (
    "Complete the last sentence with a few words of common sense. Write only those words."
)
# The same six events show every relation, in the order of `LEAD_INS`.
SHOWN = {
    "Tom carries Ana's groceries upstairs": (
        "helpful",
        "useful",
        "gets tired arms",
        "to spare Ana the effort",
        "to catch a breath",
        "to pick up the bags",
        "Tom has a bad back",
    ),
    "Mei rehearses for an audition": (
        "ambitious",
        "nervous but prepared",
        "knows the lines by heart",
        "to win the part",
        "to get some feedback",
        "to get the script",
        "Mei has no free time",
    ),
    "Raj shouts at a waiter": (
        "rude",
        "ashamed",
        "is asked to leave",
        "to vent some anger",
        "to speak to the manager",
        "to go to a restaurant",
        "Raj has a sore throat",
    ),
    "Eva hides the last cookie from Joe": (
        "selfish",
        "a little guilty",
        "has a snack for later",
        "to keep it from being eaten",
        "to eat it in secret",
        "to find a hiding place",
        "Joe has already eaten it",
    ),
    "Dan dives into a cold lake": (
        "daring",
        "refreshed",
        "starts to shiver",
        "to cool off",
        "to grab a towel",
        "to know how to swim",
        "the lake is frozen over",
    ),
    "Zoe checks the smoke alarm": (
        "careful",
        "safer",
        "hears a loud beep",
        "to protect the house",
        "to put the stool away",
        "to reach the ceiling",
        "Zoe cannot find a ladder",
    ),
}


class Prompts:
    def __init__(self, settings: GraphSettings) -> None:
        self._settings = settings
        path = settings.seed_events or SEED_EVENTS
        self.seeds = list(dict.fromkeys(filter(None, map(_tidied, read_lines(path)))))
        if unfit := [seed for seed in self.seeds if not _is_event(seed)]:
            raise DoctorError(f"{path}: {unfit[0][:60]!r} is not a short event about PersonX.")
        if len(self.seeds) < EVENTS_A_PROMPT:
            raise DoctorError(f"{path} needs at least {EVENTS_A_PROMPT} events, one a line.")
        self._sampling = Sampling(
            settings.temperature, settings.top_p, settings.seed, settings.max_tokens, logprobs=True
        )
        rule = partial(one_line, most_tokens=settings.max_tokens)
        self.form = Form("one line", rule, lambda answer: _line(answer)[1])

    def for_events(self, number: int) -> Request:
        chance = random.Random(f"{self._settings.seed} {number}")
        drawn = enumerate(chance.sample(self.seeds, EVENTS_A_PROMPT), 1)
        listed = "".join(f"{n}. {event}\n" for n, event in drawn) + f"{EVENTS_A_PROMPT + 1}."
        return Request(Dialogue((listed,), FOR_EVENTS), self._sampling, EVENTS_A_PROMPT)

    def for_inferences(self, event: str, relation: str) -> Request:
        """Only the last message has random names, so that the rest can be cached."""
        index = list(LEAD_INS).index(relation)
        shown = [
            text
            for example, tails in SHOWN.items()
            for text in (
                stem(example, relation).replace("PersonX", example.split()[0]),
                tails[index],
            )
        ]
        asked = Names(event).put_in(stem(event, relation))
        return Request(
            Dialogue((*shown, asked), FOR_INFERENCES), self._sampling, self._settings.inferences
        )


def read_event(answer: Answer) -> str | None:
    event = _line(answer)[0]
    return event if _is_event(event) else None


def read_inference(answer: Answer, event: str, relation: str) -> tuple[str, str | None]:
    """The inference with PersonX and PersonY back in it, and what is wrong with it, if anything."""
    line, problem = _line(answer)
    tail = Names(event).take_out(line)
    tail = tail.rpartition(LEAD_INS[relation])[2].strip()  # a teacher may repeat the question
    if not problem and len(tail) < SHORTEST_TAIL:
        problem = "too short"
    return tail, problem


def _line(answer: Answer) -> tuple[str, str | None]:
    text, problem = final_text(answer)
    line = _tidied(text.partition("\n")[0])
    if problem or not 0 < len(line) <= MAX_CHARACTERS:
        return "", problem or ("too long" if line else "too short")
    return line, None


def _tidied(line: str) -> str:
    line = re.sub(r"^\s*(\d+[.)]\s|[-*\u2022]\s|\.\.\.)", "", line)
    return with_plain_persons(" ".join(line.split())).rstrip(". ")


def _is_event(text: str) -> bool:
    return text.startswith("PersonX") and " " in text and len(text) <= MAX_CHARACTERS // 2

"""The form filter: reads a teacher's raw text as a rationale, or names what is wrong with it."""

import re

from doctor import subquestions
from doctor.rationale import MAX_HOPS, Rationale
from donut.filters.candidate import Candidate
from donut.run import RationaleSettings
from donut.teacher.base import NO_ANSWER, Answer

MOST_CHARACTERS = 20_000
# A template may have opened the block itself, and a token limit may have left it unclosed.
_THINKING = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)
_SAYS_NONE = re.compile(rf"\W*{subquestions.NONE}(?! \w)")


def read(answer: Answer, settings: RationaleSettings) -> Candidate:
    candidate = Candidate(answer.text, answer.reasoning)
    found = _rationale(answer, settings)
    if isinstance(found, str):
        candidate.problem = found
    else:
        candidate.rationale = found.to_json()
    return candidate


def given(rationale: Rationale) -> Candidate:
    """A rationale that a source brought along."""
    candidate = Candidate(subquestions.write(rationale))
    if len(rationale) > MAX_HOPS:
        candidate.problem = "too many hops"
    elif not all(hop.question and hop.answer for hop in rationale):
        candidate.problem = "an empty or repeated hop"
    else:
        candidate.rationale = rationale.to_json()
    return candidate


def final_text(answer: Answer) -> tuple[str, str | None]:
    """An answer without its thinking, and why it is of no use whatever it says, if it is."""
    text = _THINKING.sub("", answer.text).strip()
    thought = bool(answer.reasoning) or text != answer.text.strip()
    if answer.finish == NO_ANSWER:
        return text, NO_ANSWER
    if answer.finish in ("refusal", "content_filter"):
        return text, "refused"
    if not text and (thought or answer.finish == "length"):
        return text, "its tokens went on thinking (raise --max-tokens)"
    return text, "cut off (raise --max-tokens)" if answer.finish == "length" else None


def _rationale(answer: Answer, settings: RationaleSettings) -> Rationale | str:
    text, problem = final_text(answer)
    if problem:
        return problem
    rationale = subquestions.parse(text, None) if len(text) <= MOST_CHARACTERS else None
    if rationale is None or (not rationale and not _SAYS_NONE.match(text)):
        return "not in `Subquestion` lines"
    tags = [tag.casefold() for tag, _, _ in subquestions.tagged_hops(text)]
    if len(tags) > len(rationale):
        return "an empty or repeated hop"
    if len(rationale) > settings.hops:
        return "too many hops"
    if set(tags) - {relation.casefold() for relation in settings.relations}:
        return "a relation that is missing or not on the list"
    return rationale

"""Decides from the stored scores alone which candidates of a turn are kept."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from donut.filters import Thresholds
from donut.filters.candidate import Candidate

KEPT = "kept"


class Filter(StrEnum):
    """In the order in which they act. A candidate is counted under the first that it fails."""

    NO_ANSWER = "no answer"
    FORM = "form"
    OUTVOTED = "outvoted None"
    LEAK = "leak"
    CRITIC = "critic"
    HELPFULNESS = "helpfulness"
    DUPLICATE = "near-duplicate"
    NOT_BEST = "not among the best"


def select(candidates: Sequence[Candidate], thresholds: Thresholds) -> list[Filter | None]:
    """For each candidate, the filter that removes it."""
    formed = [candidate.rationale for candidate in candidates if not candidate.problem]
    # No score can check a `None`, so it needs half of the turn's answers to agree with it.
    none_stands = 2 * formed.count([]) >= len(formed)
    verdicts = [_alone(candidate, thresholds, none_stands) for candidate in candidates]
    passed = [number for number, verdict in enumerate(verdicts) if verdict is None]
    kept: set[int] = set()
    for number in sorted(passed, key=lambda number: -_merit(candidates[number])):
        if not kept.isdisjoint(candidates[number].similar):
            verdicts[number] = Filter.DUPLICATE
        elif 0 < thresholds.best <= len(kept):
            verdicts[number] = Filter.NOT_BEST
        else:
            kept.add(number)
    return verdicts


def funnel(counts: Counter[str], names: Iterable[str] = Filter) -> list[tuple[str, int, int]]:
    """Each filter, how many candidates it removed, and how many were left after it."""
    left = counts.total()
    return [(str(name), counts[name], left := left - counts[name]) for name in names]


def _alone(candidate: Candidate, thresholds: Thresholds, none_stands: bool) -> Filter | None:
    if candidate.problem:
        return Filter.NO_ANSWER if candidate.problem == Filter.NO_ANSWER else Filter.FORM
    if not candidate.rationale:
        return None if none_stands else Filter.OUTVOTED
    if candidate.leak and not thresholds.keep_leaks:
        return Filter.LEAK
    if candidate.critic is not None and candidate.critic < (thresholds.min_critic or 0):
        return Filter.CRITIC
    if candidate.helpfulness is not None and candidate.helpfulness <= thresholds.min_helpfulness:
        return Filter.HELPFULNESS
    return None


def _merit(candidate: Candidate) -> float:
    critic, helpfulness = candidate.critic, candidate.helpfulness
    return (1 if critic is None else critic) * (1 if helpfulness is None else helpfulness)

"""The metrics. Each is a function of counts summed over examples, so one bootstrap serves all."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

Counts = NDArray[np.float64]


def _ratio(sums: Counts) -> float:
    return float(sums[0] / sums[1]) if sums[1] else float("nan")


@dataclass(frozen=True)
class Metric:
    counts: Counts  # (examples, columns)
    of_sums: Callable[[Counts], float] = _ratio

    @property
    def value(self) -> float:
        return self.of_sums(self.counts.sum(axis=0))


def mean(values: Sequence[float | None]) -> Metric:
    """The mean of the values that are there."""
    return Metric(np.array([(value or 0, value is not None) for value in values], dtype=float))


def text_metrics(
    responses: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, Metric]:
    """As in the paper: corpus BLEU, lower-cased, 13a, unsmoothed; ROUGE-L's mean F, unstemmed."""
    pairs = list(zip(responses, references, strict=True))
    bleu = BLEU(lowercase=True, smooth_method="none", effective_order=True)
    scores = [bleu.sentence_score(response, list(right)) for response, right in pairs]
    ngrams = np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores], dtype=float)
    rouge = RougeScorer(["rougeL"])
    overlap = [rouge.score_multi(right, response)["rougeL"].fmeasure for response, right in pairs]
    tokens = [Tokenizer13a()(response.lower()).split() for response in responses]
    return {
        **{f"BLEU-{n}": Metric(ngrams, partial(_bleu, order=n)) for n in (1, 2, 4)},
        "ROUGE-L": mean([100 * f for f in overlap]),
        **{f"distinct-{n}": _distinct(tokens, n) for n in (1, 2)},
        "words": mean([len(response.split()) for response in responses]),
    }


def likelihood_metrics(scores: Sequence[Sequence[float]]) -> dict[str, Metric]:
    """From the scores of each true reply and then its distractors. A tie counts against it."""
    metrics = {"log-probability": mean([true for true, *_ in scores])}
    ranks = [1 + sum(w >= true for w in wrong) if wrong else None for true, *wrong in scores]
    if any(ranks):
        metrics["R@1"] = mean([rank and 100 * (rank == 1) for rank in ranks])
        metrics["MRR"] = mean([rank and 100 / rank for rank in ranks])
    return metrics


def _bleu(sums: Counts, order: int) -> float:
    length, reference_length, *ngrams = map(int, sums)
    matched, written = ngrams[:order], ngrams[4 : 4 + order]
    return BLEU.compute_bleu(
        matched, written, length, reference_length, max_ngram_order=order
    ).score


def _distinct(texts: Sequence[Sequence[str]], n: int) -> Metric:
    """An n-gram's uses share its one credit. Resampling the texts themselves would add repeats."""
    ngrams = [[tuple(text[i : i + n]) for i in range(len(text) - n + 1)] for text in texts]
    uses = Counter(ngram for text in ngrams for ngram in text)
    return Metric(np.array([(sum(100 / uses[g] for g in text), len(text)) for text in ngrams]))

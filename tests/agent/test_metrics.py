"""Each expected value is worked out by hand in the comment beside it."""

import math

import pytest
import sacrebleu

from agent.evaluation.metrics import likelihood_metrics, mean, text_metrics
from agent.evaluation.summary import paired_bootstrap


def values(metrics):
    return {name: metric.value for name, metric in metrics.items()}


def test_text_metrics():
    responses = ["The cat sat on the mat", "a dog"]
    references = [["the cat sat on a mat"], ["a big dog ran"]]
    brevity = math.exp(1 - 10 / 8)  # 8 words written, 10 in the references
    assert values(text_metrics(responses, references)) == pytest.approx(
        {
            # Matching n-grams: 5 + 2 of 8, then 3 + 0 of 6, then 2 of 4, then 1 of 3.
            "BLEU-1": 100 * brevity * 7 / 8,
            "BLEU-2": 100 * brevity * (7 / 8 * 3 / 6) ** (1 / 2),
            "BLEU-4": 100 * brevity * (7 / 8 * 3 / 6 * 2 / 4 * 1 / 3) ** (1 / 4),
            # Common subsequences: 5 of 6 and 6 gives F = 5/6; 2 of 2 and 4 gives F = 2/3.
            "ROUGE-L": 100 * (5 / 6 + 2 / 3) / 2,
            "distinct-1": 100 * 7 / 8,  # "the" comes twice
            "distinct-2": 100.0,
            "words": 4.0,
        }
    )


def test_bleu_is_unsmoothed_and_uses_every_reference():
    found = values(text_metrics(["it is cold today"], [["it was warm", "today it is cold"]]))
    assert found["BLEU-1"] == pytest.approx(100)
    assert found["BLEU-4"] == 0


def test_bleu_is_sacrebleus_corpus_score():
    responses = ["Well, I can't go there today.", "It's at 5:30, isn't it?", "No"]
    references = ["I can't go there today, sorry!", "It's at 5:30.", "Yes, please do."]
    expected = sacrebleu.corpus_bleu(responses, [references], lowercase=True, smooth_method="none")
    assert text_metrics(responses, [[r] for r in references])["BLEU-4"].value == pytest.approx(
        expected.score
    )


def test_likelihood_metrics():
    scores = [[-1, -2, -3], [-2, -1, -1.5], [-3, -3], [-6]]  # ranks 1, 3, 2 (a tie), and none
    assert values(likelihood_metrics(scores)) == pytest.approx(
        {"log-probability": -3, "R@1": 100 / 3, "MRR": 100 * (1 + 1 / 3 + 1 / 2) / 3}
    )
    assert list(likelihood_metrics([[-1], [-2]])) == ["log-probability"]


def test_the_bootstrap_is_paired():
    noisy = [float(n * n % 97) for n in range(50)]
    difference = paired_bootstrap(mean([n + 1 for n in noisy]), mean(noisy), range(50), seed=0)
    assert (difference.value, difference.low, difference.high) == pytest.approx((1, 1, 1))


def test_the_interval_has_the_textbook_width_and_counts_dialogues_not_turns():
    coins, zeros = mean([0.0] * 200 + [1.0] * 200), mean([0.0] * 400)
    turns = paired_bootstrap(coins, zeros, range(400), seed=0)
    dialogues = paired_bootstrap(coins, zeros, [n // 4 for n in range(400)], seed=0)
    assert turns.high - turns.low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.1)
    assert dialogues.high - dialogues.low == pytest.approx(2 * 1.96 * 0.5 / 10, rel=0.1)

"""The critic trainer: labelled pairs of texts in, a LoRA classifier with thresholds out."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch.nn.functional import softplus
from transformers import AutoConfig, Trainer

from doctor import progress
from doctor.manifest import Manifest, Measure
from doctor.models import hub
from doctor.models.classifier import Classifier, Encoding, Pair, PairEncoder, log_odds
from doctor.models.libraries import load_classifier
from doctor.models.weights import Weights
from doctor.training.card import About
from doctor.training.folder import Workplace, plan_run, train_into
from doctor.training.lora import Objective, fit
from doctor.training.settings import LoraSettings
from doctor.training.start import Start

# Pairs that are learnt from together, each with whether it is sound. If the first is sound, the
# critic also learns to rank it above the others.
Group: TypeAlias = Sequence[tuple[Pair, bool]]
_Row: TypeAlias = Sequence[tuple[Encoding, bool]]
# Given the trained critic: its thresholds, and how well it did.
Calibration: TypeAlias = Callable[[Classifier], tuple[dict[str, float], list[Measure]]]


def train_critic(
    groups: Sequence[Group],
    calibrate: Calibration,
    out: Path,
    settings: LoraSettings,
    prompt_format: str,
    about: About,
    sources: Counter[str],
    start: Start | None = None,
) -> Manifest:
    settings = start.shape(settings) if start else settings
    encoder = PairEncoder(hub.fetch(settings.base), settings.max_length)
    rows = [[(encoder.encode(pair), sound) for pair, sound in group] for group in groups]
    objective = Objective(
        "SEQ_CLS",
        _load,
        _RankingTrainer,
        partial(_collate, encoder),
        lambda row: sum(len(encoding["input_ids"]) for encoding, _ in row),
    )

    def work(place: Workplace) -> dict[str, Any]:
        progress.say(f"Training on {sum(map(len, rows)):,} pairs.")
        fit(objective, rows, [], settings, place, start.weights.adapter if start else None)
        if not progress.is_first_process():
            return {}
        saved = Classifier(Weights(str(out), place.base, out), settings.max_length)
        thresholds, measures = calibrate(saved)
        return {"thresholds": thresholds, "measures": measures}

    data = [*rows, start.weights.sha256] if start else rows
    plan = plan_run(settings, data, prompt_format=prompt_format, examples=sources)
    if start:
        start.carry_over(plan)
    return train_into(out, plan, about, work)


def _load(base: Path, **options: Any) -> Any:
    """Without dropout, which takes a quarter of a CPU's time and does little in so few passes."""
    config = AutoConfig.from_pretrained(base)
    config.update({name: 0.0 for name in config.to_dict() if name.endswith("dropout_prob")})
    return load_classifier(base, config=config, **options)


def _collate(encoder: PairEncoder, rows: Sequence[_Row]) -> dict[str, torch.Tensor]:
    labels: list[float] = []
    weights: list[float] = []
    firsts: list[int] = []
    for row in rows:  # each class of a group has an equal share of its weight
        counts = Counter(sound for _, sound in row)
        firsts += [len(labels)] * len(row)
        labels += [float(sound) for _, sound in row]
        weights += [1 / (counts[sound] * len(counts) * len(rows)) for _, sound in row]
    extras = {"labels": labels, "weights": weights, "firsts": firsts}
    padded = encoder.padded([encoding for row in rows for encoding, _ in row])
    return padded | {name: torch.tensor(values) for name, values in extras.items()}


class _RankingTrainer(Trainer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.model_accepts_loss_kwargs = False  # so that the loss is averaged over a step's groups

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        labels, weights, firsts = (inputs.pop(name) for name in ("labels", "weights", "firsts"))
        odds = log_odds(model, inputs)  # (pairs,)
        classing = softplus(odds * (1 - 2 * labels))
        ranking = 2 * softplus(odds - odds[firsts]) * labels[firsts] * (1 - labels)
        return ((classing + ranking) * weights).sum()

"""A model that reads two texts together, and gives the chance that the second fits the first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import torch
from transformers import AutoTokenizer

from doctor.models.device import pick_device, pick_dtype
from doctor.models.libraries import load_classifier, load_config, loading
from doctor.models.weights import Weights
from doctor.models.window import MOST_CHARACTERS_A_TOKEN

Pair: TypeAlias = tuple[str, str]
Encoding: TypeAlias = dict[str, list[int]]

PAIRS_ON_A_GPU = 64


class PairEncoder:
    """If a pair is too long, the longer text loses its start, as a history should."""

    def __init__(self, base: Path, length: int) -> None:
        load_config(base)
        with loading(base):
            self._tokenizer = AutoTokenizer.from_pretrained(
                base, truncation_side="left", split_special_tokens=True
            )
        self._length = min(length, self._tokenizer.model_max_length)

    def encode(self, pair: Pair) -> Encoding:
        first, second = (text[-self._length * MOST_CHARACTERS_A_TOKEN :] for text in pair)
        return dict(self._tokenizer(first, second, truncation=True, max_length=self._length))

    def padded(self, encodings: Sequence[Encoding]) -> dict[str, torch.Tensor]:
        return dict(self._tokenizer.pad(list(encodings), return_tensors="pt"))


class Classifier:
    def __init__(self, weights: Weights, length: int) -> None:
        self._encoder = PairEncoder(weights.base, length)
        self._device = pick_device()
        self._module = weights.to_torch(self._device, pick_dtype(self._device), load_classifier)

    def score(self, pairs: Iterable[Pair], on_a_cpu: int = 1) -> Iterator[float]:
        """One long pair keeps a CPU busy, and then no score depends on its company."""
        together = on_a_cpu if self._device.type == "cpu" else PAIRS_ON_A_GPU
        encodings = map(self._encoder.encode, pairs)
        while batch := list(islice(encodings, together)):
            inputs = {k: v.to(self._device) for k, v in self._encoder.padded(batch).items()}
            with torch.inference_mode():
                chances = log_odds(self._module, inputs).sigmoid().tolist()
            yield from chances


def log_odds(model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    """Of every class against the one that rejects, so that an NLI model's head is a head start."""
    logits: torch.Tensor = model(**inputs).logits.float()  # (pairs, classes)
    names = [model.config.id2label[index].lower() for index in range(logits.shape[1])]
    if len(names) == 1:
        return logits[:, 0]
    rejects = names.index("contradiction") if "contradiction" in names else 0
    accepts = [index for index in range(len(names)) if index != rejects]
    return logits[:, accepts].logsumexp(dim=1) - logits[:, rejects]

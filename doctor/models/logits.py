"""Limits any transformers model's output layer to the positions that are needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def logits_only_at(model: Any, wanted: torch.Tensor) -> Iterator[None]:
    """While open, `model(...).logits` is (1, positions, vocabulary).

    `wanted` indexes the positions of all rows, laid end to end.
    A hook reaches every architecture and differs by row, neither of which `logits_to_keep` does.
    """
    hook = model.get_output_embeddings().register_forward_pre_hook(
        lambda _, inputs: (inputs[0].flatten(0, -2).index_select(0, wanted).unsqueeze(0),)
    )
    try:
        yield
    finally:
        hook.remove()

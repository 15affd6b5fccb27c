"""Next-token training on the target part of each row, for reasoners and the triple student."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, Trainer

from doctor.format import TrainingExample
from doctor.models.logits import logits_only_at
from doctor.training.lora import Objective

IGNORED = -100


def collate(rows: Sequence[TrainingExample]) -> dict[str, torch.Tensor]:
    """Pad on the right. Labels go by position, so an end token that also pads is still learnt."""

    def padded(sequences: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(s) for s in sequences], True, filler)

    return {
        "input_ids": padded([row.prompt + row.target for row in rows], 0),
        "attention_mask": padded([[1] * len(row.prompt + row.target) for row in rows], 0),
        "labels": padded([[IGNORED] * len(row.prompt) + row.target for row in rows], IGNORED),
    }


class _TargetTrainer(Trainer):
    """Computes logits for the trained tokens only."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.model_accepts_loss_kwargs = True  # so that the loss is averaged over a step's tokens

    def compute_loss(
        self,
        model: Any,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        labels = inputs["labels"].roll(-1, dims=1).flatten()  # each row starts with IGNORED
        trained = (labels != IGNORED).nonzero().flatten()
        with logits_only_at(self.model, trained):
            outputs = model(
                input_ids=inputs["input_ids"],
                attention_mask=inputs["attention_mask"],
                use_cache=False,
            )
        total = torch.nn.functional.cross_entropy(
            outputs.logits[0].float(), labels[trained], reduction="sum"
        )
        # The count is that of all processes, whose gradients are then averaged.
        count = (
            len(trained)
            if num_items_in_batch is None
            else num_items_in_batch / self.args.world_size
        )
        loss = total / count
        return (loss, outputs) if return_outputs else loss


NEXT_TOKEN = Objective(
    "CAUSAL_LM",
    AutoModelForCausalLM.from_pretrained,
    _TargetTrainer,
    collate,
    lambda row: len(row.prompt) + len(row.target),
)

"""The LoRA trainer: token rows in, a PEFT adapter out, resuming from its own checkpoints."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    AutoModelForCausalLM,
    BitsAndBytesConfig,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

from doctor.format import TrainingExample
from doctor.models.device import pick_device, pick_dtype
from doctor.models.libraries import import_bitsandbytes, loading
from doctor.models.logits import logits_only_at
from doctor.training.settings import TrainSettings

IGNORED = -100
SECONDS_BETWEEN_CHECKPOINTS = 120.0
VALIDATIONS_A_RUN = 4


@dataclass(frozen=True)
class Step:
    """Progress after an optimiser step. Losses are in nats a token."""

    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None


def train_lora(
    base: Path,
    base_name: str,
    rows: Sequence[TrainingExample],
    validation: Sequence[TrainingExample],
    settings: TrainSettings,
    out: Path,
    checkpoints: Path,
    report: Callable[[Step], None],
) -> float | None:
    """Write the adapter to `out`, and return its validation loss if there are rows for that."""
    set_seed(settings.seed)
    device = pick_device()
    dtype = pick_dtype(device)
    model = _adapted_model(base, settings, device, dtype)
    # One row keeps a CPU busy, so rows go singly there and no padding is computed.
    together = 1 if device.type == "cpu" else math.gcd(settings.batch_size, 8)
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        per_device_train_batch_size=together,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=settings.batch_size // together,
        learning_rate=settings.learning_rate,
        num_train_epochs=settings.epochs,
        warmup_steps=0.05,
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
        use_cpu=device.type == "cpu",
        seed=settings.seed,
        logging_steps=1,
        eval_strategy="steps" if validation else "no",
        eval_steps=1 / VALIDATIONS_A_RUN,
        prediction_loss_only=True,
        label_names=["labels"],
        save_strategy="no",
        save_total_limit=2,
        remove_unused_columns=False,
        dataloader_pin_memory=device.type == "cuda",
        disable_tqdm=True,
        report_to="none",
    )
    trainer = _TargetTrainer(
        model,
        arguments,
        data_collator=collate,
        train_dataset=list(rows),
        eval_dataset=list(validation) or None,
        callbacks=[_Watcher(report)],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.model_accepts_loss_kwargs = True  # so that the loss is averaged over a step's tokens
    trainer.train(resume_from_checkpoint=_last_whole_checkpoint(checkpoints))

    config = model.peft_config["default"]
    config.base_model_name_or_path = base_name
    config.inference_mode = True
    config.save_pretrained(str(out))
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    halved = {name: weight.to("cpu", torch.float16) for name, weight in weights.items()}
    save_file(halved, out / "adapter_model.safetensors", {"format": "pt"})
    if not validation:
        return None
    last = [e for e in trainer.state.log_history if e["step"] == trainer.state.global_step]
    measured = next((entry for entry in last if "eval_loss" in entry), None)
    return float((measured or trainer.evaluate())["eval_loss"])


def collate(rows: Sequence[TrainingExample]) -> dict[str, torch.Tensor]:
    """Pad on the right. Labels go by position, so an end token that also pads is still learnt."""

    def padded(sequences: list[list[int]], filler: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(s) for s in sequences], True, filler)

    return {
        "input_ids": padded([row.prompt + row.target for row in rows], 0),
        "attention_mask": padded([[1] * len(row.prompt + row.target) for row in rows], 0),
        "labels": padded([[IGNORED] * len(row.prompt) + row.target for row in rows], IGNORED),
    }


def _adapted_model(
    base: Path, settings: TrainSettings, device: torch.device, dtype: torch.dtype
) -> Any:
    options: dict[str, Any] = {}
    if settings.qlora:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    import_bitsandbytes()
    with loading(base):
        model = AutoModelForCausalLM.from_pretrained(
            base, dtype=dtype, device_map=device, **options
        )
    depth = model.config.get_text_config().num_hidden_layers
    frozen = range(depth - (settings.layers or depth))
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        exclude_modules=rf".*\.({'|'.join(map(str, frozen))})\..*" if frozen else None,
    )
    return get_peft_model(model, lora)


def _last_whole_checkpoint(checkpoints: Path) -> str | None:
    """The trainer's state is the last file of a checkpoint, so a kill leaves it absent or cut."""
    steps = {}
    for state in checkpoints.glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
        except ValueError:
            continue
    return steps[max(steps)] if steps else None


class _TargetTrainer(Trainer):
    """Computes logits for the trained tokens only."""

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
        loss = total / (len(trained) if num_items_in_batch is None else num_items_in_batch)
        return (loss, outputs) if return_outputs else loss


class _Watcher(TrainerCallback):
    """Reports progress, and asks for checkpoints by the clock, since step times vary so much."""

    def __init__(self, report: Callable[[Step], None]) -> None:
        self.report = report
        self.saved_at = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            self.saved_at = time.monotonic()
            control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        self.report(
            Step(state.global_step, state.max_steps, logs.get("loss"), logs.get("eval_loss"))
        )

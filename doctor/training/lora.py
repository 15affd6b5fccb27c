"""The LoRA training loop that every kind of model shares. It resumes from its own checkpoints."""

import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, release_memory
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers import (
    AutoConfig,
    BitsAndBytesConfig,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

from doctor import progress
from doctor.errors import DoctorError
from doctor.models.device import pick_device, pick_dtype
from doctor.models.libraries import import_bitsandbytes, loading
from doctor.training import int8
from doctor.training.folder import Step, Workplace
from doctor.training.settings import LoraSettings

SECONDS_BETWEEN_CHECKPOINTS = 120.0
VALIDATIONS_A_RUN = 4
# A pass over this many tokens keeps a CPU busy. Longer rows go singly, so no padding is computed.
TOKENS_FOR_A_CPU = 100
MOST_ROWS_A_PASS = 64


@dataclass(frozen=True)
class Objective:
    """What a kind of model is, and how it learns from its rows."""

    task: str  # as peft names it
    load: Callable[..., Any]
    trainer: type[Trainer]
    collate: Callable[[Any], dict[str, torch.Tensor]]
    tokens: Callable[[Any], int]


def fit(
    objective: Objective,
    rows: Sequence[Any],
    validation: Sequence[Any],
    settings: LoraSettings,
    place: Workplace,
    start: Path | None = None,
) -> float | None:
    """Write the adapter, and return its validation loss if there are rows for that.

    Under torchrun, each step's batch is shared out among the processes.
    """
    device = pick_device()
    processes = PartialState(cpu=device.type == "cpu")
    own, left_over = divmod(settings.batch_size, processes.num_processes)
    if left_over:
        raise DoctorError(
            f"--batch-size must be a multiple of the {processes.num_processes} processes."
        )
    long_rows = sum(map(objective.tokens, rows)) >= TOKENS_FOR_A_CPU * len(rows)
    together = 1 if device.type == "cpu" and long_rows else math.gcd(own, MOST_ROWS_A_PASS)
    with loading(place.base):
        config = AutoConfig.from_pretrained(place.base)
    in_8_bits = not settings.qlora and int8.suits(config, device)
    dtype = torch.float32 if in_8_bits else pick_dtype(device)
    longest = max(map(objective.tokens, rows))
    while True:
        set_seed(settings.seed)
        model = _adapted_model(objective, place.base, settings, processes.device, dtype, start)
        trainer = objective.trainer(
            model,
            _arguments(settings, place, dtype, together, own // together, bool(validation)),
            data_collator=objective.collate,
            train_dataset=list(rows),
            eval_dataset=list(validation) or None,
            callbacks=[_Watcher(place.report)],
        )
        trainer.remove_callback(PrinterCallback)
        try:
            with int8.sped_up(model, longest) if in_8_bits else nullcontext():
                trainer.train(resume_from_checkpoint=_last_whole_checkpoint(place.checkpoints))
            break
        except torch.OutOfMemoryError:
            if together == 1 or processes.num_processes > 1:
                raise DoctorError(
                    "The GPU's memory ran out; try --qlora, a lower --batch-size or --max-length."
                ) from None
        together //= 2  # a step still has the same rows, in more passes
        progress.say(f"The GPU's memory ran out; going on with {together} rows a pass.")
        model, trainer = release_memory(model, trainer)

    if processes.is_main_process:
        _save(model, place)
    if not validation:
        return None
    last = [e for e in trainer.state.log_history if e["step"] == trainer.state.global_step]
    measured = next((entry for entry in last if "eval_loss" in entry), None)
    return float((measured or trainer.evaluate())["eval_loss"])


def _arguments(
    settings: LoraSettings,
    place: Workplace,
    dtype: torch.dtype,
    together: int,
    passes: int,
    validation: bool,
) -> TrainingArguments:
    device = pick_device()
    arguments = TrainingArguments(
        output_dir=str(place.checkpoints),
        per_device_train_batch_size=together,
        per_device_eval_batch_size=1,
        gradient_accumulation_steps=passes,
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
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to="none",
    )
    # A lone process would otherwise spread over every GPU, and multiply the batch by their number.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _save(model: Any, place: Workplace) -> None:
    config = model.peft_config["default"]
    config.base_model_name_or_path = place.base_name
    config.inference_mode = True
    config.save_pretrained(str(place.out))
    weights = get_peft_model_state_dict(model, save_embedding_layers=False)
    halved = {name: weight.to("cpu", torch.float16) for name, weight in weights.items()}
    save_file(halved, place.out / "adapter_model.safetensors", {"format": "pt"})


def _adapted_model(
    objective: Objective,
    base: Path,
    settings: LoraSettings,
    device: torch.device,
    dtype: torch.dtype,
    start: Path | None,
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
        model = objective.load(base, dtype=dtype, device_map=device, **options)
    if start:
        return PeftModel.from_pretrained(model, start, is_trainable=True)
    depth = model.config.get_text_config().num_hidden_layers
    frozen = range(depth - (settings.layers or depth))
    lora = LoraConfig(
        task_type=objective.task,
        r=settings.rank,
        lora_alpha=2 * settings.rank,
        target_modules="all-linear",
        # Some checkpoints lack a classifier's pooler, which then starts out random like its head.
        modules_to_save=["pooler"] if hasattr(model, "pooler") else None,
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


class _Watcher(TrainerCallback):
    """Reports progress, and asks for checkpoints by the clock, since step times vary so much."""

    def __init__(self, report: Callable[[Step], None]) -> None:
        self.report = report
        self.saved_at = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        due = time.monotonic() - self.saved_at >= SECONDS_BETWEEN_CHECKPOINTS
        if broadcast_object_list([due])[0]:  # all processes go by the first one's clock
            self.saved_at = time.monotonic()
            control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        logs = kwargs["logs"]
        self.report(
            Step(state.global_step, state.max_steps, logs.get("loss"), logs.get("eval_loss"))
        )

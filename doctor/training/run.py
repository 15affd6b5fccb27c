"""`doctor train`: from examples to a reasoner's folder, without ever overwriting other work."""

import hashlib
import json
import random
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from doctor import format as text_format
from doctor import progress
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.manifest import FILE_NAME, Manifest
from doctor.models import hub
from doctor.models.libraries import load_template
from doctor.training import mix
from doctor.training.card import write_card
from doctor.training.lora import Step, train_lora
from doctor.training.settings import TrainSettings

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 50


def train(
    examples: Sequence[Example],
    out: Path,
    settings: TrainSettings,
    validation: Sequence[Example] | None = None,
) -> Manifest:
    """Train a reasoner into `out`. The same call resumes a run that was cut short."""
    if validation is None:
        examples, validation = hold_out(examples, settings.seed)
    base = hub.fetch(settings.base)
    fmt = text_format.Format(load_template(base))
    rows = mix.training_rows(examples, fmt, settings)
    validation_rows = [mix.encode(example, fmt, settings) for example in validation]
    tokens = json.dumps([(row.prompt, row.target) for row in rows])
    revision = hub.revision_of(base)
    plan = Manifest(
        prompt_format=text_format.NAME,
        base=settings.base if revision else str(base.resolve()),
        base_revision=revision,
        base_sha256=hub.content_hash(hub.weight_files(base)),
        replies=any(mix.teaches_reply(example, settings) for example in examples),
        replies_without_reasoning=bool(mix.without_reasoning(examples, settings)),
        examples=Counter(example.source for example in examples),
        data_sha256=hashlib.sha256(tokens.encode()).hexdigest(),
        settings=json.loads(json.dumps(asdict(settings))),
    )

    checkpoints = out / "checkpoints"
    if _already_trained(out, checkpoints, plan):
        progress.say(f"{out} already holds this training run, finished.")
        return Manifest.read(out)
    checkpoints.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(checkpoints / "lock", blocking=False), progress.task("Training") as task:
            plan.write(checkpoints)

            def report(step: Step) -> None:
                note = "" if step.loss is None else f"loss {step.loss:.3f}"
                task.update(step.done, step.total, note)
                if step.validation_loss is not None:
                    progress.say(f"Step {step.done}: validation loss {step.validation_loss:.3f}")

            progress.say(
                f"Training on {len(examples):,} examples, validating on {len(validation)}."
            )
            loss = train_lora(
                base, plan.base, rows, validation_rows, settings, out, checkpoints, report
            )
    except Timeout:
        raise DoctorError(f"Another process is training into {out}.") from None
    result = {"validation_loss": loss, "validation_examples": len(validation)}
    manifest = plan.model_copy(update=result)
    write_card(manifest, out)
    manifest.write(out)
    shutil.rmtree(checkpoints)
    return manifest


def hold_out(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Split off a few whole dialogues, known by how they open, to validate on."""
    openings = sorted({example.context[0] for example in examples})
    count = min(int(len(openings) * HELD_OUT_SHARE), MOST_HELD_OUT)
    held = set(random.Random(seed).sample(openings, count))
    return (
        [example for example in examples if example.context[0] not in held],
        [example for example in examples if example.context[0] in held],
    )


def _already_trained(out: Path, checkpoints: Path, plan: Manifest) -> bool:
    """Whether `out` holds this run, finished. Anything else in it but this run is an error."""
    for folder in (out, checkpoints):
        if (folder / FILE_NAME).exists():
            found = Manifest.read(folder)
            changed = [k for k, value in plan.settings.items() if found.settings.get(k) != value]
            if changed or found.data_sha256 != plan.data_sha256:
                what = f"another --{changed[0].replace('_', '-')}" if changed else "other data"
                raise DoctorError(f"{out} holds a run with {what}; choose another --out.")
            return folder == out
    if out.exists() and (out.is_file() or any(path != checkpoints for path in out.iterdir())):
        raise DoctorError(f"{out} exists and is not a training run; choose another --out.")
    return False

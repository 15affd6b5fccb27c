"""A training run's folder: resumed if it is this run's, and never overwritten if it is not."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from doctor import progress
from doctor.errors import DoctorError
from doctor.manifest import FILE_NAME, Manifest
from doctor.models import hub
from doctor.progress import is_first_process
from doctor.training.card import About, write_card
from doctor.training.settings import LoraSettings

OWN_FOLDERS = {"checkpoints", "counterfactuals"}


@dataclass(frozen=True)
class Step:
    """Progress after an optimiser step."""

    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None


@dataclass(frozen=True)
class Workplace:
    """Where a training loop reads, writes and reports."""

    base: Path
    base_name: str
    out: Path
    checkpoints: Path
    report: Callable[[Step], None]


def plan_run(settings: LoraSettings, tokens: object, **fields: Any) -> Manifest:
    """The manifest of a run that is yet to be made on `tokens`, with no results in it."""
    base = hub.fetch(settings.base)
    revision = hub.revision_of(base)
    return Manifest(
        base=settings.base if revision else str(base.resolve()),
        base_revision=revision,
        base_sha256=hub.content_hash(hub.weight_files(base)),
        data_sha256=hashlib.sha256(json.dumps(tokens).encode()).hexdigest(),
        settings=json.loads(json.dumps(asdict(settings))),
        **fields,
    )


def train_into(
    out: Path, plan: Manifest, about: About, work: Callable[[Workplace], dict[str, Any]]
) -> Manifest:
    """Have `work` write the adapter and give the manifest's results, unless that is done."""
    checkpoints = out / "checkpoints"
    if _already_trained(out, checkpoints, plan):
        progress.say(f"{out} already holds this training run, finished.")
        return Manifest.read(out)
    base = hub.fetch(plan.base, plan.base_revision)
    if not is_first_process():
        work(Workplace(base, plan.base, out, checkpoints, lambda step: None))
        return plan
    checkpoints.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(checkpoints / "lock", blocking=False), progress.task("Training") as task:
            plan.write(checkpoints)

            def report(step: Step) -> None:
                note = "" if step.loss is None else f"loss {step.loss:.3f}"
                task.update(step.done, step.total, note)
                if step.validation_loss is not None:
                    progress.say(f"Step {step.done}: validation loss {step.validation_loss:.3f}")

            results = work(Workplace(base, plan.base, out, checkpoints, report))
    except Timeout:
        raise DoctorError(f"Another process is training into {out}.") from None
    manifest = plan.model_copy(update=results)
    write_card(manifest, about, out)
    manifest.write(out)
    shutil.rmtree(checkpoints)
    return manifest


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
    if out.exists() and (out.is_file() or {p.name for p in out.iterdir()} - OWN_FOLDERS):
        raise DoctorError(f"{out} exists and is not a training run; choose another --out.")
    return False

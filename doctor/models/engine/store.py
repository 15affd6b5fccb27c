"""The cache of converted models, keyed by the content of their files."""

import hashlib
import os
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import openvino as ov
from pydantic import BaseModel

import doctor
from doctor import progress
from doctor.errors import DoctorError, last_line
from doctor.models import hub
from doctor.models.engine import UnsupportedError
from doctor.models.engine.runtime import Runtime
from doctor.models.weights import Weights

# Raise this when the export or the check changes, so that old conversions are not used.
RECIPE = 2
VERDICT_FILE = "verdict.json"
STAGE = "stage: "


class Verdict(BaseModel):
    """How a conversion did against the float32 model, or why there is none."""

    refusal: str | None = None
    group: int = 0
    extra_loss: float | None = None
    mean_difference: float | None = None


def open_runtime(weights: Weights) -> Runtime:
    """The converted model, made first if need be. One that failed its check is never returned."""
    folder = folder_for(weights)
    if not (folder / VERDICT_FILE).exists():
        _convert_in_own_process(weights, folder)
    verdict = Verdict.model_validate_json((folder / VERDICT_FILE).read_bytes())
    if verdict.refusal:
        raise UnsupportedError(verdict.refusal)
    try:
        return Runtime(folder, verdict.group)
    except (RuntimeError, OSError, ValueError):
        raise DoctorError(f"The converted model in {folder} is damaged; delete it.") from None


def folder_for(weights: Weights) -> Path:
    # The check holds only for the kernels that it ran on.
    processor = ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    key = f"{RECIPE} {ov.__version__} {processor} {weights.sha256}"
    return hub.cache_folder() / "engine" / hashlib.sha256(key.encode()).hexdigest()[:24]


def _convert_in_own_process(weights: Weights, folder: Path) -> None:
    sources = filter(None, (weights.base, weights.adapter))
    command = [sys.executable, "-P", "-m", "doctor.models.engine.convert", folder, *sources]
    search_path = filter(None, [str(Path(doctor.__file__).parents[1]), os.getenv("PYTHONPATH")])
    progress.say(f"Converting {weights.name} for this CPU; this happens once.")
    output = ""
    with (
        progress.task(f"Converting {weights.name}", 3) as task,
        subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path), "PYTHONUTF8": "1"},
        ) as process,
    ):
        stages = cycle(range(3))  # a graph that fails its check is followed by a more exact one
        for line in process.stdout or ():
            if line.startswith(STAGE):
                task.update(next(stages), note=line.removeprefix(STAGE).strip())
            output += line
    if process.returncode < 0:
        raise DoctorError(
            f"The conversion of {weights.name} was killed, probably for lack of memory; "
            "free some, or use `--engine transformers`."
        )
    if process.returncode:
        raise DoctorError(f"Converting {weights.name} failed: {last_line(output)}.")

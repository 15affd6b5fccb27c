"""Converts one model and checks the result. Runs as its own process, whose memory is then freed.

Usage: python -m doctor.models.engine.convert FOLDER BASE [ADAPTER]
"""

import gc
import json
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import openvino as ov
import torch
from filelock import FileLock

from doctor.errors import DoctorError, last_line
from doctor.format import Format
from doctor.models.engine import UnsupportedError, integers
from doctor.models.engine.export import export
from doctor.models.engine.runtime import GRAPH_FILE, LAYERS_FILE, Runtime
from doctor.models.engine.scheduler import Engine
from doctor.models.engine.store import STAGE, VERDICT_FILE, Verdict
from doctor.models.libraries import load_template
from doctor.models.torch_model import TorchModel
from doctor.models.weights import Weights
from doctor.shipped import sample_chats

# From fastest to most exact. Larger groups let one outlier blur more activations.
GROUPS = (128, 32, 0)
CHECKED_CHATS = 5
# In nats a token. The second catches a wrong graph whose errors happen to cancel in the first.
MOST_EXTRA_LOSS = 0.05
MOST_MEAN_DIFFERENCE = 0.15


def convert(weights: Weights, folder: Path) -> None:
    """Make `folder` appear whole, with a verdict in it, unless another process already has."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / VERDICT_FILE).exists():
            return
        draft = folder.with_suffix(".partial")
        for leftover in (draft, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            verdict = _fastest_that_passes(weights, draft)
        except UnsupportedError as error:
            shutil.rmtree(draft)
            draft.mkdir()
            verdict = Verdict(refusal=str(error))
        (draft / VERDICT_FILE).write_text(verdict.model_dump_json(), encoding="utf-8")
        draft.rename(folder)


def _fastest_that_passes(weights: Weights, folder: Path) -> Verdict:
    if integers.is_needed():
        with suppress(UnsupportedError):
            return _convert_and_check(weights, folder, in_integers=True)
    return _convert_and_check(weights, folder, in_integers=False)


def _convert_and_check(weights: Weights, folder: Path, in_integers: bool) -> Verdict:
    _announce("measuring the original")
    template = load_template(weights.base)
    original = TorchModel(weights, template, torch.device("cpu"), torch.float32)
    text_format = Format(template)
    rows = [
        text_format.training_example(chat.dialogue, chat.given_rationale, chat.reply, 512)
        for chat in sample_chats(CHECKED_CHATS)
    ]
    # The rows share their opening, so the check also covers reading on from the cache.
    pairs = [(row.prompt, row.target) for row in rows]
    expected = np.concatenate(list(original.score(pairs)))

    _announce("rounding the weights to 8 bits")
    graph, layers = export(original.module, in_integers)
    ov.save_model(graph, folder / GRAPH_FILE, compress_to_fp16=False)
    (folder / LAYERS_FILE).write_text(json.dumps(list(map(asdict, layers))), encoding="utf-8")
    del original, graph
    gc.collect()

    _announce("checking the result")
    for group in (0,) if in_integers else GROUPS:  # such a graph does its own rounding
        try:
            engine = Engine(template, None, Runtime(folder, group))
            errors = expected - np.concatenate(list(engine.score(pairs)))
        except RuntimeError as error:
            raise UnsupportedError(
                f"OpenVINO cannot run this model here ({last_line(error)})"
            ) from None
        extra, difference = float(errors.mean()), float(np.abs(errors).mean())
        if extra <= MOST_EXTRA_LOSS and difference <= MOST_MEAN_DIFFERENCE:
            return Verdict(group=group, extra_loss=extra, mean_difference=difference)
        del engine
    raise UnsupportedError(
        f"the 8-bit model failed its check (loss {extra:+.2f} nats a token against float32, "
        f"mean difference {difference:.2f})"
    )


def _announce(stage: str) -> None:
    with suppress(BrokenPipeError):  # if the caller is gone, the work is still worth finishing
        print(f"{STAGE}{stage}", flush=True)


if __name__ == "__main__":
    target, *sources = map(Path, sys.argv[1:])
    try:
        convert(Weights(str(sources[0]), *sources), target)
    except (DoctorError, OSError) as problem:
        sys.exit(str(problem))

"""A short run of `doctor train`, with its frozen layers in 8 bits and in the model's own type."""

import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import show
from doctor.shipped import sample_chats
from doctor.training import int8
from doctor.training.run import train
from doctor.training.settings import TrainSettings

VALIDATED = 2


def short_runs(count: int) -> None:
    chats, settings = sample_chats(count + VALIDATED), TrainSettings(reply=True, batch_size=2)
    for name, suits in (("by default", int8.suits), ("never in 8 bits", lambda *_: False)):
        with tempfile.TemporaryDirectory() as out, patch.object(int8, "suits", suits):
            start = time.perf_counter()
            loss = train(chats[:count], Path(out), settings, chats[count:]).validation_loss
        note = f"n={count}, with loading; validation loss {loss:.3f}"
        show(f"training, {name}", time.perf_counter() - start, "s", note)

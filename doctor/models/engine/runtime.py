"""One forward pass of a converted model, over pieces of several sequences."""

import json
import mmap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import numpy as np
import openvino as ov

from doctor.models.decoding import Logits
from doctor.models.engine.paging import Attention, add_paging

GRAPH_FILE = "model.xml"
LAYERS_FILE = "attention.json"
PAGE = 32  # tokens; fixed by OpenVINO's CPU kernels
CACHE_TOKENS = 6144

T = TypeVar("T")


@dataclass(frozen=True)
class Feed:
    """New tokens for a sequence whose first `past` tokens lie in `pages`."""

    tokens: list[int]
    past: int
    pages: list[int]
    wanted: int  # how many of the last tokens need logits


class Runtime:
    """A compiled graph and its cache. One thread at a time."""

    def __init__(self, folder: Path, group: int) -> None:
        """Activations are rounded to 8 bits in groups of `group`, or not at all if that is 0."""
        layers = [Attention(**layer) for layer in json.loads((folder / LAYERS_FILE).read_bytes())]
        with (folder / GRAPH_FILE).with_suffix(".bin").open("rb") as file:
            self._weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        with _not_kept_in_memory(self._weights):
            core = ov.Core()
            weights = ov.Tensor(np.frombuffer(self._weights, np.uint8), shared_memory=True)
            graph = core.read_model((folder / GRAPH_FILE).read_bytes(), weights)
            add_paging(graph, layers)
            options = {
                "INFERENCE_PRECISION_HINT": "f32",
                "KV_CACHE_PRECISION": "f16",
                "DYNAMIC_QUANTIZATION_GROUP_SIZE": str(group),
            }
            self._connect(core.compile_model(graph, "CPU", options))
            self.forward([Feed([0], 0, [0], 1)])  # the first pass copies the weights

    def _connect(self, compiled: ov.CompiledModel) -> None:
        self._request = compiled.create_infer_request()
        self.pages = CACHE_TOKENS // PAGE
        self._caches = []  # each (pages, key heads, PAGE, width); memory is taken as they fill
        for port in compiled.inputs:
            if "_cache." in port.any_name:
                shape = [size.get_length() for size in list(port.partial_shape)[1:]]
                cache = np.zeros((self.pages, *shape), port.element_type.to_dtype())
                self._request.set_tensor(port, ov.Tensor(cache, shared_memory=True))
                self._caches.append(cache)

    def copy_page(self, source: int, target: int) -> None:
        for cache in self._caches:
            cache[target] = cache[source]

    def forward(self, feeds: Sequence[Feed]) -> list[Logits]:
        """For each feed, (wanted, vocabulary). The rows are valid until the next call.

        Rounding activations turns any change of kernel into a change of text. So that a token's
        logits never depend on its company, each goes as a sequence of its own, on its feed's
        pages, and never alone. A pass stores all new tokens before any of them attends.
        """
        rows = [(t, feed.past + i, feed.pages) for feed in feeds for i, t in enumerate(feed.tokens)]
        tokens, positions, pages = zip(*_at_least_two(rows), strict=True)
        tables = [own[: at // PAGE + 1] for own, at in zip(pages, positions, strict=True)]
        ends = accumulate(len(feed.tokens) for feed in feeds)
        wanted = [i for f, end in zip(feeds, ends, strict=True) for i in range(end - f.wanted, end)]
        inputs = {
            "tokens": np.array([tokens], np.int64),
            "positions": np.array([positions], np.int64),
            "wanted": np.array(_at_least_two(wanted or [0]), np.int64),
            "past_lens": np.array(positions, np.int32),
            "subsequence_begins": np.arange(len(tokens) + 1, dtype=np.int32),
            "block_indices": np.concatenate(tables, dtype=np.int32),
            "block_indices_begins": np.cumsum([0, *map(len, tables)], dtype=np.int32),
            "max_context_len": np.array(max(positions) + 1, np.int32),
        }
        logits = self._request.infer(inputs, share_outputs=True)[0][0]
        return np.split(logits[: len(wanted)], np.cumsum([feed.wanted for feed in feeds])[:-1])


def _at_least_two(items: list[T]) -> list[T]:
    return items * 2 if len(items) == 1 else items


@contextmanager
def _not_kept_in_memory(file: mmap.mmap) -> Iterator[None]:
    """OpenVINO copies the weights into its own layout. Let go of the file's pages as it does."""
    done = threading.Event()

    def release() -> None:
        while hasattr(mmap, "MADV_DONTNEED"):  # Windows trims such pages by itself
            last = done.wait(0.05)
            file.madvise(mmap.MADV_DONTNEED)
            if last:
                return

    threading.Thread(target=release, daemon=True).start()
    try:
        yield
    finally:
        done.set()

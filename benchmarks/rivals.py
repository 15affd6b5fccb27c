"""What users would otherwise run: plain transformers, and llama.cpp's server.

Both get our prompt tokens, decode greedily, and keep their cache from turn to turn.
"""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx2
import torch
from transformers import DynamicCache

from benchmarks.gguf_file import gguf_file
from doctor.format import REPLY
from doctor.models.decoding import common_length
from doctor.models.device import pick_dtype
from doctor.models.template import Template
from doctor.models.weights import Weights
from tests.support.servers import free_port, wait_for

MOST_TOKENS = 400


class PlainTransformers:
    def __init__(self, weights: Weights, template: Template) -> None:
        cpu = torch.device("cpu")
        self.model = weights.to_torch(cpu, pick_dtype(cpu))
        self.template = template
        self.cache, self.cached = DynamicCache(), list[int]()

    def write(self, prompt: list[int], most: int, lookup: int | None = None) -> str:
        known = common_length(self.cached, prompt[:-1])
        if surplus := self.cache.get_seq_length() - known:
            self.cache.crop(-surplus)
        tokens = torch.tensor([prompt])
        self.cached = self.model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            cache=self.cache,
            max_new_tokens=most,
            do_sample=False,
            prompt_lookup_num_tokens=lookup,
        )[0].tolist()[:-1]
        return self.template.decode(self.cached[len(prompt) :])

    def rationales(self, prompts: Sequence[list[int]], batch_size: int) -> None:
        """In batches of similar length, each row stopping where its reply would begin."""
        tokenizer = self.template.tokenizer
        ordered = sorted(prompts, key=len)
        for start in range(0, len(ordered), batch_size):
            rows = {"input_ids": ordered[start : start + batch_size]}
            inputs = tokenizer.pad(rows, padding_side="left", return_tensors="pt")
            stop = {"stop_strings": f"{REPLY}:", "tokenizer": tokenizer}
            self.model.generate(**inputs, **stop, max_new_tokens=MOST_TOKENS, do_sample=False)


class LlamaServer:
    def __init__(self, url: str) -> None:
        self.url = url

    def write(self, prompt: list[int], most: int) -> str:
        request = {"prompt": prompt, "n_predict": most, "temperature": 0, "cache_prompt": True}
        response = httpx2.post(f"{self.url}/completion", json=request, timeout=600)
        return str(response.raise_for_status().json()["content"])

    def is_ready(self) -> bool:
        try:
            return httpx2.get(f"{self.url}/health").is_success
        except httpx2.ConnectError:
            return False


@contextmanager
def llama_server(program: str, weights: Weights) -> Iterator[LlamaServer]:
    port = free_port()
    settings = ["--port", port, "--threads", os.cpu_count(), "--ctx-size", 4096, "--parallel", 1]
    command = list(map(str, [program, "--model", gguf_file(weights), *settings]))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            server = LlamaServer(f"http://127.0.0.1:{port}")
            wait_for(server.is_ready)
            yield server
        finally:
            process.kill()

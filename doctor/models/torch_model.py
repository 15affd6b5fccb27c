"""The transformers back end: for GPUs, and for architectures that the CPU engine lacks."""

import inspect
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from doctor.models.decoding import Job, Logits, Scoring
from doctor.models.libraries import positions_of
from doctor.models.lock import FairLock
from doctor.models.logits import logits_only_at
from doctor.models.model import J, Model
from doctor.models.template import Template
from doctor.models.weights import Weights

# A batch is capped, in rows and in padded prompt tokens, so that memory does not follow the input.
MOST_ROWS = 32
MOST_TOKENS_A_BATCH = 8192
MOST_LOGITS_A_BATCH = 1024
SORTED_TOGETHER = 4 * MOST_ROWS


class TorchModel(Model):
    def __init__(
        self, weights: Weights, template: Template, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.module = weights.to_torch(device, dtype)
        config = self.module.config
        super().__init__(template, positions_of(config))
        self.device = device
        self.description = f"transformers on {device.type.upper()}, {str(dtype)[6:]}"
        self.is_encoder_decoder = config.is_encoder_decoder
        self.takes_positions = "position_ids" in inspect.signature(self.module.forward).parameters
        self._lock = FairLock()

    def run(self, jobs: Iterable[J]) -> Generator[J, None, None]:
        for batch in _batches(jobs):
            yield from (job for job in batch if job.finish)
            if batch := [job for job in batch if not job.finish]:
                yield from self._run_batch(batch)

    def _run_batch(self, jobs: list[J]) -> Iterator[J]:
        rows = _Rows(self, jobs)
        read = [job.start if self.is_encoder_decoder else 0 for job in jobs]
        # A decoder opens with its start token, whose logits are for the first token written.
        opening = [self.module.config.decoder_start_token_id] if self.is_encoder_decoder else []
        feeds = [opening + job.tokens[n:] + _ahead(job) for job, n in zip(jobs, read, strict=True)]
        while not all(job.finish for job in jobs):
            wanted = [0 if job.finish else 1 + len(_ahead(job)) for job in jobs]
            read = [n + len(feed) - len(opening) for n, feed in zip(read, feeds, strict=True)]
            opening = []
            with self._lock:
                logits = iter(rows.forward(feeds, wanted))
            for job, count, n in zip(jobs, wanted, read, strict=True):
                for row in islice(logits, count):
                    if n >= len(job.tokens):  # else the rule has forced what follows this token
                        job.take(row)
                if count:
                    yield job
            # All rows move one token at a time, so that none has a gap in its cache.
            feeds = [job.tokens[n : n + 1] or [0] for job, n in zip(jobs, read, strict=True)]


class _Rows:
    """The padding, positions and cache of one batch."""

    def __init__(self, model: TorchModel, jobs: list[J]) -> None:
        self.model = model
        self.mask = torch.zeros(len(jobs), 0, dtype=torch.long, device=model.device)
        self.state: dict[str, Any] = {"use_cache": True}
        if model.is_encoder_decoder:
            tokens, mask = self._padded([job.tokens[: job.start] for job in jobs], "right")
            with torch.inference_mode():
                encoded = model.module.get_encoder()(input_ids=tokens, attention_mask=mask)
            self.state |= {"encoder_outputs": encoded, "attention_mask": mask}

    @torch.inference_mode()
    def forward(self, feeds: list[list[int]], wanted: list[int]) -> Logits:
        """The logits of the last `wanted` tokens of each feed, as (sum of wanted, vocabulary)."""
        # Left padding keeps each row's last token last. Decoders count positions from the left.
        side = "right" if self.model.is_encoder_decoder else "left"
        tokens, mask = self._padded(feeds, side)
        width = tokens.shape[1]
        if self.model.is_encoder_decoder:
            inputs = {"decoder_input_ids": tokens, **self.state}
        else:
            self.mask = torch.cat([self.mask, mask], dim=1)
            inputs = {"attention_mask": self.mask, **self.state}
            if self.model.takes_positions:
                inputs["position_ids"] = (self.mask.cumsum(1) - 1).clamp(0)[:, -width:]
            # Each architecture adapts these to itself; recurrent ones must not see an old mask.
            inputs = self.model.module.prepare_inputs_for_generation(
                tokens, is_first_iteration="cache" not in self.state, **inputs
            )
        indices = [
            row * width + (width if side == "left" else len(feed)) - back
            for row, (feed, count) in enumerate(zip(feeds, wanted, strict=True))
            for back in range(count, 0, -1)
        ]
        with logits_only_at(self.model.module, torch.tensor(indices, device=self.model.device)):
            output = self.model.module(**inputs)
        self.state["cache"] = output.cache
        logits: Logits = output.logits[0].float().cpu().numpy()
        return logits

    def _padded(self, rows: list[list[int]], side: str) -> tuple[torch.Tensor, torch.Tensor]:
        padded = pad_sequence([torch.tensor(row) for row in rows], True, -1, side)
        padded = padded.to(self.model.device)
        return padded.clamp(0), (padded >= 0).long()


def _ahead(job: Job) -> list[int]:
    return job.ahead if isinstance(job, Scoring) else []


def _batches(jobs: Iterable[J]) -> Iterator[list[J]]:
    """Batches of similar length."""
    upcoming = iter(jobs)
    while window := list(islice(upcoming, SORTED_TOGETHER)):
        batch: list[J] = []
        for job in sorted(window, key=lambda job: len(job.tokens) + len(_ahead(job))):
            tokens = (len(batch) + 1) * (len(job.tokens) + len(_ahead(job)))
            logits = sum(len(_ahead(other)) for other in (*batch, job))
            full = tokens > MOST_TOKENS_A_BATCH or logits > MOST_LOGITS_A_BATCH
            if batch and (full or len(batch) == MOST_ROWS):
                yield batch
                batch = []
            batch.append(job)
        yield batch

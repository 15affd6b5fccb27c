"""The transformers back end: for GPUs, and for architectures that the CPU engine lacks."""

import inspect
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from doctor.errors import DoctorError
from doctor.models.batches import CAPS, CUDA_CAPS, ahead, batches, families, shared_length
from doctor.models.decoding import Logits
from doctor.models.libraries import positions_of
from doctor.models.lock import FairLock
from doctor.models.logits import logits_only_at
from doctor.models.model import J, Model
from doctor.models.template import Template
from doctor.models.weights import Weights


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
        # Sharing leaves a gap in the cache, which a window or a recurrent layer would count.
        text = config.get_text_config()
        layers = set(getattr(text, "layer_types", None) or ["full_attention"])
        whole = layers == {"full_attention"} and not getattr(text, "sliding_window", None)
        self._shares = whole and self.takes_positions and not self.is_encoder_decoder
        self._caps = CUDA_CAPS if device.type == "cuda" else CAPS
        self._most_rows = self._caps.rows
        self._lock = FairLock()

    def run(self, jobs: Iterable[J]) -> Generator[J, None, None]:
        for batch in batches(jobs, self._caps):
            yield from (job for job in batch if job.finish)
            while batch := [job for job in batch if not job.finish]:
                rows = batch[: self._most_rows]
                try:
                    yield from self._run_batch(rows)
                except torch.OutOfMemoryError:  # the jobs keep what they have written
                    if len(rows) == 1:
                        raise DoctorError("The GPU's memory ran out, even with one text.") from None
                    self._most_rows = len(rows) // 2

    def _run_batch(self, jobs: list[J]) -> Iterator[J]:
        rows = _Rows(self, jobs)
        read = [job.start if self.is_encoder_decoder else 0 for job in jobs]
        if self._shares and len(groups := families(jobs)) < len(jobs):
            with self._lock:
                read = rows.share(groups)
        # A decoder opens with its start token, whose logits are for the first token written.
        opening = [self.module.config.decoder_start_token_id] if self.is_encoder_decoder else []
        feeds = [opening + job.tokens[n:] + ahead(job) for job, n in zip(jobs, read, strict=True)]
        while not all(job.finish for job in jobs):
            wanted = [0 if job.finish else 1 + len(ahead(job)) for job in jobs]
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

    def share(self, groups: list[list[J]]) -> list[int]:
        """Read what each group opens with, once. Returns how much of each job that is."""
        openings = [group[0].tokens[: shared_length(group)] for group in groups]
        self.mask = self.mask[: len(groups)]
        self.forward([opening or [0] for opening in openings], [1] + [0] * (len(groups) - 1))
        self.mask = self.mask * torch.tensor(
            [[bool(o)] for o in openings], device=self.model.device
        )
        owners = [index for index, group in enumerate(groups) for _ in group]
        self.state["cache"].reorder_cache(torch.tensor(owners, device=self.model.device))
        self.mask = self.mask[owners]
        return [len(openings[owner]) for owner in owners]

    def _padded(self, rows: list[list[int]], side: str) -> tuple[torch.Tensor, torch.Tensor]:
        padded = pad_sequence([torch.tensor(row) for row in rows], True, -1, side)
        padded = padded.to(self.model.device)
        return padded.clamp(0), (padded >= 0).long()

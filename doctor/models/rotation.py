"""Prepares the factors of a matrix product for 8-bit arithmetic.

Plain rounding would ruin a language model, since a few channels of its activations dwarf the rest.
So both factors are first rotated, which spreads those channels over their neighbours and leaves the
product the same (Ashkboos et al., *QuaRot*, NeurIPS 2024).
"""

import math
from functools import cache

import torch
from torch import Tensor

CHANNELS_ROTATED_TOGETHER = 64
LARGEST = 127
INPUT_ZERO = 128  # inputs are unsigned
SMALLEST_PEAK = 1e-30


def rotation(channels: int) -> Tensor:
    """What each run of neighbouring channels is multiplied by."""
    return _hadamard(math.gcd(channels, CHANNELS_ROTATED_TOGETHER))


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))


def _rotated(rows: Tensor) -> Tensor:
    turn = rotation(rows.shape[1])
    return (rows.reshape(-1, len(turn)) @ turn).view(rows.shape)


def _scales(rows: Tensor) -> Tensor:
    peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return peaks.clamp_min(SMALLEST_PEAK) / LARGEST  # (rows, 1)


def rounded_inputs(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows in unsigned bytes, and each one's scale."""
    rows = _rotated(rows)
    scales = _scales(rows)
    return rows.div_(scales).add_(INPUT_ZERO + 0.5).to(torch.uint8), scales  # the half rounds


def rounded_weights(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix of (outputs, inputs) in signed bytes, and each output's scale.

    Without VNNI, x86 adds neighbouring products in 16 bits, which saturate. So the sum of two
    neighbours must fit in a byte too.
    """
    rows = _rotated(matrix)
    scales = torch.maximum(_scales(rows), _scales(rows[:, :-1:2] + rows[:, 1::2]))
    return rows.div_(scales).round_().to(torch.int8), scales.flatten()

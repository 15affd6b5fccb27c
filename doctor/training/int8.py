"""Runs a model's frozen linear layers in 8-bit arithmetic, forward and backward.

That is where nearly all of LoRA's time goes on a CPU. Plain rounding would ruin a language model,
since a few channels of its activations dwarf the rest. So both factors of each product are first
rotated, which spreads those channels over their neighbours and leaves the product the same
(Ashkboos et al., *QuaRot*, NeurIPS 2024).
"""

import math
import platform
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

CHANNELS_ROTATED_TOGETHER = 64
# Without VNNI, x86 adds products in pairs that saturate at 16 bits, so the weights get only 7.
LARGEST_WEIGHT = 63
LARGEST_INPUT = 127
# In narrower layers, rotating and rounding cost what the product saves.
FEWEST_CHANNELS = 768


def speed_up(model: Any) -> None:
    """Swap the wide frozen layers of a float32 model on an x86 CPU. Other models stay the same."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return
    head = model.get_output_embeddings()
    names = [name for name, layer in model.named_modules() if layer is not head and _gains(layer)]
    for name in names:
        model.set_submodule(name, Int8Linear(model.get_submodule(name)))


def _gains(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Linear
        and not layer.weight.requires_grad
        and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
        and min(layer.weight.shape) >= FEWEST_CHANNELS
    )


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))


def _rotated(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Rows that reach `largest` at most, and the scale that each was divided by."""
    size = math.gcd(rows.shape[1], CHANNELS_ROTATED_TOGETHER)
    rows = (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)
    peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    scales = peaks.clamp_min(1e-30) / largest  # (rows, 1)
    return rows.div_(scales), scales


class _Product:
    """Multiplies by the transpose of a fixed matrix."""

    def __init__(self, matrix: Tensor) -> None:
        rows, scales = _rotated(matrix, LARGEST_WEIGHT)
        self.packed = torch.ops.onednn.qlinear_prepack(rows.round_().to(torch.int8), None)
        self.scales = scales.flatten()
        self.zeros = torch.zeros(len(matrix), dtype=torch.long)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows, scales = _rotated(inputs.flatten(0, -2), LARGEST_INPUT)
        unsigned = rows.add_(128.5).to(torch.uint8)  # the half makes the cast round
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, 128),
            *(self.packed, self.scales, self.zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return outputs.mul_(scales).view(*inputs.shape[:-1], -1)


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, forward: _Product, backward: _Product) -> Tensor:
        context.product = backward
        return forward(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.product(gradient), None, None


class Int8Linear(nn.Module):
    """Holds the weights twice, once for each direction, in half of float32's memory."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.products = _Product(layer.weight.detach()), _Product(layer.weight.detach().T)
        self.bias = layer.bias
        self.weight = torch.empty(0)  # peft and some models ask it for its type and device

    def forward(self, inputs: Tensor) -> Tensor:
        apply: Any = _Frozen.apply  # only newer releases of torch give it types
        outputs: Tensor = apply(inputs, *self.products)
        return outputs if self.bias is None else outputs + self.bias

"""Runs a model's frozen linear layers in 8-bit arithmetic, forward and backward.

That is where nearly all of LoRA's time goes on a CPU. `doctor.models.rotation` keeps it accurate.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from doctor.models import rotation

# In narrower layers, rotating and rounding cost what the product saves.
FEWEST_CHANNELS = 768
TYPICAL_ROWS = 256
# Plain attention is the faster kind in bfloat16, but its memory grows with the square of a row.
LONGEST_FOR_PLAIN_ATTENTION = 512


def suits(config: Any, device: torch.device) -> bool:
    """Whether such a model trains faster in 8 bits. AMX processors are left to their bfloat16."""
    return (
        device.type == "cpu"
        and platform.machine() in ("x86_64", "AMD64")
        and not torch.cpu.get_capabilities().get("amx_bf16")
        and config.get_text_config().hidden_size >= FEWEST_CHANNELS
    )


@contextmanager
def sped_up(model: Any, longest_row: int) -> Iterator[None]:
    """Swap the wide frozen layers of a float32 model, and do the other products in bfloat16."""
    head = model.get_output_embeddings()
    names = [name for name, layer in model.named_modules() if layer is not head and _gains(layer)]
    for name in names:
        model.set_submodule(name, Int8Linear(model.get_submodule(name)))
    mkldnn: Any = torch.backends.mkldnn  # its types lack `matmul`
    products = mkldnn.matmul
    before = products.fp32_precision
    if torch.cpu._is_avx512_bf16_supported() and longest_row <= LONGEST_FOR_PLAIN_ATTENTION:
        model.set_attn_implementation("eager")
        products.fp32_precision = "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


def _gains(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Linear
        and not layer.weight.requires_grad
        and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32)
        and min(layer.weight.shape) >= FEWEST_CHANNELS
    )


class _Product:
    """Multiplies by the transpose of a fixed matrix, as a 1x1 convolution, which is faster."""

    WINDOW = ([1, 1], [0, 0], [1, 1], 1)  # stride, padding, dilation and groups

    def __init__(self, matrix: Tensor) -> None:
        whole, self.scales = rotation.rounded_weights(matrix)
        self.zeros = torch.zeros(len(matrix), dtype=torch.long)
        self.packed = torch.ops.onednn.qconv_prepack(
            *(whole[:, :, None, None], self.scales, 1.0, rotation.INPUT_ZERO),
            *(*self.WINDOW, [1, matrix.shape[1], 1, TYPICAL_ROWS]),
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        unsigned, scales = rotation.rounded_inputs(inputs.flatten(0, -2))
        image: Tensor = torch.ops.onednn.qconv_pointwise(
            *(unsigned[None, None].permute(0, 3, 1, 2), 1.0, rotation.INPUT_ZERO),
            *(self.packed, self.scales, self.zeros, None, *self.WINDOW),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return image[0, :, 0].T.mul_(scales).reshape(*inputs.shape[:-1], -1)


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

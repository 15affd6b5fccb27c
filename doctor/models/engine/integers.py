"""Gives a graph 8-bit arithmetic on processors without VNNI, where OpenVINO has none of its own.

Each product becomes a 1x1 convolution, the one operation for which OpenVINO has a fast AVX2
kernel in whole numbers. See `doctor.models.rotation` for what keeps it accurate.
"""

from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import torch

from doctor.models import rotation


def is_needed() -> bool:
    able = torch.cpu.get_capabilities()
    return bool(able.get("avx2") and not (able.get("avx_vnni") or able.get("avx512_vnni")))


def use_integers(graph: ov.Model) -> None:
    """Replace every product with a fixed matrix."""
    rounded: dict[Any, tuple[Any, Any]] = {}  # products of the same rows round them once
    for product in filter(_has_fixed_matrix, graph.get_ordered_ops()):
        rows, matrix = product.input_value(0), torch.tensor(product.input_value(1).get_node().data)
        matrix = matrix if product.get_attributes()["transpose_b"] else matrix.T
        if rows not in rounded:
            rounded[rows] = _rounded(rows, matrix.shape[1])
        image, scales = rounded[rows]
        shape = [1] * (len(rows.partial_shape) - 2) + [-1, len(matrix)]
        result = ops.reshape(_times(image, matrix), shape, special_zero=False)
        product.output(0).replace(ops.multiply(result, scales).output(0))
    graph.validate_nodes_and_infer_types()


def _has_fixed_matrix(node: Any) -> bool:
    if node.get_type_name() != "MatMul":
        return False
    matrix = node.input_value(1).get_node()
    return bool(matrix.get_type_name() == "Constant" and len(matrix.shape) == 2)


def _rounded(rows: Any, channels: int) -> tuple[Any, Any]:
    """The n rows as an image of (1, channels, 1, n) unsigned bytes, and their scales (n, 1)."""
    turn = rotation.rotation(channels).numpy()
    turned = ops.matmul(ops.reshape(rows, [-1, len(turn)], False), turn, False, False)
    turned = ops.reshape(turned, [-1, channels], special_zero=False)
    peaks = ops.reduce_max(ops.absolute(turned), [1], keep_dims=True)
    peaks = ops.maximum(peaks, np.float32(rotation.SMALLEST_PEAK))
    scales = ops.divide(peaks, np.float32(rotation.LARGEST))
    shifted = ops.add(ops.divide(turned, scales), np.float32(rotation.INPUT_ZERO))
    limits = [ops.constant(np.float32(limit)) for limit in (0, 255, 0, 255)]
    whole = ops.fake_quantize(shifted, *limits, levels=256)
    return ops.transpose(ops.reshape(whole, [1, 1, -1, channels], False), [0, 3, 1, 2]), scales


def _times(image: Any, matrix: torch.Tensor) -> Any:
    """The product with a matrix of (outputs, inputs), as (1, 1, n, outputs)."""
    whole, scales = rotation.rounded_weights(matrix)
    kernel = ops.convert(ops.constant(whole.numpy()[:, :, None, None]), np.float32)
    kernel = ops.multiply(kernel, scales.numpy()[:, None, None, None])
    sums = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    zeros = -rotation.INPUT_ZERO * whole.sum(1) * scales
    return ops.transpose(ops.add(sums, zeros.numpy()[None, :, None, None]), [0, 2, 3, 1])

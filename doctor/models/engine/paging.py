"""Puts paged attention into an exported graph, so that it keeps a cache that we own.

OpenVINO may change this operation's inputs in any release, which is why its version is pinned.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from openvino.op import _PagedAttentionExtension

PAGE_TABLES = ("past_lens", "subsequence_begins", "block_indices", "block_indices_begins")


@dataclass(frozen=True)
class Attention:
    """One layer's attention. A window of 0 sees everything."""

    heads: int
    key_heads: int
    width: int
    scale: float
    window: int


def add_paging(graph: ov.Model, layers: list[Attention]) -> None:
    """Replace the marks that the export left, adding the page tables and the caches as inputs."""
    marks = [op for op in graph.get_ordered_ops() if op.get_type_name().startswith("ScaledDot")]
    tables = [_input(name, [-1], ov.Type.i32) for name in PAGE_TABLES]
    tables.append(_input("max_context_len", [], ov.Type.i32))
    graph.add_parameters(tables)
    for number, (mark, layer) in enumerate(zip(marks, layers, strict=True)):
        names = (f"key_cache.{number}", f"value_cache.{number}")
        caches = [_input(name, [-1] * 4, ov.Type.dynamic) for name in names]
        graph.add_parameters(caches)
        mark.output(0).replace(_paged_attention(mark, layer, caches, tables).output(0))
    graph.validate_nodes_and_infer_types()


def _input(name: str, shape: list[int], kind: ov.Type) -> Any:
    parameter = ops.parameter(shape, kind, name=name)
    parameter.output(0).get_tensor().set_names({name})
    return parameter


def _paged_attention(mark: Any, layer: Attention, caches: list[Any], tables: list[Any]) -> Any:
    def shaped(rows: Any, *shape: int) -> Any:
        return ops.reshape(rows, list(shape), special_zero=False)

    def empty(kind: type) -> Any:
        return ops.constant(np.zeros(0, kind))

    widths = np.array([layer.heads, layer.key_heads, layer.key_heads]) * layer.width
    zero, no_ints, no_floats = ops.constant(np.int32(0)), empty(np.int32), empty(np.float32)
    inputs = [
        *(shaped(mark.input_value(index), -1, int(width)) for index, width in enumerate(widths)),
        *caches,
        *tables[:4],
        ops.constant(np.float32(layer.scale)),
        ops.constant(np.int32(layer.window)),
        no_floats,  # ALiBi slopes
        tables[4],
        # The operation takes all its optional features by position, and we use none of them.
        no_ints,  # score aggregation
        *(no_ints, no_ints, no_floats),  # cache rotation
        *(no_floats, zero, zero),  # sparse attention
        no_floats,  # sinks
        *(zero, no_ints, no_ints, no_ints),  # cache eviction
        no_ints,  # token types
        *(empty(np.uint8), no_ints),  # tree masks
    ]
    attention = _PagedAttentionExtension([node.output(0) for node in inputs])
    for kind in "kv":
        attention.get_rt_info()[f"num_{kind}_heads"] = layer.key_heads
        attention.get_rt_info()[f"{kind}_head_size"] = layer.width
    return shaped(attention.output(0), 1, -1, layer.width)

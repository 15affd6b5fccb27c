"""Converts a transformers model to an OpenVINO graph that reads many sequences in one flat row.

The graph's inputs are `tokens` and `positions` (1, n), and `wanted`, the indices whose logits are
needed. Its output is (1, wanted, vocabulary). Its attention is only marked; see `paging`.
"""

import warnings
from typing import Any

import nncf
import openvino as ov
import torch
from transformers import AttentionInterface

from doctor.models.engine import UnsupportedError
from doctor.models.engine.integers import use_integers
from doctor.models.engine.paging import Attention
from doctor.models.logits import logits_only_at


class _Flat(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor, wanted: torch.Tensor) -> Any:
        with logits_only_at(self.model, wanted):
            return self.model(input_ids=tokens, position_ids=positions, use_cache=False).logits


def export(model: Any, in_integers: bool) -> tuple[ov.Model, list[Attention]]:
    """The model's graph with 8-bit weights. The model itself is left unfit for use."""
    config = model.config.get_text_config()
    try:
        graph, layers = _trace(model)
    except (UnsupportedError, MemoryError):
        raise
    except Exception as error:  # tracing and converting fail in many ways, with no common type
        cause = type(error).__name__
        raise UnsupportedError(f"{config.model_type} models do not convert ({cause})") from error
    if len(layers) != config.num_hidden_layers:
        raise UnsupportedError(f"it lacks some layers of {config.model_type} models")
    done = None
    if in_integers:
        use_integers(graph)
        done = nncf.Scope(types=["MatMul", "Convolution"], validate=False)
    mode = nncf.CompressWeightsMode.INT8_ASYM
    return nncf.compress_weights(graph, mode=mode, ignored_scope=done), layers


def _trace(model: Any) -> tuple[ov.Model, list[Attention]]:
    """Trace the model with a plain attention call marking each place for paged attention."""
    layers: dict[Any, Attention] = {}

    def mark(module: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any) -> Any:
        # query: (1, heads, n, width); key and value: (1, key heads, n, width)
        heads, key_heads, width = int(query.shape[1]), int(key.shape[1]), int(query.shape[3])
        special = any(options.get(name) is not None for name in ("softcap", "s_aux"))
        if special or int(value.shape[3]) != width or width % 16:
            raise UnsupportedError(f"it lacks the attention of {model.config.model_type} models")
        scale = options.get("scaling") or width**-0.5
        layers[module] = Attention(
            heads, key_heads, width, scale, options.get("sliding_window") or 0
        )
        # Folding the heads into the rows makes the shapes agree, whatever the number of key heads.
        rows = [part.transpose(1, 2).reshape(1, -1, width) for part in (query, key, value)]
        attended = torch.nn.functional.scaled_dot_product_attention(*rows)
        return attended.reshape(1, -1, heads, width), None

    AttentionInterface.register("paged_mark", mark)
    model.set_attn_implementation("paged_mark")
    example = (torch.arange(5)[None], torch.arange(5)[None], torch.tensor([1, 4]))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        free = torch.export.Dim.AUTO
        shapes = ({1: free}, {1: free}, {0: free})
        program = torch.export.export(_Flat(model).eval(), example, dynamic_shapes=shapes)
        graph = ov.convert_model(program, input=[[1, -1], [1, -1], [-1]])
    for port, name in zip(graph.inputs, ("tokens", "positions", "wanted"), strict=True):
        port.get_tensor().set_names({name})
    return graph, list(layers.values())

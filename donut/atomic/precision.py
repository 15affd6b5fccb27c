"""How precision rises as a filter keeps less."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np


def cut_for(acceptable: Sequence[float], recall: float) -> float:
    """The highest cut-off that keeps `recall` of the acceptable triples, given their scores."""
    return sorted(acceptable, reverse=True)[math.ceil(recall * len(acceptable)) - 1]


def curve(scores: Sequence[float], accepted: Sequence[bool]) -> list[float]:
    """The acceptable share of the best-scored one, two, three and so on."""
    ranked = np.array(accepted)[np.argsort(-np.array(scores), kind="stable")]
    return list(map(float, ranked.cumsum() / np.arange(1, len(ranked) + 1)))


def plot(curves: Mapping[str, Sequence[float]], cuts: Mapping[str, int], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    total = max(map(len, curves.values()))
    first = total // 20  # the share of a handful is only noise
    for name, shares in curves.items():
        axes.plot(np.arange(first + 1, total + 1) / total, shares[first:], label=f"by {name}")
    for name, size in cuts.items():
        axes.axvline(size / total, color="grey", linestyle=":")
        axes.text(size / total, 0.02, f" {name}", transform=axes.get_xaxis_transform())
    axes.set(xlabel=f"Share kept, of {total:,} test triples", ylabel="Acceptable", xlim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)

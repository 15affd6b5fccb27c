"""The viewer's HTML. Whatever comes from a run is escaped here."""

from collections.abc import Sequence
from html import escape

import numpy as np

from donut.run.browsing import Entry, Funnel, Group

BINS = 40
CSS = """
.gradio-container { width: 100%; max-width: 1200px !important; margin: 0 auto; }
.funnel { width: 100%; } .funnel td, .funnel th, .funnel tr { border: none !important; }
.funnel td, .funnel th { padding: 2px 8px !important; text-align: right !important; }
.funnel td:first-child, .funnel th:first-child { text-align: left !important; white-space: nowrap; }
.funnel td:last-child { width: 45%; }
.bar { height: 12px; border-radius: 3px; background: #4f46e5; }
.histogram { width: 100%; height: 100px; }
.axis { display: flex; justify-content: space-between; font-size: var(--text-sm); opacity: 0.7; }
.said, .candidate { white-space: pre-wrap; overflow-wrap: anywhere; margin-bottom: 8px; }
.candidate { border-left: 4px solid #16a34a; padding: 4px 10px; }
.candidate.rejected { border-color: #dc2626; opacity: 0.8; }
.candidate small { display: block; opacity: 0.8; }
"""


def funnel(rows: Funnel) -> str:
    total = rows[0][1] + rows[0][2]
    cells = (
        f"<tr><td>{name}</td><td>{f'{gone:,}' if gone else ''}</td><td>{left:,}</td>"
        f"<td><div class='bar' style='width: {left / max(total, 1):.1%}'></div></td></tr>"
        for name, gone, left in [("candidates", 0, total), *rows]
        if gone or name == "candidates"
    )
    return (
        "<table class='funnel'><tr><th>filter</th><th>removed</th><th>left</th><th></th></tr>"
        f"{''.join(cells)}</table><p><b>{rows[-1][2]:,} of {total:,} kept</b></p>"
    )


def histogram(name: str, values: Sequence[float], most: float, cut: float) -> str:
    """The last bar also holds all that is above `most`."""
    counts, edges = np.histogram(np.clip(values, 0, most), BINS, (0, most))
    bars = "".join(
        f"<rect x='{index + 0.05}' width='0.9' y='{1 - height}' height='{height}' "
        f"fill='{'#4f46e5' if edges[index : index + 2].mean() >= cut else '#a1a1aa'}'>"
        f"<title>{count:,} from {edges[index]:.2f}</title></rect>"
        for index, (count, height) in enumerate(zip(counts, counts / counts.max(), strict=True))
    )
    return (
        f"<svg class='histogram' role='img' aria-label='Histogram of {name}' "
        f"viewBox='0 0 {BINS} 1' preserveAspectRatio='none'>{bars}"
        f"<rect x='{cut / most * BINS - 0.05}' width='0.1' height='1' fill='#dc2626'/></svg>"
        f"<div class='axis'><span>0</span><span>{most / 2:g}</span><span>{most:g}</span></div>"
    )


def subject(group: Group) -> str:
    lines = (f"<div class='said'><b>{escape(who)}:</b> {escape(t)}</div>" for who, t in group.lines)
    return f"<h4>{escape(group.title)}</h4>{''.join(lines)}"


def entries(group: Group) -> str:
    return "".join(map(_entry, sorted(group.entries, key=lambda entry: bool(entry.rejected))))


def _entry(entry: Entry) -> str:
    verdict = f"Rejected: {entry.rejected}" if entry.rejected else "Kept"
    scores = [f"{name} {value:.2f}" for name, value in entry.scores.items() if value is not None]
    return (
        f"<div class='candidate{' rejected' if entry.rejected else ''}'>"
        f"<small>{escape(' · '.join([verdict, *scores]))}</small>{escape(entry.text)}</div>"
    )

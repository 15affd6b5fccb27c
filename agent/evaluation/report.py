"""Shows an evaluation: tables for the terminal, and files with every reply and an HTML report."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from rich.table import Table
from rich.text import Text

from agent.evaluation.experiment import Arm
from agent.evaluation.knowledge import BASELINE
from agent.evaluation.metrics import text_metrics
from agent.evaluation.summary import Difference, Summary
from doctor.examples import Example

CASES_SHOWN = 5
PAIRS_A_TABLE = 2  # what fits in 80 columns


def tables(summary: Summary) -> list[Table]:
    names = _metric_names(summary)
    values = Table("", *summary.metrics, title=f"{summary.examples} examples")
    for name in names:
        values.add_row(name, *(_number(name, own.get(name)) for own in summary.metrics.values()))
    shown = [values]
    pairs = list(summary.differences)
    for start in range(0, len(pairs), PAIRS_A_TABLE):
        columns = pairs[start : start + PAIRS_A_TABLE]
        shown.append(changes := Table("95% intervals", *columns))
        for name in names:
            row = (summary.differences[pair].get(name) for pair in columns)
            cells = (Text(_change(name, d), "bold" if d and d.clear else "") for d in row)
            changes.add_row(name, *cells)
    return shown


def save_report(
    folder: Path, examples: Sequence[Example], arms: dict[str, Arm], summary: Summary
) -> Path:
    """Write summary.json, replies.jsonl and report.html, and return the last."""
    lines = [
        example.line(results={source: _result(arm, index) for source, arm in arms.items()}) + "\n"
        for index, example in enumerate(examples)
    ]
    (folder / "replies.jsonl").write_text("".join(lines), encoding="utf-8")
    (folder / "summary.json").write_text(json.dumps(summary.to_json(), indent=2), encoding="utf-8")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("agent.evaluation", "."), autoescape=True
    )
    html = pages.get_template("report.html").render(
        summary=summary,
        names=_metric_names(summary),
        number=_number,
        change=_change,
        cases=_cases(examples, arms),
    )
    (report := folder / "report.html").write_text(html, encoding="utf-8")
    return report


def _metric_names(summary: Summary) -> list[str]:
    return list(dict.fromkeys(name for own in summary.metrics.values() for name in own))


def _number(name: str, value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.{3 if name == 'log-probability' else 2}f}"


def _change(name: str, difference: Difference | None) -> str:
    if difference is None:
        return ""
    value, low, high = (_number(name, number, "+") for number in vars(difference).values())
    return f"{value} [{low}, {high}]"


def _result(arm: Arm, index: int) -> dict[str, Any]:
    rationale = arm.rationales[index]
    columns = {"response": arm.responses, "scores": arm.scores, "judge_wins": arm.wins}
    measured = {name: column[index] for name, column in columns.items() if column}
    return {"rationale": None if rationale is None else rationale.to_json(), **measured}


def _cases(examples: Sequence[Example], arms: dict[str, Arm]) -> dict[str, Any] | None:
    """Where the main source gained and lost most against the baseline."""
    source = "doctor" if "doctor" in arms else list(arms)[-1]
    if source == BASELINE:
        return None

    def measure(arm: Arm) -> Sequence[float]:
        if arm.scores:
            return [true for true, *_ in arm.scores]
        overlap = text_metrics(arm.responses or [], [[e.given_reply] for e in examples])
        return list(overlap["ROUGE-L"].counts[:, 0])

    ours, theirs = arms[source], arms[BASELINE]
    gains = [a - b for a, b in zip(measure(ours), measure(theirs), strict=True)]
    order = sorted(range(len(examples)), key=lambda index: -gains[index])
    shown = min(CASES_SHOWN, max(1, len(order) // 2))
    return {
        "source": source,
        "measure": "log-probability" if ours.scores else "ROUGE-L",
        "groups": {"Best": order[:shown], "Worst": order[::-1][:shown]},
        "gains": gains,
        "examples": examples,
        "ours": ours,
        "theirs": theirs,
    }

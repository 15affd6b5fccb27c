"""The options of the teacher and of the filters, shared by the commands that use them."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from doctor.models.loading import EngineChoice
from doctor.rationale import MAX_HOPS
from donut.filters import Thresholds
from donut.run import RationaleSettings
from donut.teacher import TeacherSettings
from ui.commands.groups import Group, panel
from ui.commands.options import Seed

_teacher, _money, _asked, _filter = map(panel, ("Teacher", "Cost", "Rationales", "Filters"))
TEACHER_OPTIONS = {
    "teacher": _teacher(str, "A hub name, folder or model on --base-url; none for no teacher."),
    "base_url": _teacher(
        str | None, "The teacher's OpenAI-compatible server. Key: OPENAI_API_KEY."
    ),
    "batch": _teacher(bool, "Use the server's Batch API, and wait for it."),
    "concurrency": _teacher(int, "The most requests in flight.", min=1, max=512),
    "timeout": _teacher(float, "Seconds to wait for an answer.", min=0.1),
    "input_price": _money(float | None, "For a million input tokens.", min=0),
    "output_price": _money(float | None, "For a million output tokens.", min=0),
    "cached_price": _money(float | None, "For a million that the server had cached.", min=0),
    "cache_write_price": _money(float | None, "For a million that it writes to its cache.", min=0),
    "max_cost": _money(float | None, "A hard cap on all that the folder has cost.", min=0),
    "max_requests": _money(int | None, "A hard cap on all its requests, retries too.", min=0),
    "dry_run": _money(bool, "Show the estimate, and stop."),
}
ASKED_OPTIONS = {
    "hops": _asked(int, "Questions to a rationale.", min=1, max=MAX_HOPS),
    "relations": _asked(str | None, "Allow only these, as in xIntent,xWant,Causes."),
    "temperature": _asked(float, "The teacher's sampling temperature.", min=0, max=2),
    "max_tokens": _asked(int | None, "Tokens to an answer, thinking too. 100 a hop.", min=1),
    "demonstrations": _asked(str | None, "Examples to show the teacher, in place of our five."),
    "seed": Seed,
}
ASKED_PARSERS = {"relations": lambda text: tuple(name.strip() for name in text.split(","))}
Candidates = _asked(int, "Rationales to ask for in each turn.", min=1, max=128)
THRESHOLD_OPTIONS = {
    "min_critic": _filter(
        float | None, "The least critic score; by default the critic's own.", min=0, max=1
    ),
    "min_helpfulness": _filter(float, "The helpfulness to exceed. The paper's is 0.95.", min=0),
    "keep_leaks": _filter(bool, "Keep rationales that give the reply away."),
    "best": _filter(int, "Keep at most the best N of a turn; 0 keeps all.", min=0),
}

TeacherOptions = Annotated[TeacherSettings, Group(TeacherSettings, TEACHER_OPTIONS)]
AskedOptions = Annotated[
    RationaleSettings,
    Group(RationaleSettings, {"candidates": Candidates} | ASKED_OPTIONS, ASKED_PARSERS),
]
ThresholdOptions = Annotated[Thresholds, Group(Thresholds, THRESHOLD_OPTIONS)]
CriticName = Annotated[
    str | None,
    typer.Option(help="A folder from `donut critic`, or none.", rich_help_panel="Filters"),
]
ScorerName = Annotated[
    str, typer.Option(help="The local model for helpfulness, or none.", rich_help_panel="Filters")
]
Engine = Annotated[EngineChoice, typer.Option(help="What runs local models.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before using a server.")]
Run = Annotated[Path, typer.Argument(help="The folder of a build.")]
Out = Annotated[Path, typer.Option(help="The folder to work in. The same command resumes.")]


def confirmation(yes: bool) -> Callable[[], None]:
    """Asks whether to spend, if there is a person to ask."""

    def confirm() -> None:
        if not yes and sys.stdin.isatty():
            typer.confirm("Go on?", default=True, abort=True, err=True)

    return confirm

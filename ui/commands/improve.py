"""`doctor improve`."""

from typing import Annotated

from doctor.models.loading import EngineChoice
from donut.filters import DEFAULT_SCORER
from donut.improvement import ImproveSettings
from ui.commands.donut import options
from ui.commands.groups import Group, grouped, panel
from ui.commands.lora import LORA_OPTIONS
from ui.commands.options import Config
from ui.commands.sources import ReadingOptions, Sources

_option = panel("Sampling")
_OPTIONS = {
    "reasoner": _option(str | None, "The adapter to improve, in place of the shipped one."),
    "candidates": _option(int, "Rationales to sample for each turn.", min=1, max=128),
    "temperature": _option(float, "The sampling temperature.", min=0, max=2),
    "min_helpfulness": options.THRESHOLD_OPTIONS["min_helpfulness"],
    "replay": _option(str | None, "Examples to learn again, so that it keeps its replies."),
    **{name: LORA_OPTIONS[name] for name in ("learning_rate", "epochs", "seed")},
}


@grouped
def improve(
    data: Sources,
    out: options.Out,
    reading: ReadingOptions,
    settings: Annotated[ImproveSettings, Group(ImproveSettings, _OPTIONS)],
    critic: options.CriticName = None,
    scorer: options.ScorerName = DEFAULT_SCORER,
    engine: options.Engine = EngineChoice.AUTO,
    config: Config = None,
) -> None:
    """Adapt a reasoner to plain dialogues: it learns from the best of its own rationales."""
    from doctor import progress
    from donut.filters.scoring import Scorers
    from donut.improvement import one_round
    from donut.sources.reader import Reader

    one_round.improve(Reader(data, reading), out, settings, Scorers(critic, scorer, engine), engine)
    progress.say(
        f"Measure it before you rely on it: doctor eval DATA --reasoner {out / 'reasoner'}"
    )

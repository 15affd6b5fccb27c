"""The options that say what to take from sources, shared by every command that reads them."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from doctor.errors import DoctorError
from donut.sources import Reading
from ui.commands.groups import Group, panel
from ui.commands.options import Limit, Seed

KINDS = (
    "dailydialog, dream, mutual, soda or donut (NAME:PATH for a local copy), sample, a run's "
    "folder, or your own file; - is standard input."
)


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


def _columns(text: str) -> dict[str, str]:
    pairs = [tuple(part.strip() for part in pair.split("=", 1)) for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise DoctorError("--columns takes FIELD=COLUMN pairs, as in context=history,reply=answer.")
    return {pair[0]: pair[1] for pair in pairs}


_option = panel("Sources")
_OPTIONS = {
    "split": _option(
        Split | None, "By default all of a file, and a corpus's train (in eval, validation)."
    ),
    "limit": Limit,
    "dialogues": _option(int | None, "Draw N dialogues of each source. SODA: 5,000.", min=1),
    "one_turn": _option(bool, "Take one random turn of each dialogue."),
    "keep_overlap": _option(
        bool, "Keep duplicates, and training dialogues that are also held out."
    ),
    "columns": _option(str | None, "A file's own names, as in context=history,reply=answer."),
    "rationales": _option(
        str | None, "Join rationales by id, and keep those turns: seed or a file."
    ),
    "seed": Seed,
}
Sources = Annotated[list[str], Argument(help=KINDS)]
ReadingOptions = Annotated[Reading, Group(Reading, _OPTIONS, {"columns": _columns, "split": str})]
Validation = Annotated[
    list[str] | None, Option(help="A source to validate on, in place of a few held out of DATA.")
]
ValidationLimit = Annotated[int, Option(min=1, help="Use only the first N of --validation.")]

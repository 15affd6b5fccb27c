"""Who made each known source of dialogues, and on what terms, for the cards that must say so."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Credit:
    authors: str
    terms: str
    commercial: bool


CREDITS = {
    "dailydialog": Credit("DailyDialog, Li et al., IJCNLP 2017", "CC BY-NC-SA 4.0", False),
    "dream": Credit("DREAM, Sun et al., TACL 2019", "non-commercial research", False),
    "mutual": Credit("MuTual, Cui et al., ACL 2020", "not stated", False),
    "soda": Credit("SODA, Kim et al., EMNLP 2023", "CC BY 4.0", True),
    "donut": Credit("DONUT, Chae et al., EMNLP 2023", "those of its four corpora", False),
    "chats": Credit("dialogue-cot's invented chats, model-labelled", "Apache-2.0", True),
}
NON_COMMERCIAL = "cc-by-nc-sa-4.0"


def restricted(sources: Iterable[str]) -> bool:
    return any(not CREDITS[source].commercial for source in sources if source in CREDITS)


def credits_table(counts: Mapping[str, int]) -> str:
    """A card's table of how many examples came from each source, and on what terms."""
    lines = ["| source | examples | credit | terms |", "| --- | --- | --- | --- |"]
    for source, count in counts.items():
        credit = CREDITS.get(source, Credit("the maker's own", "not stated", True))
        lines.append(f"| {cell(source)} | {count:,} | {credit.authors} | {credit.terms} |")
    return "\n".join(lines)


def settings_table(settings: Mapping[str, object]) -> str:
    rows = (f"| {name} | {cell(value)} |" for name, value in settings.items())
    return "\n".join(["| setting | value |", "| --- | --- |", *rows])


def cell(value: object) -> str:
    """Text that stays text in a Markdown table."""
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return re.sub(r"[\\|<\[`*]", r"\\\g<0>", " ".join(str(value).split()))

"""Readers of DailyDialog, DREAM, MuTual and SODA, in the forms that their authors distribute."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from doctor.errors import DoctorError
from doctor.examples import letters
from donut.sources import downloads, parquet
from donut.sources.conversation import Conversation, Skipped, alternating, conversation
from donut.sources.copies import files_in, texts_in
from donut.sources.detokenise import natural

Dialogues: TypeAlias = Iterator[Conversation | Skipped]

NAMES = ("dailydialog", "dream", "mutual", "soda")
DREAM_URL = (
    "https://raw.githubusercontent.com/nlpdata/dream/bb64644c209cb6497bb9e13244fbf220c900a740/data"
)
MUTUAL_URL = (
    "https://github.com/Nealcly/MuTual/archive/b90cecada5b34226cd3d88e217844c80a6d8ee3f.zip"
)
_MUTUAL_TAG = re.compile(r"(?<![A-Za-z])(M;F|[MF]) ?: ?")
# In mutual_plus, one option of every item is one of nine stock requests to repeat. These are the
# starts of their SHA-1 sums, since no wording tells them from the real requests of that kind.
_STOCK_LINES = "29a0f24d 3e4cd5d4 7cbda696 7ec99fd7 acb7e419 b5dbedd0 bb136542 d6ba6893 e7ebabc8"


class MissingSplitError(DoctorError):
    """A local copy lacks the split."""


def read(
    corpus: str, copy: Path | None, split: str, most: int | None = None, seed: int = 0
) -> Dialogues:
    """Every dialogue of a split. Of SODA, which is large, only a sample of `most`, if given."""
    try:
        if corpus == "soda":
            yield from _soda(copy, split, most, seed)
        else:
            readers = {"dailydialog": _dailydialog, "dream": _dream, "mutual": _mutual}
            yield from readers[corpus](copy, split)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DoctorError(
            f"{copy or 'The download'} is not {corpus} as its authors distribute it ({error!r})."
        ) from None


def _dailydialog(copy: Path | None, split: str) -> Dialogues:
    copy = copy or downloads.from_hub("dailydialog", "roskoN/dailydialog", f"{split}.zip")
    dialogues: list[list[str]]
    if texts := texts_in(copy, rf"dialogues_{split}\.txt", rf"({split}|.*dailydialog)\.zip"):
        dialogues = [line.split("__eou__") for line in texts[0][1].split("\n")]
    else:
        files = _parquet_files(copy, split, f"dialogues_{split}.txt")
        dialogues = [row["dialog"] for row in parquet.rows(files, ["dialog"])]
    for number, turns in enumerate(dialogues, 1):
        if "".join(turns).strip():
            yield conversation("dailydialog", split, str(number), alternating(map(natural, turns)))


def _dream(copy: Path | None, split: str) -> Dialogues:
    file = f"{_dev(split)}.json"
    copy = copy or downloads.from_url("dream", f"{DREAM_URL}/{file}")
    dialogues: dict[str, list[str]]
    if texts := texts_in(copy, re.escape(file), r".*\.zip"):
        dialogues = {name: turns for turns, _, name in json.loads(texts[0][1])}
    else:  # the hub's copies have a row for each question
        rows = parquet.rows(_parquet_files(copy, split, file), ["dialogue_id", "dialogue"])
        dialogues = {row["dialogue_id"]: row["dialogue"] for row in rows}
    for name, turns in dialogues.items():
        spoken = ((who, natural(text)) for who, _, text in (t.partition(":") for t in turns))
        yield conversation("dream", split, name, spoken)


def _mutual(copy: Path | None, split: str) -> Dialogues:
    copy = copy or downloads.from_url("mutual", MUTUAL_URL)
    folder = f"mutual_plus/{_dev(split)}"  # the other variant has the same dialogues, tokenised
    if not (texts := texts_in(copy, rf"{folder}/\w+\.txt", r".*\.zip")):
        raise MissingSplitError(f"{copy} has no folder {folder}.")
    items = [json.loads(text) for _, text in texts]
    for item in sorted(items, key=lambda item: (len(item["id"]), item["id"])):
        yield _mutual_item(item, split)


def _mutual_item(item: dict[str, Any], split: str) -> Conversation | Skipped:
    _, *parts = _MUTUAL_TAG.split(item["article"])
    spoken = list(zip(parts[::2], map(natural, parts[1::2]), strict=True))
    options = [natural(_MUTUAL_TAG.sub("", option, count=1)) for option in item["options"]]
    history = tuple(text for _, text in spoken)
    if not item["answers"].strip():
        return Skipped("no right reply is marked; MuTual's test split has no labels", history)
    if any(who == "M;F" for who, _ in spoken):
        return Skipped("the speakers cannot be told apart", history)
    if _is_stock(reply := options.pop("ABCD".index(item["answers"]))):
        return Skipped("the reply is a stock request to repeat", history)
    wrong = [option for option in options if option and not _is_stock(option)]
    # The options' own tags are sometimes those of the last speaker, though they answer that one.
    replier = "M" if spoken[-1][0] == "F" else "F"
    found = conversation(
        "mutual", split, item["id"], [*spoken, (replier, reply)], {"distractors": wrong}
    )
    return found if isinstance(found, Skipped) else replace(found, targets=found.targets[-1:])


def _is_stock(option: str) -> bool:
    return hashlib.sha1(letters(option).encode()).hexdigest()[:8] in _STOCK_LINES


def _soda(copy: Path | None, split: str, most: int | None, seed: int) -> Dialogues:
    file = f"{'valid' if split == 'validation' else split}.parquet"
    files = _parquet_files(copy or downloads.from_hub("soda", "allenai/soda", file), split, file)
    for index, row in parquet.sample(files, ["dialogue", "speakers"], most, seed):
        if len(row["speakers"]) != len(row["dialogue"]):
            yield Skipped("the speakers cannot be told apart")
        else:
            turns = (" ".join(turn.split()) for turn in row["dialogue"])
            # A quotation mark is often left over from the prompt that made the dialogue.
            turns = (turn.strip('"') if turn.count('"') == 1 else turn for turn in turns)
            spoken = zip(row["speakers"], turns, strict=True)
            yield conversation("soda", split, str(index + 1), spoken)


def _parquet_files(copy: Path, split: str, expected: str) -> list[Path]:
    """A split's files, by name. A single file that is named for no split counts as training."""
    names = {"train": "train", "validation": "(valid|dev)", "test": "test"}
    files = files_in(copy, rf"([^/]*{names[split]}[^/]*|{names[split]}\w*/\d+)\.parquet")
    if split == "train" and copy.is_file() and not re.search("valid|dev|test", copy.name):
        files = files_in(copy, r".*\.parquet")
    if not files:
        raise MissingSplitError(f"{copy} has no {expected}, so it lacks the {split} split.")
    return files


def _dev(split: str) -> str:
    return "dev" if split == "validation" else split

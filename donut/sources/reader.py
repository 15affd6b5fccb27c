"""Reads named sources: picks the split and the sample, drops overlap, and counts what went."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from doctor import progress, shipped
from doctor.errors import DoctorError
from doctor.examples import Example
from doctor.files import name_of, read_records
from donut.sources import Reading, corpora, downloads
from donut.sources.conversation import Conversation, Skipped
from donut.sources.copies import files_in
from donut.sources.files import Item, read_file
from donut.sources.overlap import HeldOut, fingerprint

SODA_DIALOGUES = 5000
KEPT, NOT_DRAWN = "kept", "not drawn"
# The splits of a file that names none: of every ten dialogues, by a hash of how they open.
_TENTHS = ("train",) * 8 + ("validation", "test")


class Reader:
    """`counts` has each source's dialogues (or lines of examples) by what became of them."""

    def __init__(self, names: Sequence[str], reading: Reading, corpus_split: str = "train") -> None:
        self.names, self.reading = list(names), reading
        self.corpus_split = reading.split or corpus_split
        self.counts: dict[str, Counter[str]] = {name: Counter() for name in self.names}
        self._seen: set[int] = set()

    def examples(self, in_turn: bool = False) -> Iterator[Example]:
        """Source after source or, `in_turn`, one from each, so that a limit reaches them all."""
        streams = [self._examples(name) for name in self.names]
        found = islice(_in_turn(streams) if in_turn else chain(*streams), self.reading.limit)
        if (first := next(found, None)) is not None:
            yield first
            yield from found
        self.counts = {name: +counts for name, counts in self.counts.items()}
        for name, counts in self.counts.items():
            if counts.keys() - {KEPT} or _corpus(name):
                reasons = "".join(f"; {n:,} skipped: {r}" for r, n in counts.items() if r != KEPT)
                progress.say(
                    f"{name_of(name)}: read {counts.total():,} dialogues, "
                    f"kept {counts[KEPT]:,}{reasons}."
                )
        if first is None:
            reasons = "; ".join({r: 0 for counts in self.counts.values() for r in counts})
            raise DoctorError(
                f"There are no examples in {', '.join(map(name_of, self.names))}"
                f"{f' ({reasons})' if reasons else ''}."
            )

    def _examples(self, name: str) -> Iterator[Example]:
        items = self._usable(name)
        if self.reading.dialogues or self.reading.one_turn:
            items = self._drawn(items)
        for item in items:
            self.counts[name][NOT_DRAWN] -= 1
            self.counts[name][KEPT] += 1
            for example in item.examples() if isinstance(item, Conversation) else [item]:
                added = self._rationales.get(str(example.id))
                yield Example.parse(example.record(**added[1]), added[0]) if added else example

    def _usable(self, name: str) -> Iterator[Conversation | Example]:
        for found in self._items(name):
            item = found if isinstance(found, Skipped) else self._checked(found)
            if isinstance(item, Skipped):
                self.counts[name][item.reason] += 1
            else:
                self.counts[name][NOT_DRAWN] += 1
                yield item

    def _items(self, name: str) -> Iterator[Item]:
        reading = self.reading
        if corpus := _corpus(name):
            most = reading.dialogues or max(SODA_DIALOGUES, reading.limit or 0)
            return corpora.read(*corpus, self.corpus_split, most, reading.seed)
        items = (item for file in _files(name) for item in read_file(file, reading.columns))
        return _of_split(items, reading.split) if reading.split else items

    def _checked(self, item: Conversation | Example) -> Item:
        if self.reading.rationales:
            if isinstance(item, Conversation):
                named = [turn for turn in item.targets if item.id(turn) in self._rationales]
                item = replace(item, targets=named)
            if not (named if isinstance(item, Conversation) else str(item.id) in self._rationales):
                return Skipped("not among --rationales")
        if self.reading.keep_overlap:
            return item
        turns = item.turns if isinstance(item, Conversation) else (*item.context, item.reply or "")
        if item.split in ("train", None) and turns in self._held_out:
            return Skipped("also in a validation or test split")
        if isinstance(item, Conversation):  # examples may share a dialogue
            if (mark := fingerprint(*turns)) in self._seen:
                return Skipped("a duplicate")
            self._seen.add(mark)
        return item

    def _drawn(self, items: Iterable[Conversation | Example]) -> Iterator[Conversation | Example]:
        """Whole dialogues are drawn by a hash, so that a larger sample holds the smaller."""
        seed, most = str(self.reading.seed), self.reading.dialogues
        examples: dict[str, list[Example]] = {}

        def dialogues() -> Iterator[tuple[int, Conversation | list[Example]]]:
            for item in items:
                if isinstance(item, Conversation):
                    yield fingerprint(seed, *item.turns), item
                else:
                    has_turn = item.split and str(item.id).count("/") > 2
                    name = str(item.id).rpartition("/")[0] if has_turn else item.context[0]
                    examples.setdefault(name, []).append(item)
            yield from ((fingerprint(seed, name), group) for name, group in examples.items())

        for lot, drawn in (
            heapq.nsmallest(most, dialogues(), itemgetter(0)) if most else dialogues()
        ):
            if not self.reading.one_turn:
                yield from [drawn] if isinstance(drawn, Conversation) else drawn
            elif isinstance(drawn, Conversation):
                yield replace(drawn, targets=[drawn.targets[lot % len(drawn.targets)]])
            else:
                yield from (e for e in drawn if e.context == drawn[lot % len(drawn)].context)

    @cached_property
    def _held_out(self) -> HeldOut:
        held_out = HeldOut()
        for corpus, copy in filter(None, map(_corpus, self.names)):
            for split in ("validation", "test") if self.corpus_split == "train" else ():
                try:
                    for item in corpora.read(corpus, copy, split):
                        held_out.add(item.turns, exactly=corpus == "soda")
                except corpora.MissingSplitError:
                    progress.say(f"{copy} has no {split} split to check for overlap with.")
        return held_out

    @cached_property
    def _rationales(self) -> dict[str, tuple[str, dict[str, Any]]]:
        """By id, each row of --rationales and its place."""
        named = self.reading.rationales
        rows = {}
        files = [shipped.RATIONALES, shipped.CHATS] if named == "seed" else filter(None, [named])
        for place, row in chain(*map(read_records, files)):
            if not isinstance(row, dict) or not {"id", "rationale"} <= row.keys():
                raise DoctorError(f"{place} needs an `id` and a `rationale`.")
            if str(row["id"]) in rows:
                raise DoctorError(f"{place} repeats the id {row['id']}.")
            rows[str(row["id"])] = place, row
        return rows


def read_validation(
    names: Sequence[str] | None, reading: Reading, limit: int
) -> list[Example] | None:
    """A corpus's validation split or a whole file, with the columns and rationales of `reading`."""
    if not names:
        return None
    wanted = Reading(limit=limit, columns=reading.columns, rationales=reading.rationales)
    return list(Reader(names, wanted, "validation").examples(in_turn=True))


def _corpus(name: str) -> tuple[str, Path | None] | None:
    corpus, _, copy = name.partition(":")
    if corpus.lower() not in corpora.NAMES:
        return None
    return corpus.lower(), Path(copy).expanduser() if copy else None


def _files(name: str) -> list[str]:
    if name == "sample":
        return [str(shipped.CHATS)]
    if name.partition(":")[0] == "donut":
        copy = name.partition(":")[2] or downloads.parquet_from_hub("donut", "LangAGI-Lab/DONUT")
        return list(map(str, files_in(Path(copy).expanduser(), r".*\.parquet")))
    if (kept := Path(name, "donut.jsonl")).is_file():
        return [str(kept)]
    if name != "-" and not Path(name).exists():
        raise DoctorError(
            f"Cannot read {name}: No such file, nor sample, {', '.join(corpora.NAMES)} or donut."
        )
    return [name]


def _of_split(items: Iterable[Item], split: str) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Conversation):
            if split == (item.split or _TENTHS[fingerprint(item.turns[0]) % 10]):
                yield replace(item, split=split)
        elif isinstance(item, Skipped) or split == (
            item.split or _TENTHS[fingerprint(item.context[0]) % 10]
        ):
            yield item


def _in_turn(streams: Iterable[Iterator[Example]]) -> Iterator[Example]:
    waiting = deque(streams)
    while waiting:
        with suppress(StopIteration):
            yield next(stream := waiting.popleft())
            waiting.append(stream)

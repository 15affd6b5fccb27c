"""The files that come with the package: the trained reasoner, and model-labelled samples."""

import json
from pathlib import Path

from doctor.examples import Example, read_examples
from doctor.rationale import Rationale

REASONER = Path(__file__).parent / "reasoner"
CRITIC = Path(__file__).parent / "critic"
STUDENT = Path(__file__).parent / "student"
CHATS = Path(__file__).parent / "chats.jsonl"
RATIONALES = Path(__file__).parent / "rationales.jsonl"
# What the reasoner learnt last, and so writes like.
STEPWISE_CHATS = Path(__file__).parent / "stepwise-chats.jsonl"
STEPWISE_RATIONALES = Path(__file__).parent / "stepwise-rationales.jsonl"


def sample_chats(limit: int | None = None) -> list[Example]:
    """Invented chats, each with a rationale and a reply."""
    return read_examples([CHATS], limit)


def stepwise_rationales() -> list[Rationale]:
    """Rationales for training turns of DailyDialog, DREAM and MuTual."""
    rows = map(json.loads, STEPWISE_RATIONALES.read_bytes().splitlines())
    return [Rationale.from_json(row["rationale"]) for row in rows]

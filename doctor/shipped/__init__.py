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


def sample_chats(limit: int | None = None) -> list[Example]:
    """Invented chats, each with a rationale and a reply."""
    return read_examples([CHATS], limit)


def corpus_rationales() -> dict[str, Rationale]:
    """Rationales for training turns of DailyDialog, DREAM and MuTual, by id, without the text."""
    rows = map(json.loads, RATIONALES.read_bytes().splitlines())
    return {r["id"]: Rationale.from_json(r["rationale"]) for r in rows if "/train/" in r["id"]}

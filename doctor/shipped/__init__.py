"""The files that come with the package: the trained reasoner, and invented sample chats."""

from pathlib import Path

from doctor.examples import Example, read_examples

REASONER = Path(__file__).parent / "reasoner"
CHATS = Path(__file__).parent / "chats.jsonl"


def sample_chats(limit: int | None = None) -> list[Example]:
    """Model-labelled chats, each with a rationale and a reply."""
    return read_examples([CHATS], limit)
